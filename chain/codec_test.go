package chain_test

import (
	"bytes"
	"flag"
	"os"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func TestMain(m *testing.M) {
	must(0, flag.Set("rapid.seed", "1"))
	os.Exit(m.Run())
}

var (
	anyHash = rapid.Custom(func(t *rapid.T) [32]byte { return [32]byte(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "hash")) })
	anyText = rapid.StringN(0, 200, chain.MaxTextSize)
	anySeq  = rapid.Map(rapid.Uint64(), func(n uint64) chain.Seq { return chain.Seq(n) })
	anyRef  = rapid.Custom(func(t *rapid.T) chain.BlobRef {
		return chain.BlobRef{
			BlobID: chain.BlobID{Number: chain.BlobNumber(rapid.Uint64Min(1).Draw(t, "number")), KeyCheck: rapid.Uint64().Draw(t, "check")},
			Claim:  anyHash.Draw(t, "claim"), Sharing: chain.Sharing(rapid.IntRange(0, 3).Draw(t, "sharing")), DigestOnly: rapid.Bool().Draw(t, "digest"),
		}
	})
	maybeRef = rapid.OneOf(anyRef, rapid.Just(chain.BlobRef{}))
	anyTime  = rapid.Ptr(rapid.Custom(func(t *rapid.T) time.Time {
		return time.Unix(rapid.Int64Range(-62135596800, 253402300799).Draw(t, "seconds"), rapid.Int64Range(0, 999_999_999).Draw(t, "nanos")).UTC()
	}), true)
	anyPart = rapid.Custom(func(t *rapid.T) chain.PersonalPart {
		return chain.PersonalPart{Subject: rapid.IntRange(0, chain.MaxSubjects-1).Draw(t, "subject"), Blob: anyRef.Draw(t, "blob")}
	})
	anyLabel = rapid.Custom(func(t *rapid.T) chain.Label {
		return chain.Label{Key: anyText.Draw(t, "key"), Value: anyText.Draw(t, "value")}
	})
)

func anyFact(t *rapid.T) *chain.Entry {
	text := func() string { return anyText.Draw(t, "text") }
	ref := func() chain.BlobRef { return maybeRef.Draw(t, "ref") }
	return &chain.Entry{
		Format: rapid.Uint32Range(1, chain.Format).Draw(t, "format"),
		Seq:    anySeq.Draw(t, "seq"), Previous: anyHash.Draw(t, "previous"), RecordedAt: rapid.Int64().Draw(t, "time"),
		Principal: chain.Principal{Name: text(), Source: entryv1.Source(rapid.IntRange(0, 5).Draw(t, "source")), Issuer: text()},
		Fact: chain.Fact{
			ID: text(), Stream: text(), Revision: rapid.Uint64().Draw(t, "revision"), Type: text(), MediaType: text(),
			ValidFrom: anyTime.Draw(t, "from"), ValidTo: anyTime.Draw(t, "to"),
			DerivedFrom: rapid.SliceOfN(anySeq, 0, chain.MaxLinks).Draw(t, "links"), Supersedes: anySeq.Draw(t, "supersedes"),
			Labels:  rapid.SliceOfN(anyLabel, 0, chain.MaxLabels).Draw(t, "labels"),
			Payload: ref(), View: ref(), Projection: ref(), EngineCommit: text(),
			Subjects: rapid.SliceOfN(anyRef, 0, chain.MaxSubjects).Draw(t, "subjects"), Actor: ref(), Signature: ref(),
			StreamName: ref(), Remainder: anyHash.Draw(t, "remainder"), Parts: rapid.SliceOfN(anyPart, 0, chain.MaxSubjects).Draw(t, "parts"),
		},
	}
}

// generated returns e as the protobuf library encodes it.
func generated(e *chain.Entry) []byte {
	stamp := func(t *time.Time) *timestamppb.Timestamp {
		if t == nil {
			return nil
		}
		return timestamppb.New(*t)
	}
	f := &e.Fact
	fact := &entryv1.Fact{
		Id: f.ID, Stream: f.Stream, Revision: f.Revision, Type: f.Type, MediaType: f.MediaType,
		ValidFrom: stamp(f.ValidFrom), ValidTo: stamp(f.ValidTo), Supersedes: uint64(f.Supersedes),
		Payload: f.Payload.Proto(), View: f.View.Proto(), Projection: f.Projection.Proto(), EngineCommit: f.EngineCommit,
		Actor: f.Actor.Proto(), Signature: f.Signature.Proto(), StreamName: f.StreamName.Proto(),
	}
	for _, part := range f.Parts {
		fact.Remainder = f.Remainder[:]
		fact.Parts = append(fact.Parts, &entryv1.Part{Subject: uint32(part.Subject), Blob: part.Blob.Proto()})
	}
	for _, seq := range f.DerivedFrom {
		fact.DerivedFrom = append(fact.DerivedFrom, uint64(seq))
	}
	for _, label := range f.Labels {
		fact.Labels = append(fact.Labels, &entryv1.Label{Key: label.Key, Value: label.Value})
	}
	for _, subject := range f.Subjects {
		fact.Subjects = append(fact.Subjects, subject.Proto())
	}
	m := &entryv1.Entry{Format: e.Format, Seq: uint64(e.Seq), RecordedAt: e.RecordedAt, Principal: e.Principal.Proto(), Body: &entryv1.Entry_Fact{Fact: fact}}
	if e.Seq != 0 {
		m.Previous = e.Previous[:]
	}
	if !e.IsFact() {
		m.Body = &entryv1.Entry_Record{Record: e.Record}
	}
	return must(proto.MarshalOptions{Deterministic: true}.Marshal(m))
}

