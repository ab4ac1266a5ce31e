package chain_test

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// The pieces of the loan, in which Bob has two values and Zoë one.
const (
	loanWhole     = `{"amount":120,"borrower":"Bob","guarantor":{"name":"Zoë"},"born":1970}`
	loanRemainder = "{\"amount\":120,\"borrower\":\x00\x00,\"guarantor\":\x00\x01,\"born\":\x00\x00}"
	bobsPart      = "\"Bob\"\x001970"
	zoesPart      = `{"name":"Zoë"}`
)

var approver = chain.Principal{Name: "dpo", Source: entryv1.Source_SOURCE_OIDC, Issuer: "https://id.example"}

func (o *operator) upgrade() *operator {
	o.format = 2
	o.record(&entryv1.Record{Kind: &entryv1.Record_Upgrade{Upgrade: new(entryv1.Upgrade)}})
	return o
}

// sealedFact adds a fact to a stream whose name is a blob.
func (o *operator) sealedFact(stream, factType string) *chain.Fact {
	if o.streams[stream].IsZero() {
		o.streams[stream] = o.blob(stream, chain.SharedStream)
	}
	f := chain.Fact{ID: fmt.Sprint("id-", len(o.entries)), StreamName: o.streams[stream], Type: factType, Revision: 1}
	for _, e := range o.entries {
		if e.Fact.StreamName == f.StreamName {
			f.Revision++
		}
	}
	f.Payload = o.blob("payload of "+f.ID, chain.Own)
	return &o.add(&chain.Entry{Fact: f}).Fact
}

// loan adds a signed fact about Bob and Zoë, with an own view, a shared projection and a part for each of them.
func (o *operator) loan() *chain.Fact { return o.loanOf(loanRemainder, bobsPart, zoesPart) }

// loanOf stores any pieces under the claim of the whole loan.
func (o *operator) loanOf(remainder string, parts ...string) *chain.Fact {
	f := o.sealedFact("loan-of-bob", "loan.opened")
	f.Payload = o.blob(remainder, chain.Own)
	f.Remainder = f.Payload.Claim
	salts := []chain.Salt{chain.Salt(o.opened[f.Payload.Number].Salt)}
	for i, values := range parts {
		f.Parts = append(f.Parts, chain.PersonalPart{Subject: i, Blob: o.blob(values, chain.Own)})
		salts = append(salts, chain.Salt(o.opened[o.blobs].Salt))
	}
	salt := chain.WholeSalt(salts)
	o.wholes[f.Payload.Number] = &chain.Opened{Salt: salt[:], Content: []byte(loanWhole)}
	f.Payload.Claim = salt.Claim(chain.DigestOf([]byte(loanWhole)))
	f.Subjects = []chain.BlobRef{o.blob("Bob", chain.SharedName), o.blob("Zoë", chain.SharedName)}
	f.View = o.blob("<p>Lend to Bob?</p>", chain.Own)
	f.Projection = o.blob("the projection", chain.SharedContent)
	f.Actor = o.blob("officer-4", chain.SharedName)

	signed := *f
	signed.Stream = "loan-of-bob"
	statement := chain.Statement{
		Ledger: ledgerID, Fact: &signed, Payload: chain.DigestOf([]byte(loanWhole)).Fingerprint(),
		View:       chain.DigestOf(o.opened[f.View.Number].Content).Fingerprint(),
		Projection: chain.DigestOf(o.opened[f.Projection.Number].Content).Fingerprint(),
	}
	secret := ed25519.NewKeyFromSeed(seed("officer"))
	f.Signature = o.blob(string(slices.Concat(secret[ed25519.SeedSize:], ed25519.Sign(secret, statement.Bytes()))), chain.Own)
	return f
}

func ids(refs ...chain.BlobRef) (all []*entryv1.BlobId) {
	for _, ref := range refs {
		all = append(all, ref.BlobID.Proto())
	}
	return all
}

func refs(blobs ...chain.BlobRef) (all []*entryv1.BlobRef) {
	for _, ref := range blobs {
		all = append(all, ref.Proto())
	}
	return all
}

