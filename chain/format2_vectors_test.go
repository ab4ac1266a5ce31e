package chain_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func entryVectors2() (all []entryVector) {
	add := func(name string, failure chain.Damage, encoded []byte) {
		all = append(all, entryVector{name, encoded, chain.HashEntry(encoded), failure})
	}
	o := mixed()
	for i, encoded := range o.publish().entries {
		if e := o.entries[i]; e.Format == 2 {
			add(fmt.Sprintf("format 2: %s at %d", e.Kind(), i), "", encoded)
		}
	}
	for _, m := range malformedIn2 {
		add(m.name, chain.DamageMalformed, must(m.entry().Append(nil)))
	}
	for _, m := range malformedIn1 {
		e := m.entry()
		must(0, e.Validate())
		e.Format = 1
		add("format 1 with "+m.name, chain.DamageMalformed, must(e.Append(nil)))
	}
	for _, name := range slices.Sorted(maps.Keys(brokenPieces)) {
		o := newOperatorOf(2)
		o.loan()
		m := new(entryv1.Entry)
		must(0, proto.Unmarshal(o.publish().entries[1], m))
		brokenPieces[name](m.GetFact())
		add(name, chain.DamageMalformed, must(proto.MarshalOptions{Deterministic: true}.Marshal(m)))
	}
	return all
}

var brokenPieces = map[string]func(*entryv1.Fact){
	"a remainder without parts": func(f *entryv1.Fact) { f.Parts = nil },
	"parts without a remainder": func(f *entryv1.Fact) { f.Remainder = nil },
	"a short remainder":         func(f *entryv1.Fact) { f.Remainder = f.Remainder[1:] },
	"a part without a blob":     func(f *entryv1.Fact) { f.Parts[1].Blob = nil },
}

// A malformation spoils the last entry, which is the loan unless it adds another.
type malformation struct {
	name  string
	spoil func(o *operator, loan *chain.Fact)
}

func (m malformation) entry() *chain.Entry {
	o := newOperatorOf(2)
	m.spoil(o, o.loan())
	return o.last()
}