func TestCodecAgreesWithProtobuf(t *testing.T) {
	var reused chain.Entry
	rapid.Check(t, func(t *rapid.T) {
		e := anyFact(t)
		encoded := must(e.Append([]byte("before")))[len("before"):]
		if want := generated(e); !bytes.Equal(encoded, want) || len(encoded) > e.MaxSize() {
			t.Fatalf("encoded as\n%x, want\n%x in at most %d bytes", encoded, want, e.MaxSize())
		}
		if err := reused.Decode(encoded); err != nil || !bytes.Equal(generated(&reused), encoded) {
			t.Fatalf("decoded as %+v: %v", reused, err)
		}
		for range 20 {
			changed := bytes.Clone(encoded)
			changed[rapid.IntRange(0, len(changed)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
			checkCanonical(t, changed)
		}
	})
}

// checkCanonical holds that whatever decodes has no other encoding.
func checkCanonical(t rapid.TB, encoded []byte) {
	e, err := chain.Decode(encoded)
	if err != nil {
		return
	}
	if again := must(e.Append(nil)); !bytes.Equal(again, encoded) {
		t.Fatalf("%x decodes, and encodes as %x", encoded, again)
	}
	if e.Validate() == nil && !bytes.Equal(generated(e), encoded) {
		t.Fatalf("%x is valid, and the library encodes it as %x", encoded, generated(e))
	}
}

func FuzzEntry(f *testing.F) {
	for _, encoded := range mixed().publish().entries {
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) { checkCanonical(t, encoded) })
}

func TestDecodingAPlainFactDoesNotAllocate(t *testing.T) {
	o := newOperatorOf(2)
	o.fact("loan-0").Subjects = []chain.BlobRef{o.blob("Ada", chain.SharedName)}
	o.sealedFact("loan-1", "noted")
	o.loan()
	var e chain.Entry
	for i, encoded := range o.publish().entries[1:] {
		if allocations := testing.AllocsPerRun(10, func() { must(must(0, e.DecodeAliased(encoded)), e.Validate()) }); allocations > 0 {
			t.Errorf("fact %d: %v allocations", i+1, allocations)
		}
	}
}

func TestRecordsAreEncodedAsTheLibraryDoes(t *testing.T) {
	o := mixed()
	for i, encoded := range o.publish().entries {
		if !bytes.Equal(generated(o.entries[i]), encoded) || len(encoded) > o.entries[i].MaxSize() {
			t.Errorf("entry %d, a %s", i, o.entries[i].Kind())
		}
	}
}

func TestAddressesStayOutOfPermanentFields(t *testing.T) {
	for text, refused := range map[string]bool{
		"ada@example.org": true, "to Ada.B+x@mail.example.co.uk now": true, "zoë@bücher.example": true,
		"engine@1.4.2": false, "@handle": false, "loan@branch": false,
	} {
		for _, f := range []chain.Fact{
			{ID: text, Stream: "s", Type: "t"}, {ID: "i", Stream: "s", Type: text},
			{ID: "i", Stream: "s", Type: "t", Labels: []chain.Label{{Key: "k", Value: text}}},
		} {
			if err := f.ValidateNew(); (err != nil) != refused {
				t.Errorf("%+v: %v", f, err)
			}
		}
		if err := (&chain.Fact{ID: "i", Stream: text, Type: "t"}).ValidateNew(); err != nil {
			t.Errorf("the name of a stream can be erased, but %q gives %v", text, err)
		}
	}
}

func TestTreeAgreesWithTlog(t *testing.T) {
	o := newOperator()
	for range 40 {
		p := o.facts(1).publish()
		tree := must(chain.LoadTree(chain.Seq(len(p.entries)), p.hashes()))
		if tree.Root() != must(chain.OpenCheckpoint(p.signed, o.key)).Root {
			t.Fatalf("the root of %d entries differs", tree.Size())
		}
	}
}
