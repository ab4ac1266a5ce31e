package chain_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// approval adds a fact that has every field, signed by its actor.
func (o *operator) approval() *chain.Fact {
	f := o.fact("loan-0")
	f.Type, f.MediaType, f.EngineCommit = "loan.approved", "application/json", "9f2c1e7"
	f.ValidFrom, f.ValidTo = new(time.Date(1969, 7, 20, 20, 17, 40, 5, time.UTC)), new(epoch)
	f.DerivedFrom, f.Supersedes, f.Labels = []chain.Seq{1, 2}, 1, []chain.Label{{Key: "flag"}, {Key: "état", Value: "ok"}}
	projection := chain.DigestOf([]byte("the projection")).Fingerprint()
	f.View, f.Projection = o.blob("<p>Approve?</p>", chain.SharedContent), o.blob(string(projection), chain.Own)
	f.Projection.DigestOnly = true
	f.Subjects, f.Actor = []chain.BlobRef{o.blob("Ada", chain.SharedName)}, o.blob("officer-4", chain.SharedName)
	secret := ed25519.NewKeyFromSeed(seed("officer"))
	signature := ed25519.Sign(secret, o.statement(f).Bytes())
	f.Signature = o.blob(string(slices.Concat(secret[ed25519.SeedSize:], signature)), chain.Own)
	return f
}

func (o *operator) statement(f *chain.Fact) chain.Statement {
	return chain.Statement{
		Ledger: ledgerID, Fact: f, Projection: chain.Fingerprint(o.opened[f.Projection.Number].Content),
		Payload: chain.DigestOf(o.opened[f.Payload.Number].Content).Fingerprint(),
		View:    chain.DigestOf(o.opened[f.View.Number].Content).Fingerprint(),
	}
}

// everything is an honest chain with an entry of every kind that format 1 has.
func everything() *operator {
	o := newOperator().facts(2)
	f := o.approval()
	o.release(o.hold(&entryv1.Hold{Subject: f.Subjects[0].Proto()}))
	o.keep(1)
	upload := o.blob("never cited", chain.Own)
	o.record(&entryv1.Record{Kind: &entryv1.Record_Upload{Upload: &entryv1.Upload{Blob: upload.Proto(), ExpiresAt: timestamppb.New(epoch)}}})
	o.expire(upload)
	erasure := o.erase(1, 3, 4)
	erasure.Cascade, erasure.Entries[1].CascadeFrom, erasure.Policy, erasure.Remaining = true, 1, "request", 1
	second := o.erase()
	second.First, second.Uncited, second.Named = 9, []*entryv1.BlobRef{f.Subjects[0].Proto()}, []*entryv1.BlobRef{f.View.Proto()}
	second.Surviving, second.Withheld = []uint64{uint64(f.Actor.Number)}, []*entryv1.Withheld{{By: 6, Facts: 1}}
	o.complete(9)
	token := o.record(&entryv1.Record{Kind: &entryv1.Record_Credential{Credential: &entryv1.Credential{
		Name: "auditor", Roles: []string{"auditor"}, TokenHash: seed("token"),
	}}})
	o.record(&entryv1.Record{Kind: &entryv1.Record_Export{Export: &entryv1.Export{Disclosed: 2}}})
	store := o.record(&entryv1.Record{Kind: &entryv1.Record_Store{Store: &entryv1.Store{Keys: "/mnt/keys", Data: "s3://backups/loans"}}})
	o.record(&entryv1.Record{Kind: &entryv1.Record_Snapshot{Snapshot: &entryv1.Snapshot{Store: store, Id: "first", Size: store}}})
	o.facts(1).restore(len(o.entries)-1, "example.org/ledger/2")
	o.record(&entryv1.Record{
		Repeats: &entryv1.Repeat{Origin: "example.org/ledger", Seq: 17, RecordedAt: epoch.UnixNano()},
		Kind:    &entryv1.Record_Revocation{Revocation: &entryv1.Revocation{Credential: token}},
	})
	o.record(&entryv1.Record{Kind: &entryv1.Record_Retirement{Retirement: &entryv1.Retirement{Store: store}}})
	return o.facts(2)
}

func TestHonestChain(t *testing.T) {
	o := everything()
	p := o.publish()
	for _, source := range []chain.Source{p, must(chain.OpenExport(bytes.NewReader(p.export())))} {
		s, findings := verify(chain.Verifier{Key: o.key}, source)
		if len(findings) > 0 || s.Size != 21 || s.Facts != 5 || s.Erased != 2 || len(s.Incomplete) > 0 || len(s.Restores) != 1 || s.Restores[0].Lost != 1 {
			t.Errorf("summary %+v, findings %v", s, findings)
		}
	}
}

