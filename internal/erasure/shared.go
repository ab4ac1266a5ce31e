package erasure

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/search"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A citation is a shared blob that a fact which goes has cited.
type citation struct {
	ref chain.BlobRef
	// subjectOf is such a fact that is about this name, if there is one.
	subjectOf chain.Seq
}

func (p *plan) noteCitations(e *chain.Entry) {
	for _, ref := range e.Fact.Subjects {
		p.cited[ref.Number] = citation{ref, e.Seq}
	}
	for _, ref := range [...]*chain.BlobRef{&e.Fact.Payload, &e.Fact.View, &e.Fact.Projection, &e.Fact.Actor} {
		if ref.Sharing != chain.Own && p.cited[ref.Number].ref.IsZero() {
			p.cited[ref.Number] = citation{ref: *ref}
		}
	}
}

func (p *plan) stays(seq chain.Seq) bool {
	if _, goes := slices.BinarySearch(p.going, seq); goes {
		return false
	}
	_, erased := p.past.ErasedBy(seq)
	return !erased
}

// settleNamed shreds the subject's name or the target's blob, whoever cites it,
// unless a hold is on that name or something keeps a fact that cites it.
func (p *plan) settleNamed(ctx context.Context) error {
	if p.named.IsZero() {
		return nil
	}
	delete(p.cited, p.named.Number)
	kept, keeper, citations := p.noteHoldsOn(p.named.Number), chain.Seq(0), uint64(0)
	// A fact can cite a name as its subject and as its actor, and then comes twice.
	for e, err := range p.l.Scattered(ctx, slices.Values(slices.Compact(slices.Sorted(p.past.Citing(p.named))))) {
		if err != nil {
			return err
		}
		if !p.stays(e.Seq) {
			continue
		}
		if citations++; !slices.Contains(e.Fact.Subjects, p.named) && (!p.GetCascade() || !p.reaches(e.Seq)) {
			p.notePermanent(e)
		}
		for _, by := range p.l.Standing().Blockers(e.Footprint(), p.now) {
			p.blocker(by)
			kept, keeper = true, e.Seq
		}
	}
	if kept {
		p.survives(p.named, keeper)
	} else {
		p.erasure.Named, p.shown.Citations = append(p.erasure.Named, p.named.Proto()), citations
		p.countShredded(p.named)
	}
	return nil
}

func (p *plan) noteHoldsOn(name chain.BlobNumber) (held bool) {
	if !p.l.Standing().HoldsName(name) {
		return false
	}
	for _, hold := range p.l.Standing().Holds() {
		if chain.BlobNumber(hold.Record.GetHold().GetSubject().GetNumber()) == name {
			p.blocker(hold)
			held = true
		}
	}
	return held
}

// settleCited shreds each shared blob with the last retained fact that cites it.
func (p *plan) settleCited(ctx context.Context) error {
	for _, number := range slices.Sorted(maps.Keys(p.cited)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.pace.Step(); p.past.Shredded(number) {
			continue
		}
		c := p.cited[number]
		if keeper := p.keeper(c.ref); keeper != 0 || p.l.Standing().HoldsName(number) {
			p.survives(c.ref, keeper)
			continue
		}
		p.erasure.Uncited = append(p.erasure.Uncited, c.ref.Proto())
		p.countShredded(c.ref)
		if err := p.checkCitedName(c); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) keeper(ref chain.BlobRef) chain.Seq {
	// The newest nearly always stays, and finding it alone searches one file of the index.
	if seq, ok := p.past.LastAbout(ref.Number); ok && p.stays(seq) {
		return seq
	}
	for seq := range p.past.Citing(ref) {
		if p.stays(seq) {
			return seq
		}
	}
	return 0
}

// checkCitedName keeps the request's words from outliving a subject's name that goes with its facts.
func (p *plan) checkCitedName(c citation) error {
	if c.subjectOf == 0 {
		return nil
	}
	name, err := p.l.Content(&chain.Entry{Seq: c.subjectOf}, c.ref)
	if _, erased := errors.AsType[*ledger.ErasedError](err); erased || errors.Is(err, ledger.ErrDamaged) {
		return nil // damage must not stand in the way of an erasure
	} else if err != nil {
		return err
	}
	return p.checkName(search.Name(string(name.Data)))
}

func (p *plan) countShredded(ref chain.BlobRef) {
	if ref.Sharing == chain.SharedName {
		p.shown.Names++
	} else {
		p.shown.Blobs++
	}
}

func (p *plan) survives(ref chain.BlobRef, keeper chain.Seq) {
	p.erasure.Surviving = append(p.erasure.Surviving, uint64(ref.Number))
	if keeper != 0 {
		p.keepers = append(p.keepers, keeper)
	}
	survivor := &lacunav1.Survivor{Number: uint64(ref.Number), Name: ref.Sharing == chain.SharedName, Subject: ref == p.subject, CitedBy: uint64(keeper)}
	if !survivor.GetName() {
		survivor.Claim = slices.Clone(ref.Claim[:])
	}
	list(&p.shown.Surviving, &p.shown.Survivors, survivor)
}
