package chain_test

import (
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A deception starts from an opening and three facts, of the streams loan-0,
// loan-1 and loan-0. The first finding must be damage at seq.
type deception struct {
	name   string
	seq    chain.Seq
	damage chain.Damage
	play   func(*operator) *published
}

// resigned changes the encoded entries and signs the result, but mends no link.
func resigned(change func(entries [][]byte) [][]byte) func(*operator) *published {
	return func(o *operator) *published { return o.sign(&published{entries: change(o.publish().entries)}) }
}

// rewritten changes the chain, and then numbers, links and signs it all anew.
func rewritten(change func(o *operator)) func(*operator) *published {
	return func(o *operator) *published {
		change(o)
		return o.publish()
	}
}

func withView(encoded []byte, view chain.BlobRef) []byte {
	e := must(chain.Decode(encoded))
	e.Fact.View = view
	return must(e.Append(nil))
}

var otherView = chain.BlobRef{BlobID: chain.BlobID{Number: 99}, Claim: chain.Claim{1}}

var deceptions = []deception{
	{"a view is swapped", 1, chain.DamageAltered, resigned(func(e [][]byte) [][]byte { return slices.Replace(e, 1, 2, withView(e[1], otherView)) })},
	{"an entry is dropped", 2, chain.DamageSequence, resigned(func(e [][]byte) [][]byte { return slices.Delete(e, 2, 3) })},
	{"an entry is repeated", 3, chain.DamageSequence, resigned(func(e [][]byte) [][]byte { return slices.Insert(e, 3, e[2]) })},
	{"two entries change places", 1, chain.DamageSequence, resigned(func(e [][]byte) [][]byte { return [][]byte{e[0], e[2], e[1], e[3]} })},
	{"an entry has an unknown field", 3, chain.DamageMalformed, resigned(func(e [][]byte) [][]byte { return append(e[:3], append(e[3], 0x40, 1)) })},
	{"an entry is of a newer format", 3, chain.DamageUnsupported, resigned(func(e [][]byte) [][]byte { return append(e[:3], []byte{8, 3}) })},
	{"the end is cut off", 3, chain.DamageSequence, func(o *operator) *published {
		p := o.publish()
		return &published{entries: p.entries[:3], signed: p.signed}
	}},
	{"the last entry is not the signed one", 3, chain.DamageCheckpoint, func(o *operator) *published {
		p := o.publish()
		p.entries[3] = withView(p.entries[3], otherView)
		return p
	}},
	{"an entry follows the checkpoint", 4, chain.DamageCheckpoint, func(o *operator) *published {
		signed := o.publish().signed
		return &published{entries: o.facts(1).publish().entries, signed: signed}
	}},
	{"another key signs", 3, chain.DamageCheckpoint, rewritten(func(o *operator) { o.signer, _ = keyPair(o.signer.Name(), "other") })},
	{"time runs backwards", 3, chain.DamageTime, rewritten(func(o *operator) { o.entries[3].RecordedAt = o.entries[1].RecordedAt })},
	{"a fact is dropped and the rest relinked", 2, chain.DamageRule, rewritten(func(o *operator) { o.entries = slices.Delete(o.entries, 1, 2) })},
	{"a fact derives from a later one", 2, chain.DamageRule, rewritten(func(o *operator) { o.entries[2].Fact.DerivedFrom = []chain.Seq{3} })},
	{"a fact supersedes a record", 5, chain.DamageRule, rewritten(func(o *operator) {
		o.keep(1)
		o.fact("x").Supersedes = 4
	})},
	{"the chain is opened again", 4, chain.DamageRule, rewritten(func(o *operator) { o.record(o.entries[0].Record) })},
	{"a held fact is erased", 5, chain.DamageRule, rewritten(func(o *operator) {
		o.hold(&entryv1.Hold{Facts: []uint64{1}})
		o.erase(1)
	})},
	{"a later fact of a held stream is erased", 6, chain.DamageRule, rewritten(func(o *operator) {
		o.hold(&entryv1.Hold{Stream: "loan-0"})
		o.facts(1).erase(5)
	})},
	{"a held fact's view is erased by its claim", 6, chain.DamageRule, rewritten(func(o *operator) {
		f := o.approval()
		o.hold(&entryv1.Hold{Subject: f.Subjects[0].Proto()})
		o.erase().Named = []*entryv1.BlobRef{f.View.Proto()}
	})},
	{"a fact is erased before its time", 5, chain.DamageRule, rewritten(func(o *operator) {
		o.keep(3600)
		o.erase(1)
	})},
	{"a fact is erased twice", 5, chain.DamageRule, rewritten(func(o *operator) {
		o.erase(1)
		o.erase(1)
	})},
	{"an erasure lists another fact's blob", 2, chain.DamageRule, rewritten(func(o *operator) {
		o.erase(1).Entries[0].Blobs[0] = o.entries[2].Fact.Payload.BlobID.Proto()
	})},
	{"an erasure spares a fact's blob", 4, chain.DamageRule, rewritten(func(o *operator) { o.erase(1).Entries[0].Blobs = nil })},
	{"a decoy is erased to take another fact's blob", 2, chain.DamageRule, rewritten(func(o *operator) {
		o.fact("decoy").Payload = o.entries[2].Fact.Payload
		o.erase(4)
	})},
	{"a cited name is shredded as uncited", 5, chain.DamageRule, rewritten(func(o *operator) {
		f := o.approval()
		o.erase().Uncited = []*entryv1.BlobRef{f.Actor.Proto()}
	})},
	{"a payload is shredded as an expired upload", 4, chain.DamageRule, rewritten(func(o *operator) { o.expire(o.entries[1].Fact.Payload) })},
	{"a reason is shredded as an expired upload", 4, chain.DamageRule, rewritten(func(o *operator) {
		o.expire(chain.RefFromProto(o.entries[o.hold(&entryv1.Hold{Stream: "x"})].Record.GetReason()))
	})},
	{"a shredded name is cited", 6, chain.DamageRule, rewritten(func(o *operator) {
		f := o.approval()
		o.erase().Named = []*entryv1.BlobRef{f.Actor.Proto()}
		o.fact("x").Actor = f.Actor
	})},
	{"a fact derives from one erased with cascade", 5, chain.DamageRule, rewritten(func(o *operator) {
		o.erase(1).Cascade = true
		o.fact("x").DerivedFrom = []chain.Seq{1}
	})},
	{"a cascade reaches an unrelated fact", 4, chain.DamageRule, rewritten(func(o *operator) { o.erase(1, 2).Entries[1].CascadeFrom = 1 })},
	{"an erasure is completed without its second part", 5, chain.DamageRule, rewritten(func(o *operator) {
		o.erase(1).Remaining = 1
		o.complete(4)
	})},
	{"a part is added to an earlier erasure", 5, chain.DamageRule, rewritten(func(o *operator) {
		o.erase(1)
		o.erase(2).First = 4
	})},
	{"nothing is completed", 4, chain.DamageRule, rewritten(func(o *operator) { o.complete(2) })},
	{"nothing is released", 4, chain.DamageRule, rewritten(func(o *operator) { o.release(2) })},
	{"a restore changes what it keeps", 3, chain.DamageRule, rewritten(func(o *operator) {
		o.restore(3, "example.org/ledger/2")
		o.entries[1].Fact.View = otherView
	})},
	{"a restore keeps the origin", 3, chain.DamageRule, rewritten(func(o *operator) { o.restore(3, o.signer.Name()) })},
	{"the old key signs after a restore", 3, chain.DamageCheckpoint, rewritten(func(o *operator) {
		o.restore(3, "example.org/ledger/2")
		o.rekey("example.org/ledger")
	})},
}

func TestDishonestOperator(t *testing.T) {
	for _, d := range deceptions {
		_, findings := verify(chain.Verifier{}, d.play(newOperator().facts(3)))
		if len(findings) == 0 || findings[0].Seq != d.seq || findings[0].Damage != d.damage {
			t.Errorf("%s: got %v, want %s at %d first", d.name, findings, d.damage, d.seq)
		}
	}
}