var malformedIn2 = []malformation{
	{"a stream as text and as a name", func(_ *operator, f *chain.Fact) { f.Stream = "loan-0" }},
	{"no stream", func(_ *operator, f *chain.Fact) { f.StreamName = chain.BlobRef{} }},
	{"a person's name as the stream's", func(o *operator, f *chain.Fact) { f.StreamName = o.blob("x", chain.SharedName) }},
	{"a stream's name as a subject", func(o *operator, f *chain.Fact) { f.Subjects[0] = o.blob("x", chain.SharedStream) }},
	{"a shared remainder", func(_ *operator, f *chain.Fact) { f.Payload.Sharing = chain.SharedContent }},
	{"a digest with parts", func(_ *operator, f *chain.Fact) { f.Payload.DigestOnly = true }},
	{"a shared part", func(_ *operator, f *chain.Fact) { f.Parts[0].Blob.Sharing = chain.SharedContent }},
	{"a part of no subject", func(_ *operator, f *chain.Fact) { f.Parts[1].Subject = 2 }},
	{"two parts of one subject", func(_ *operator, f *chain.Fact) { f.Parts[1].Subject = 0 }},
	{"two parts with one number", func(_ *operator, f *chain.Fact) { f.Parts[1].Blob = f.Parts[0].Blob }},
	{"a projection with the remainder's number", func(_ *operator, f *chain.Fact) { f.Projection.Number = f.Payload.Number }},
	{"a subject with the number of the stream's name", func(_ *operator, f *chain.Fact) { f.Subjects[1].Number = f.StreamName.Number }},
	{"a hold on facts and names", func(o *operator, f *chain.Fact) { o.hold(&entryv1.Hold{Facts: []uint64{1}, Names: refs(f.StreamName)}) }},
	{"a hold on a subject and streams", func(o *operator, f *chain.Fact) {
		o.hold(&entryv1.Hold{Subject: f.Actor.Proto(), Streams: []string{"x"}})
	}},
	{"a hold on an empty stream", func(o *operator, _ *chain.Fact) { o.hold(&entryv1.Hold{Streams: []string{""}}) }},
	{"an extension by nothing", func(o *operator, _ *chain.Fact) { o.extend(1) }},
	{"an extension by content", func(o *operator, f *chain.Fact) { o.extend(1, f.Projection) }},
	{"a request for nothing", func(o *operator, _ *chain.Fact) { o.ask(new(entryv1.Request)) }},
	{"a request for two things", func(o *operator, _ *chain.Fact) { o.ask(&entryv1.Request{Erasure: true, Repeal: new(entryv1.Repeal)}) }},
	{"a request that never expires", func(o *operator, _ *chain.Fact) {
		o.ask(anErasure())
		o.last().Record.GetRequest().ExpiresAt = nil
	}},
	{"a request that is approved already", func(o *operator, _ *chain.Fact) {
		o.ask(&entryv1.Request{Release: &entryv1.Release{Approval: anApproval}})
	}},
	{"an approval by nobody", func(o *operator, _ *chain.Fact) { o.erase().Approval = &entryv1.Approval{Request: 1} }},
	{"an approval of no request", func(o *operator, _ *chain.Fact) { o.erase().Approval = &entryv1.Approval{By: approver.Proto()} }},
	{"an approval in a later entry of an erasure", func(o *operator, _ *chain.Fact) {
		o.erase().Approval = anApproval
		o.last().Record.GetErasure().First = 1
	}},
	{"a short digest of the access log", func(o *operator, _ *chain.Fact) { o.digestAccesses().Digest = []byte{1} }},
	{"a digest of no segment", func(o *operator, _ *chain.Fact) { o.digestAccesses().Segments = 0 }},
	{"a digest of no day", func(o *operator, _ *chain.Fact) { o.digestAccesses().Day = nil }},
	{"owed for no cause", func(o *operator, _ *chain.Fact) { o.erase().Owed = []*entryv1.Owed{{Seq: 1}} }},
	{"owed as a fact and a blob", func(o *operator, f *chain.Fact) {
		o.erase().Owed = []*entryv1.Owed{{Seq: 1, Blob: f.Actor.Proto(), Cause: 1}}
	}},
	{"owed parts of a blob", func(o *operator, f *chain.Fact) {
		o.erase().Owed = []*entryv1.Owed{{Parts: []uint64{1}, Blob: f.Actor.Proto(), Cause: 1}}
	}},
}

var anApproval = &entryv1.Approval{Request: 1, By: approver.Proto()}

// Each of these is well formed in format 2.
var malformedIn1 = []malformation{
	{"a stream's name", func(o *operator, _ *chain.Fact) { o.sealedFact("x", "noted") }},
	{"parts", func(_ *operator, f *chain.Fact) { f.Stream, f.StreamName = "loan-0", chain.BlobRef{} }},
	{"an upgrade", func(o *operator, _ *chain.Fact) { o.upgrade() }},
	{"an extension", func(o *operator, f *chain.Fact) { o.extend(1, f.Actor) }},
	{"a repeal", func(o *operator, _ *chain.Fact) { o.repeal(&entryv1.Repeal{Rule: 1}) }},
	{"a request", func(o *operator, _ *chain.Fact) { o.ask(anErasure()) }},
	{"a rejection", func(o *operator, _ *chain.Fact) { o.reject(1) }},
	{"a rotation", func(o *operator, _ *chain.Fact) { o.rotate(&entryv1.Rotation{Through: 1}) }},
	{"a digest of the access log", func(o *operator, _ *chain.Fact) { o.digestAccesses() }},
	{"a partial erasure", func(o *operator, _ *chain.Fact) { o.eraseZoe(1) }},
	{"a shredded stream name", func(o *operator, f *chain.Fact) { o.erase().Named = refs(f.StreamName) }},
	{"something owed", func(o *operator, _ *chain.Fact) { o.erase().Owed = []*entryv1.Owed{{Seq: 1, Cause: 1}} }},
	{"a person", func(o *operator, _ *chain.Fact) { o.erase().Person = []uint64{1} }},
	{"the rest of an erasure", func(o *operator, _ *chain.Fact) { o.erase().RestOf = 1 }},
	{"from_types", func(o *operator, _ *chain.Fact) { o.erase().FromTypes = true }},
	{"an approved erasure", func(o *operator, _ *chain.Fact) { o.erase().Approval = anApproval }},
	{"an approved release", func(o *operator, _ *chain.Fact) {
		o.release(1)
		o.last().Record.GetRelease().Approval = anApproval
	}},
	{"an approved rule", func(o *operator, _ *chain.Fact) {
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 1, Approval: anApproval}))
	}},
	{"a rule from valid-from", func(o *operator, _ *chain.Fact) {
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 1, FromValidFrom: true}))
	}},
	{"a rule from a type", func(o *operator, _ *chain.Fact) {
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 1, FromType: "x"}))
	}},
	{"a hold on names", func(o *operator, f *chain.Fact) { o.hold(&entryv1.Hold{Names: refs(f.Actor)}) }},
	{"a hold on further streams", func(o *operator, _ *chain.Fact) { o.hold(&entryv1.Hold{Streams: []string{"x"}}) }},
	{"an export by a stream's name", func(o *operator, _ *chain.Fact) {
		o.record(&entryv1.Record{Kind: &entryv1.Record_Export{Export: &entryv1.Export{StreamName: 1}}})
	}},
}

