package erasure

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/mentions"
	"github.com/lacuna-ledger/lacuna/internal/owed"
	"github.com/lacuna-ledger/lacuna/internal/recurrence"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// oweFact records that some parts of a fact stay, or with none that all of it does.
func (p *plan) oweFact(seq, cascadeFrom chain.Seq, parts []chain.BlobNumber, cause entryv1.Cause) error {
	item := &entryv1.Owed{Seq: uint64(seq), CascadeFrom: uint64(cascadeFrom), Cause: cause}
	for _, part := range parts {
		item.Parts = append(item.Parts, uint64(part))
	}
	if len(parts) == 0 && len(p.spellings) > 0 {
		p.owedWhole[seq] = true
	}
	return p.owe(item)
}

func (p *plan) oweBlob(ref chain.BlobRef, cause entryv1.Cause) error {
	return p.owe(&entryv1.Owed{Blob: ref.Proto(), Cause: cause})
}

func (p *plan) owe(item *entryv1.Owed) error {
	if p.target == entryv1.Target_TARGET_RETENTION {
		return nil // the next run finds what this one leaves
	}
	if !p.dry {
		p.erasure.Owed = append(p.erasure.Owed, item)
	}
	for _, key := range owed.Keys(item) {
		p.shown.Owed++
		p.vouch('o', uint64(key.Fact), uint64(key.Blob), uint64(item.GetCause()))
		first := p.shown.GetOwed() == 1
		if !first && len(p.owedBy) == 0 {
			continue
		}
		by, err := p.x.book.Owing(p.x.life, key, item.GetCause())
		if err != nil {
			return err
		}
		p.owedBy = slices.DeleteFunc(by, func(erasure chain.Seq) bool { return !first && !slices.Contains(p.owedBy, erasure) })
	}
	return nil
}

// lastOwing returns the last erasure that owes all that the plan does, or 0.
func (p *plan) lastOwing() chain.Seq {
	if len(p.owedBy) == 0 {
		return 0
	}
	return p.owedBy[len(p.owedBy)-1]
}

// A restFact is a fact that the earlier erasure owes, wholly or partly.
type restFact struct {
	cascadeFrom chain.Seq
	whole       bool
	// left says that it is the person's, and spelled that it is under another spelling. It can be both.
	left, spelled bool
	// parts are those that are owed under any spelling, and beyondParts says that under some one the whole is.
	parts       []chain.BlobNumber
	beyondParts bool
}

// identifyRest reads what an erasure owes. It knows the person by the numbers of her names, which may be shredded.
func (p *plan) identifyRest(ctx context.Context) error {
	if err := p.state.CheckSeqs(p.GetOrigin(), p.GetRest()); err != nil {
		return err
	}
	seq := chain.Seq(p.GetRest())
	first, withheld, err := firstEntry(ctx, p.state, seq)
	if err != nil {
		return err
	}
	earlier := first.Record.GetErasure()
	p.erasure.RestOf = uint64(seq)
	p.erasure.Cascade = p.GetCascade() || earlier.GetCascade()
	if p.policy == "" {
		p.policy = earlier.GetPolicy()
	}
	for _, name := range earlier.GetPerson() {
		p.person = append(p.person, chain.BlobNumber(name))
	}
	p.rest = map[chain.Seq]restFact{}
	listed := false
	for e, err := range p.state.Parts(ctx, seq) {
		if err != nil {
			return err
		}
		for _, item := range e.Record.GetErasure().GetOwed() {
			listed = true
			p.addOwed(item)
		}
		if len(e.Record.GetErasure().GetEntries()) > 0 {
			break // what is owed comes first
		}
	}
	if !listed && len(withheld) > 0 {
		return fault.Invalid("rest", fmt.Sprintf("erasure %d has no list of what it withheld, as a retention run or one of format 1; "+
			"ask for its target again", seq))
	}
	if listed && len(p.person) == 0 && len(p.spellings) == 0 && p.GetOthers() == leave {
		return fault.Invalid(lacunav1.QuestionOthers, fmt.Sprintf("would leave nothing, since erasure %d is not one by subject", seq))
	}
	if !listed {
		p.firstErasedBy = seq
	}
	return p.recallNames()
}

func (p *plan) addOwed(item *entryv1.Owed) {
	spelled := item.GetCause() == entryv1.Cause_CAUSE_SPELLING
	if seq := chain.Seq(item.GetSeq()); seq != 0 {
		fact := p.rest[seq]
		fact.spelled = fact.spelled || spelled
		fact.beyondParts = fact.beyondParts || len(item.GetParts()) == 0
		for _, part := range item.GetParts() {
			fact.parts = append(fact.parts, chain.BlobNumber(part))
		}
		if !spelled {
			fact.left = true
			fact.whole = len(item.GetParts()) == 0
			fact.cascadeFrom = chain.Seq(item.GetCascadeFrom())
		}
		p.rest[seq] = fact
		return
	}
	ref := chain.RefFromProto(item.GetBlob())
	by, shredded := p.past.ShreddedBy(ref.Number)
	switch {
	case shredded:
		p.priorErasures[by] = true
		p.noteErased(by)
	case spelled:
		p.addSpelling(ref)
	case ref.Sharing == chain.SharedStream:
		p.streamMatches[ref.Number] = &streamMatch{ref: ref, hers: true, listed: true}
	default:
		p.targetBlobs = append(p.targetBlobs, ref)
	}
}

// recallNames reads those of the person's names that are still there, for all that a request by name would check.
func (p *plan) recallNames() error {
	var texts []string
	for _, ref := range p.targetBlobs {
		if !slices.Contains(p.person, ref.Number) {
			continue
		}
		text, err := nameText(p.state, ref)
		if err != nil {
			return err
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	p.recurrence = recurrence.Of(texts)
	p.sought = nil
	if len(texts) == 0 {
		return nil
	}
	p.sought = mentions.Names(texts)
	return p.checkSought(p.sought, "the subject's name")
}

// expandRest considers what is owed anew, since the holds and the answers may have changed.
func (p *plan) expandRest(ctx context.Context) error {
	seqs := slices.DeleteFunc(slices.Sorted(maps.Keys(p.rest)), func(seq chain.Seq) bool {
		return !p.rest[seq].left && p.GetSpellings() != take
	})
	return p.expandSeqs(ctx, slices.Values(seqs))
}