// take adds an erasure that lists exactly these blobs for a fact.
func (o *operator) take(seq uint64, partly bool, blobs ...chain.BlobRef) *entryv1.Erasure {
	erasure := o.erase()
	erasure.Entries = []*entryv1.Erased{{Seq: seq, Partly: partly, Blobs: ids(blobs...)}}
	return erasure
}

// eraseZoe takes her part of a loan as an honest daemon does.
func (o *operator) eraseZoe(seq uint64) *entryv1.Erasure {
	f := &o.entries[seq].Fact
	erasure := o.take(seq, true, f.View, f.Signature, f.Parts[1].Blob)
	erasure.Target = entryv1.Target_TARGET_SUBJECT
	erasure.Uncited = refs(f.Projection, f.Subjects[1])
	return erasure
}

func (o *operator) rule(rule *entryv1.Retention) uint64 {
	return o.record(&entryv1.Record{Kind: &entryv1.Record_Retention{Retention: rule}})
}

func (o *operator) repeal(repeal *entryv1.Repeal) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Repeal{Repeal: repeal}})
}

func (o *operator) extend(hold uint64, names ...chain.BlobRef) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Extension{Extension: &entryv1.Extension{Hold: hold, Names: refs(names...)}}})
}

// ask adds a request, which expires in an hour unless it says otherwise, and returns an approval of it.
func (o *operator) ask(r *entryv1.Request) *entryv1.Approval {
	if r.ExpiresAt == nil {
		r.ExpiresAt = timestamppb.New(epoch.Add(time.Hour))
	}
	seq := o.record(&entryv1.Record{Reason: o.blob("case 8", chain.Own).Proto(), Kind: &entryv1.Record_Request{Request: r}})
	return &entryv1.Approval{Request: seq, By: approver.Proto()}
}

func (o *operator) reject(request uint64) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Rejection{Rejection: &entryv1.Rejection{Request: request}}})
}

func (o *operator) rotate(rotation *entryv1.Rotation) {
	o.record(&entryv1.Record{Kind: &entryv1.Record_Rotation{Rotation: rotation}})
}

func (o *operator) digestAccesses() *entryv1.AccessDigest {
	digest := &entryv1.AccessDigest{
		Day: timestamppb.New(epoch), Origin: "example.org/ledger", Segments: 24, Digest: make([]byte, 32), ExpiresAt: timestamppb.New(epoch),
		Member: 1<<62 + 7,
	}
	o.record(&entryv1.Record{Kind: &entryv1.Record_AccessDigest{AccessDigest: digest}})
	return digest
}

func (o *operator) last() *chain.Entry { return o.entries[len(o.entries)-1] }

func (o *operator) completeLast() { o.complete(uint64(o.last().ErasureSeq())) }

