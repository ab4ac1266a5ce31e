package chain_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A trick starts from an opening and a fact of format 1, the upgrade, and a loan at loanSeq.
// The first finding must be a broken rule at seq, and say as much.
type trick struct {
	name string
	seq  chain.Seq
	says string
	play func(o *operator, loan *chain.Fact)
}

const loanSeq = 3

func (t trick) publish() *published {
	o := newOperator().facts(1).upgrade()
	t.play(o, o.loan())
	return o.publish()
}

func keepLoans(rule *entryv1.Retention) *entryv1.Retention {
	rule.Policy = "tax"
	rule.Type = "loan.opened"
	return rule
}

func anErasure() *entryv1.Request { return &entryv1.Request{Erasure: true} }

func expiredErasure() *entryv1.Request {
	return &entryv1.Request{Erasure: true, ExpiresAt: timestamppb.New(epoch.Add(5 * time.Second))}
}

var tricks = []trick{
	{"a part of a held fact is erased", 5, "under hold", func(o *operator, _ *chain.Fact) {
		o.hold(&entryv1.Hold{Facts: []uint64{loanSeq}})
		o.eraseZoe(loanSeq)
	}},
	{"a part is erased while another subject is held", 5, "under hold", func(o *operator, f *chain.Fact) {
		o.hold(&entryv1.Hold{Subject: f.Subjects[0].Proto()})
		o.eraseZoe(loanSeq)
	}},
	{"a part is erased in a held stream", 5, "under hold", func(o *operator, f *chain.Fact) {
		o.hold(&entryv1.Hold{Names: refs(f.StreamName)})
		o.eraseZoe(loanSeq)
	}},
	{"the rest of a partly erased fact is erased under a hold", 6, "under hold", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq)
		o.hold(&entryv1.Hold{Facts: []uint64{loanSeq}})
		o.take(loanSeq, false, f.Payload, f.Parts[0].Blob)
	}},
	{"a fact is erased in a further stream of a hold", 5, "under hold", func(o *operator, _ *chain.Fact) {
		o.hold(&entryv1.Hold{Stream: "x", Streams: []string{"loan-0"}})
		o.erase(1)
	}},
	{"a part is shredded as named", 4, "cannot go alone", func(o *operator, f *chain.Fact) { o.erase().Named = refs(f.Parts[1].Blob) }},
	{"a remainder is shredded as named", 4, "cannot go alone", func(o *operator, f *chain.Fact) { o.erase().Named = refs(f.StoredPayload()) }},
	{"a remainder is named as a part goes", 4, "cannot go alone", func(o *operator, f *chain.Fact) { o.eraseZoe(loanSeq).Named = refs(f.Payload) }},
	{"a part is shredded as an expired upload", 4, "cannot expire", func(o *operator, f *chain.Fact) { o.expire(f.Parts[0].Blob) }},
	{"a part is shredded as uncited content", 4, "listed as uncited", func(o *operator, f *chain.Fact) {
		part := f.Parts[0].Blob
		part.Sharing = chain.SharedContent
		o.erase().Uncited = refs(part)
	}},
	{"the view stays when a part goes", 4, "not its own", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq).Entries[0].Blobs = ids(f.Signature, f.Parts[1].Blob)
	}},
	{"the signature stays when a part goes", 4, "not its own", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq).Entries[0].Blobs = ids(f.View, f.Parts[1].Blob)
	}},
	{"a shared projection stays unmentioned when a part goes", 4, "nor listed as surviving", func(o *operator, _ *chain.Fact) {
		o.eraseZoe(loanSeq).Uncited = nil
	}},
	{"a shared projection stays unmentioned in a long erasure", 5, "nor listed as surviving", func(o *operator, _ *chain.Fact) {
		first := o.eraseZoe(loanSeq)
		first.Uncited = nil
		first.Remaining = 1
		o.erase().First = 4
	}},
	{"the remainder goes with a part", 4, "not its own", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq).Entries[0].Blobs = ids(f.Payload, f.View, f.Signature, f.Parts[1].Blob)
	}},
	{"a fact is partly erased and loses no part", 4, "no part of its own", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq).Entries[0].Blobs = ids(f.View, f.Signature)
	}},
	{"a fact without parts is partly erased", 4, "no part of its own", func(o *operator, _ *chain.Fact) { o.erase(1).Entries[0].Partly = true }},
	{"a part stays when its fact goes whole", 4, "not its own", func(o *operator, f *chain.Fact) {
		o.take(loanSeq, false, f.Payload, f.View, f.Signature, f.Parts[0].Blob)
	}},
	{"a part is erased twice", 5, "not its own", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq)
		o.take(loanSeq, true, f.Parts[1].Blob)
	}},
	{"another's name goes with a part", 4, "listed as uncited", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq).Uncited = refs(f.Projection, f.Subjects[0])
	}},
	{"a name goes with its part though she also acted", 4, "listed as uncited", func(o *operator, f *chain.Fact) {
		f.Actor = f.Subjects[1]
		o.eraseZoe(loanSeq)
	}},
	{"an erasure lists another fact's part", 4, "own blob of entry 3", func(o *operator, _ *chain.Fact) {
		other := o.loan()
		o.eraseZoe(loanSeq).Entries[0].Blobs[2] = other.Parts[1].Blob.BlobID.Proto()
	}},
	{"a decoy is partly erased to take a held fact's part", loanSeq, "own blob of entry 5", func(o *operator, f *chain.Fact) {
		o.hold(&entryv1.Hold{Facts: []uint64{loanSeq}})
		o.loan().Parts[1] = f.Parts[1]
		o.eraseZoe(5)
	}},
	{"an erased part is cited again", 5, "has been shredded", func(o *operator, f *chain.Fact) {
		o.eraseZoe(loanSeq)
		o.loan().Parts[1] = f.Parts[1]
	}},

	{"a fact is erased under a spelling that an extension holds", 6, "under hold", func(o *operator, f *chain.Fact) {
		o.extend(o.hold(&entryv1.Hold{Subject: o.blob("ZOË", chain.SharedName).Proto()}), f.Subjects[1])
		o.eraseZoe(loanSeq)
	}},
	{"a spelling that an extension holds is shredded", 6, "subject of a hold", func(o *operator, f *chain.Fact) {
		spelling := o.blob("ZOË", chain.SharedName)
		o.extend(o.hold(&entryv1.Hold{Subject: f.Subjects[1].Proto()}), spelling)
		o.erase().Uncited = refs(spelling)
	}},
	{"a released hold is extended", 6, "not a hold in force", func(o *operator, f *chain.Fact) {
		o.release(o.hold(&entryv1.Hold{Subject: f.Subjects[1].Proto()}))
		o.extend(4, f.Subjects[0])
	}},
	{"a held stream's name is shredded", 5, "subject of a hold", func(o *operator, f *chain.Fact) {
		o.hold(&entryv1.Hold{Names: refs(f.StreamName)})
		o.erase().Named = refs(f.StreamName)
	}},
	{"the name of a held fact's stream is shredded", 5, "under hold", func(o *operator, f *chain.Fact) {
		o.hold(&entryv1.Hold{Facts: []uint64{loanSeq}})
		o.erase().Named = refs(f.StreamName)
	}},
	{"a retained fact's stream name is shredded as uncited", 4, "listed as uncited", func(o *operator, f *chain.Fact) {
		o.erase().Uncited = refs(f.StreamName)
	}},
	{"a stream goes on under a shredded name", 5, "has been shredded", func(o *operator, f *chain.Fact) {
		o.erase().Named = refs(f.StreamName)
		o.sealedFact("loan-of-bob", "noted")
	}},
	{"a sealed stream begins again", 4, "revision", func(o *operator, _ *chain.Fact) { o.sealedFact("loan-of-bob", "noted").Revision = 1 }},

	{"a part is erased too soon after valid-from", 5, "kept by retention rule", func(o *operator, f *chain.Fact) {
		f.ValidFrom = new(epoch.Add(time.Hour))
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 1, FromValidFrom: true}))
		o.eraseZoe(loanSeq)
	}},
	{"a part is erased before its loan is closed", 6, "kept by retention rule", func(o *operator, _ *chain.Fact) {
		o.sealedFact("another loan", "loan.closed")
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 1, FromType: "loan.closed"}))
		o.eraseZoe(loanSeq).FromTypes = true
	}},
	{"a part is erased too soon after its loan was last closed", 7, "kept by retention rule", func(o *operator, _ *chain.Fact) {
		o.sealedFact("loan-of-bob", "loan.closed")
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 2, FromType: "loan.closed"}))
		o.sealedFact("loan-of-bob", "loan.closed")
		o.eraseZoe(loanSeq).FromTypes = true
	}},
	{"an erasure does not say that a rule counts from a type", 6, "kept by retention rule", func(o *operator, _ *chain.Fact) {
		o.sealedFact("loan-of-bob", "loan.closed")
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 1, FromType: "loan.closed"}))
		o.eraseZoe(loanSeq)
	}},
	{"a replaced rule is repealed", 6, "not a retention rule in force", func(o *operator, _ *chain.Fact) {
		o.keep(1)
		o.keep(2)
		o.repeal(&entryv1.Repeal{Rule: 4})
	}},

	{"he approves his own request", 5, "another principal than", func(o *operator, _ *chain.Fact) {
		approval := o.ask(anErasure())
		approval.By = service.Proto()
		o.erase(1).Approval = approval
	}},
	{"the approver is merely stated", 5, "shown a credential", func(o *operator, _ *chain.Fact) {
		approval := o.ask(anErasure())
		approval.By = chain.Principal{Name: service.Name, Source: entryv1.Source_SOURCE_STATED}.Proto()
		o.erase(1).Approval = approval
	}},
	{"an expired request is approved", 5, "has expired", func(o *operator, _ *chain.Fact) {
		approval := o.ask(expiredErasure())
		o.erase(1).Approval = approval
	}},
	{"an expired request is approved as if before a restore", 5, "follows none", func(o *operator, _ *chain.Fact) {
		approval := o.ask(expiredErasure())
		o.erase(1).Approval = approval
		o.last().Record.Repeats = &entryv1.Repeat{Origin: "example.org/old", Seq: 5, RecordedAt: epoch.UnixNano()}
	}},
	{"an approval without a request comes long after a restore", 6, "follows none", func(o *operator, _ *chain.Fact) {
		o.restore(4, "example.org/ledger/2")
		o.facts(1).erase(1).Approval = &entryv1.Approval{By: approver.Proto()}
		o.last().Record.Repeats = &entryv1.Repeat{Origin: "example.org/ledger", Seq: 5}
	}},
	{"another principal's request is approved", 5, "another principal's", func(o *operator, _ *chain.Fact) {
		approval := o.ask(anErasure())
		o.last().Principal = approver
		o.erase(1).Approval = approval
	}},
	{"a request for a release approves an erasure", 6, "something else", func(o *operator, _ *chain.Fact) {
		approval := o.ask(&entryv1.Request{Release: &entryv1.Release{Hold: o.hold(&entryv1.Hold{Stream: "x"})}})
		o.erase(1).Approval = approval
	}},
	{"another hold is released than was asked", 7, "something else", func(o *operator, _ *chain.Fact) {
		approval := o.ask(&entryv1.Request{Release: &entryv1.Release{Hold: o.hold(&entryv1.Hold{Stream: "x"})}})
		o.release(o.hold(&entryv1.Hold{Stream: "y"}))
		o.last().Record.GetRelease().Approval = approval
	}},
	{"a weaker rule is set than was asked", 5, "something else", func(o *operator, _ *chain.Fact) {
		approval := o.ask(&entryv1.Request{Retention: keepLoans(&entryv1.Retention{KeepForSeconds: 60})})
		o.rule(keepLoans(&entryv1.Retention{KeepForSeconds: 60, FromValidFrom: true, Approval: approval}))
	}},
	{"another rule is repealed than was asked", 6, "something else", func(o *operator, _ *chain.Fact) {
		o.keep(1)
		o.repeal(&entryv1.Repeal{Rule: 4, Approval: o.ask(&entryv1.Request{Repeal: &entryv1.Repeal{Rule: 1}})})
	}},
	{"a request is approved twice", 6, "not a request that waits", func(o *operator, _ *chain.Fact) {
		approval := o.ask(anErasure())
		o.erase(1).Approval = approval
		o.eraseZoe(loanSeq).Approval = approval
	}},
	{"a rejected request is approved", 6, "not a request that waits", func(o *operator, _ *chain.Fact) {
		approval := o.ask(anErasure())
		o.reject(4)
		o.erase(1).Approval = approval
	}},
	{"nothing is rejected", 4, "not a request that waits", func(o *operator, _ *chain.Fact) { o.reject(1) }},

	{"a record is owed", 4, "listed as owed", func(o *operator, _ *chain.Fact) {
		o.erase(1).Owed = []*entryv1.Owed{{Seq: 2, Cause: entryv1.Cause_CAUSE_WITHHELD}}
	}},
	{"the rest of no erasure is taken", 4, "not an earlier erasure", func(o *operator, _ *chain.Fact) { o.erase(1).RestOf = 2 }},
	{"the chain goes back to format 1", 4, "format 2 belongs here", func(o *operator, _ *chain.Fact) { o.facts(1).last().Format = 1 }},
	{"format 2 comes before the upgrade", 1, "format 1 belongs here", func(o *operator, _ *chain.Fact) { o.entries[1].Format = 2 }},
	{"a rotation covers what comes after it", 4, "which is after it", func(o *operator, _ *chain.Fact) {
		o.rotate(&entryv1.Rotation{Through: 5})
	}},
	{"the chain is upgraded twice", 4, "belongs here", func(o *operator, _ *chain.Fact) { o.upgrade() }},
}

func TestDishonestOperatorInFormat2(t *testing.T) {
	for _, trick := range tricks {
		_, findings := verify(chain.Verifier{}, trick.publish())
		if len(findings) == 0 || findings[0].Seq != trick.seq || findings[0].Damage != chain.DamageRule ||
			!strings.Contains(findings[0].Detail, trick.says) {
			t.Errorf("%s: got %v, want %q at %d first", trick.name, findings, trick.says, trick.seq)
		}
	}
}