func exportVectors2() []exportVector {
	all := []exportVector{
		{Name: "an entry of every kind, across the upgrade", File: mixed().publish().export()},
		{Name: "a chain that began in format 2", File: beganInTwo().publish().export()},
	}
	for _, trick := range tricks {
		all = append(all, exportVector{trick.name, trick.publish().export(), chain.DamageRule, trick.seq})
	}
	return all
}

// A loanProof opens all of the loan at seq 1. A second loan has the same content under other salts.
type loanProof struct {
	proofCase
	*chain.Disclosure
	other *chain.Disclosure
}

func (o *operator) disclose(f *chain.Fact) *chain.Disclosure {
	d := &chain.Disclosure{
		Payload: o.wholes[f.Payload.Number], Remainder: o.opened[f.Payload.Number], View: o.opened[f.View.Number],
		Projection: o.opened[f.Projection.Number], Actor: o.opened[f.Actor.Number], Signature: o.opened[f.Signature.Number],
	}
	for _, part := range f.Parts {
		d.Subjects = append(d.Subjects, o.opened[f.Subjects[part.Subject].Number])
		d.PersonalParts = append(d.PersonalParts, o.opened[part.Blob.Number])
	}
	return d
}

// disclosedLoan proves a loan that store has added.
func disclosedLoan(store func(*operator) *chain.Fact) *loanProof {
	o := newOperatorOf(2)
	f := store(o)
	other := o.loan()
	o.eraseZoe(1)
	p := o.publish()
	witness := p.cosign("witness.example")
	proof := p.prove(1, 3, 0)
	proof.StreamName = o.opened[f.StreamName.Number]
	proof.Disclosure = o.disclose(f)
	return &loanProof{proofCase{Key: o.key, Witness: witness, Proof: proof}, proof.Disclosure, o.disclose(other)}
}

// withoutZoe leaves what a daemon can disclose once her part is erased.
func (p *loanProof) withoutZoe() {
	p.Payload, p.View, p.Projection, p.Signature = nil, nil, nil, nil
	p.Subjects[1], p.PersonalParts[1] = nil, nil
	p.NoSigner = true
}