func TestEveryByteOfEveryEntry(t *testing.T) {
	flipEveryByte(t, everything().publish())
	o := newOperator().upgrade()
	o.loan()
	o.eraseZoe(2)
	flipEveryByte(t, o.facts(1).publish())
}

func flipEveryByte(t *testing.T, p *published) {
	blames := []chain.Damage{chain.DamageAltered, chain.DamageMalformed, chain.DamageSequence, chain.DamageUnsupported, chain.DamageCheckpoint}
	for seq, encoded := range p.entries {
		for i := range encoded {
			flip := byte(1) << (i % 8)
			encoded[i] ^= flip
			_, findings := verify(chain.Verifier{}, p)
			encoded[i] ^= flip
			// Later entries may break rules as a result, but only this one may be called changed.
			blamed := slices.DeleteFunc(slices.Clone(findings), func(f chain.Finding) bool { return !slices.Contains(blames, f.Damage) })
			if len(blamed) == 0 || slices.ContainsFunc(blamed, func(f chain.Finding) bool { return f.Seq != chain.Seq(seq) }) {
				t.Fatalf("byte %d of entry %d: %v", i, seq, findings)
			}
		}
	}
}

func TestEveryByteOfAnExport(t *testing.T) {
	file := newOperator().facts(2).publish().export()
	sound := func(file []byte) bool {
		export, err := chain.OpenExport(bytes.NewReader(file))
		if err != nil {
			return false
		}
		_, findings := verify(chain.Verifier{}, export)
		return len(findings) == 0
	}
	if !sound(file) || sound(append(slices.Clone(file), 0)) {
		t.Fatal("only the file as it was written is sound")
	}
	for i := range file {
		changed := slices.Clone(file)
		if changed[i] ^= 0x10; sound(changed) || sound(file[:i]) {
			t.Errorf("changing byte %d, or ending there, goes unnoticed", i)
		}
	}
}

func TestLargeExport(t *testing.T) {
	o := newOperator().facts(2500)
	o.erase(7, 2400)
	export := must(chain.OpenExport(bytes.NewReader(o.publish().export())))
	if s, findings := verify(chain.Verifier{}, export); len(findings) > 0 || s.Size != 2502 || s.Erased != 2 {
		t.Fatalf("summary %+v, findings %v", s, findings)
	}
	o.entries = o.entries[:2000]
	earlier, _ := verify(chain.Verifier{}, o.publish())
	if s, findings := verify(chain.Verifier{Trust: earlier.Trust, Quick: true}, export); len(findings) > 0 || s.Facts != 501 {
		t.Fatalf("summary %+v, findings %v", s, findings)
	}
}

func TestHiddenErasure(t *testing.T) {
	o := newOperator().facts(2)
	o.erase(1)
	p := o.publish()
	p.unlisted = true
	if _, findings := verify(chain.Verifier{}, p); len(findings) != 1 || findings[0].Seq != 3 {
		t.Fatal(findings)
	}
}

func TestVerifyStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	v := chain.Verifier{Report: func(f chain.Finding) { t.Error(f) }, Progress: func(chain.Seq) { cancel() }}
	if _, err := v.Verify(ctx, newOperator().facts(3000).publish()); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestNoWorkOutlivesAPanickingCallback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if a goroutine is left waiting
		var inspecting atomic.Int64
		v := chain.Verifier{
			Progress: func(chain.Seq) { panic("stop") },
			Inspect: func(entries []*chain.Entry, _ *chain.Shreddings) []chain.Finding {
				inspecting.Add(1)
				defer inspecting.Add(-1)
				time.Sleep(time.Duration(entries[0].Seq+1) * time.Second)
				return nil
			},
		}
		defer func() {
			if recover() == nil || inspecting.Load() != 0 {
				t.Errorf("%d batches are still being inspected", inspecting.Load())
			}
		}()
		verify(v, newOperator().facts(300).publish())
	})
}

func FuzzExport(f *testing.F) {
	f.Add(mixed().publish().export())
	for _, trick := range tricks {
		f.Add(trick.publish().export())
	}
	for _, d := range deceptions {
		f.Add(d.play(newOperator().facts(3)).export())
	}
	f.Fuzz(func(_ *testing.T, file []byte) {
		if export, err := chain.OpenExport(bytes.NewReader(file)); err == nil {
			verify(chain.Verifier{}, export)
		}
	})
}

func TestRevisionsOfManyStreams(t *testing.T) {
	o := newOperator()
	for i := range 1500 {
		o.fact(fmt.Sprint("stream-", i%700))
	}
	o.entries[1500].Fact.Revision--
	if _, findings := verify(chain.Verifier{}, o.publish()); len(findings) != 1 || findings[0].Seq != 1500 {
		t.Fatal(findings)
	}
}