// inFormat2 adds, after the upgrade or opening, what an honest daemon may write with every field that format 2 brings.
func inFormat2(o *operator) *operator {
	loan := o.loan()
	seq := uint64(o.last().Seq)
	closed := o.sealedFact("loan-of-bob", "loan.closed")
	closed.ValidFrom = new(epoch.Add(-time.Hour))
	closing := o.last().Seq
	rule := o.rule(&entryv1.Retention{Policy: "tax", Type: "loan.opened", KeepForSeconds: 60, FromType: "loan.closed", FromValidFrom: true})

	hold := o.hold(&entryv1.Hold{Subject: loan.Subjects[1].Proto(), Names: refs(o.blob("ZOË", chain.SharedName))})
	o.extend(hold, o.blob("zoë", chain.SharedName))
	approval := o.ask(&entryv1.Request{Release: &entryv1.Release{Hold: hold}})
	o.record(&entryv1.Record{Kind: &entryv1.Record_Release{Release: &entryv1.Release{Hold: hold, Approval: approval}}})
	o.release(o.hold(&entryv1.Hold{Streams: []string{"loan-0"}, Names: refs(loan.StreamName)}))
	o.record(&entryv1.Record{Kind: &entryv1.Record_Export{Export: &entryv1.Export{StreamName: uint64(loan.StreamName.Number)}}})

	approval = o.ask(&entryv1.Request{Erasure: true})
	first := o.eraseZoe(seq)
	erasure := uint64(o.last().Seq)
	first.Approval = approval
	first.FromTypes = true
	first.Person = []uint64{uint64(loan.Subjects[1].Number)}
	first.Owed = []*entryv1.Owed{
		{Seq: seq, Parts: []uint64{uint64(loan.Parts[0].Blob.Number)}, Cause: entryv1.Cause_CAUSE_SPELLING},
		{Seq: uint64(closing), Cause: entryv1.Cause_CAUSE_OTHERS},
		{Blob: loan.StreamName.Proto(), Cause: entryv1.Cause_CAUSE_WITHHELD},
	}
	first.Remaining = 1
	second := o.erase()
	second.First = erasure
	second.FromTypes = true
	second.Uncited, first.Uncited = first.Uncited, nil
	o.completeLast()
	o.sealedFact("payments", "noted").DerivedFrom = []chain.Seq{chain.Seq(seq)}

	o.reject(o.ask(&entryv1.Request{Repeal: &entryv1.Repeal{Rule: rule}}).GetRequest())
	weaker := entryv1.Retention{Policy: "tax", Type: "loan.opened", KeepForSeconds: 7200}
	approval = o.ask(&entryv1.Request{Retention: &weaker})
	rule = o.rule(&entryv1.Retention{Policy: "tax", Type: "loan.opened", KeepForSeconds: 7200, Approval: approval})
	o.repeal(&entryv1.Repeal{Rule: rule, Approval: o.ask(&entryv1.Request{Repeal: &entryv1.Repeal{Rule: rule}})})

	rest := o.take(seq, true, loan.Parts[0].Blob)
	rest.Target = entryv1.Target_TARGET_REST
	rest.RestOf = erasure
	rest.Named = refs(loan.StreamName)
	o.completeLast()
	o.take(seq, false, loan.Payload)
	o.completeLast()

	delete(o.streams, "loan-of-bob") // its text is free again
	again := o.loan()
	o.eraseZoe(uint64(o.last().Seq)).Uncited = nil
	o.last().Record.GetErasure().Surviving = []uint64{uint64(again.Projection.Number)}
	o.completeLast()

	o.consume()
	o.rotate(&entryv1.Rotation{Through: uint64(len(o.entries)), Outside: true, FirstProtectedBlob: 3})
	o.digestAccesses()

	o.restore(len(o.entries), "example.org/ledger/3")
	o.erase(closing).Approval = &entryv1.Approval{By: approver.Proto()}
	o.last().Record.Repeats = &entryv1.Repeat{Origin: "example.org/ledger", Seq: 99, RecordedAt: epoch.UnixNano()}
	o.completeLast()
	return o
}

func mixed() *operator      { return inFormat2(everything().upgrade()) }
func beganInTwo() *operator { return inFormat2(newOperatorOf(2)) }

func TestHonestChainsInFormat2(t *testing.T) {
	kinds := map[chain.Kind]bool{}
	for _, e := range mixed().entries {
		kinds[e.Kind()] = true
	}
	if want := new(entryv1.Record).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields().Len() + 1; len(kinds) != want {
		t.Errorf("the chain has %d kinds of entry, and the format has %d", len(kinds), want)
	}
	for o, erased := range map[*operator]uint64{mixed(): 4, beganInTwo(): 2} {
		s, findings := verify(chain.Verifier{Key: o.key}, must(chain.OpenExport(bytes.NewReader(o.publish().export()))))
		if len(findings) > 0 || s.Erased != erased || s.PartlyErased != 1 || len(s.Incomplete) > 0 {
			t.Errorf("summary %+v, findings %v", s, findings)
		}
	}
}

func TestTrustGoesOnAcrossTheUpgrade(t *testing.T) {
	o := newOperator().facts(3)
	before, _ := verify(chain.Verifier{}, o.publish())
	o.upgrade().facts(1).loan()
	o.eraseZoe(6)
	for _, quick := range []bool{false, true} {
		s, findings := verify(chain.Verifier{Trust: must(chain.ParseTrust(before.Trust.Marshal())), Quick: quick}, o.publish())
		if len(findings) > 0 || s.Trust.Size() != 8 || s.PartlyErased != 1 || (s.From == 4) != quick {
			t.Errorf("quick %t: summary %+v, findings %v", quick, s, findings)
		}
	}
}