func proofCases2() (cases []proofCase) {
	addOf := func(name, failure string, store func(*operator) *chain.Fact, change func(*loanProof)) {
		p := disclosedLoan(store)
		change(p)
		p.Name, p.Failure = name, failure
		p.NoSigner = p.NoSigner && failure == ""
		cases = append(cases, p.proofCase)
	}
	add := func(name, failure string, change func(*loanProof)) { addOf(name, failure, (*operator).loan, change) }
	pieces := func(remainder string, parts ...string) func(*operator) *chain.Fact {
		return func(o *operator) *chain.Fact { return o.loanOf(remainder, parts...) }
	}
	asItIs := func(*loanProof) {}

	add("the whole and all pieces are disclosed", "", asItIs)
	add("only the stream's name is given", "", func(p *loanProof) { p.Proof.Disclosure = nil })
	add("the whole is disclosed without its pieces", "", func(p *loanProof) { p.Remainder, p.PersonalParts = nil, nil })
	add("what is left of a partly erased fact is disclosed", "", (*loanProof).withoutZoe)
	add("the signature comes without the stream's name", "", func(p *loanProof) { p.Proof.StreamName, p.NoSigner = nil, true })
	add("the stream's name is another", "stream", func(p *loanProof) { p.Proof.StreamName.Content = []byte("loan-of-eve") })
	add("the stream's name is given by its digest", "stream", func(p *loanProof) { byDigest(p.Proof.StreamName) })
	add("a record comes with a stream's name", "stream", func(p *loanProof) { p.Proof.Entries, p.Proof.Disclosure = p.Proof.Entries[1:], nil })
	add("a part is another", "disclosure", func(p *loanProof) { p.PersonalParts[1].Content = []byte(`{"name":"Eve"}`) })
	add("two parts change places", "disclosure", func(p *loanProof) { slices.Reverse(p.PersonalParts) })
	add("a part is that of another fact", "disclosure", func(p *loanProof) { p.PersonalParts[1] = p.other.PersonalParts[1] })
	add("a part is added", "disclosure", func(p *loanProof) { p.PersonalParts = append(p.PersonalParts, p.PersonalParts[0]) })
	add("a part is given by its digest", "disclosure", func(p *loanProof) { byDigest(p.PersonalParts[0]) })
	add("the remainder is given by its digest", "disclosure", func(p *loanProof) {
		p.withoutZoe()
		p.PersonalParts = nil
		byDigest(p.Remainder)
	})
	add("the remainder of a partly erased fact is another", "disclosure", func(p *loanProof) {
		p.withoutZoe()
		p.Remainder.Content = bytes.Replace(p.Remainder.Content, []byte("120"), []byte("999"), 1)
	})
	add("the remainder is given as the whole", "disclosure", func(p *loanProof) { p.Payload = p.Remainder })

	swapped := pieces(loanRemainder, bobsPart, `{"name":"Eve"}`)
	addOf("a stored part is not from the whole", "disclosure", swapped, asItIs)
	addOf("a stored part is not from the whole, which is left out", "disclosure", swapped, func(p *loanProof) { p.Payload = nil })
	addOf("a stored part is not from the whole, and is left out", "disclosure", swapped, func(p *loanProof) { p.PersonalParts[1] = nil })
	addOf("a part has a value too few", "disclosure", pieces(loanRemainder, `"Bob"`, zoesPart), (*loanProof).withoutZoe)
	addOf("a part has a value too many", "disclosure", pieces(loanRemainder, bobsPart+"\x001", zoesPart), (*loanProof).withoutZoe)
	addOf("a part is empty", "disclosure", pieces(loanRemainder, "", zoesPart), func(p *loanProof) {
		p.withoutZoe()
		p.PersonalParts[0].Content = nil
	})
	addOf("the remainder marks a part that is not there", "disclosure", pieces(loanRemainder+"\x00\x02", bobsPart, zoesPart), (*loanProof).withoutZoe)
	addOf("the claim of the whole has a salt of its own", "disclosure", func(o *operator) *chain.Fact {
		f := o.loan()
		o.wholes[f.Payload.Number].Salt = seed("salt")
		f.Payload.Claim = chain.Salt(seed("salt")).Claim(chain.DigestOf([]byte(loanWhole)))
		return f
	}, asItIs)
	renamed := func(stream string) func(*operator) *chain.Fact {
		return func(o *operator) *chain.Fact {
			o.streams["loan-of-bob"] = o.blob(stream, chain.SharedStream)
			return o.loan()
		}
	}
	addOf("the actor signed another stream", "actor", renamed("loan-of-eve"), asItIs)
	addOf("the stream's name has a line feed", "stream", renamed("loan-of-bob\ntype=x"), asItIs)
	return cases
}

func byDigest(o *chain.Opened) {
	digest := chain.DigestOf(o.Content)
	o.Content, o.Digest = nil, digest[:]
}

func TestWhatIsLeftHasNullForEachErasedValue(t *testing.T) {
	p := disclosedLoan((*operator).loan)
	p.withoutZoe()
	result := must(p.check(p.Proof.Marshal()))
	left, _, err := p.Joined(&result.Entries[0].Fact)
	if string(left) != `{"amount":120,"borrower":"Bob","guarantor":null,"born":1970}` || err != nil || result.Stream != "loan-of-bob" {
		t.Errorf("%s is left in %q: %v", left, result.Stream, err)
	}
}
