package erasure

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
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

func (p *plan) remains() Remains { return Remains{Past: p.past, Going: p.going} }

// decideNamed shreds each of the subject's names or the target's blob, whoever cites it,
// unless a hold is on that name, or a fact that cites it is kept or cannot be read.
func (p *plan) decideNamed(ctx context.Context) error {
	for _, named := range p.targetBlobs {
		if err := p.decideOneNamed(ctx, named); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) decideOneNamed(ctx context.Context, named chain.BlobRef) error {
	delete(p.cited, named.Number)
	holds := p.protection.holdsOn(named)
	for _, hold := range holds {
		p.blocker(hold)
	}
	// A fact can cite a name as its subject and as its actor, and then comes twice.
	citing := slices.Compact(slices.Sorted(p.remains().Citing(named)))
	var keeper chain.Seq
	err := p.each(ctx, slices.Values(citing), func(e *chain.Entry) error {
		if !p.isAbout(e) && (!p.GetCascade() || !p.reaches(e.Seq)) {
			p.notePermanent(e)
		}
		for _, by := range p.protection.blockers(e) {
			p.blocker(by)
			keeper = e.Seq
		}
		return nil
	})
	if i := slices.IndexFunc(citing, func(seq chain.Seq) bool { return p.damaged[seq] }); i >= 0 {
		keeper = citing[i]
	}
	if keeper != 0 || len(holds) > 0 {
		p.survives(named, keeper)
		return err
	}
	// An upload that holds the text may have become a fact's own since it was searched.
	if named.Sharing == chain.Own && len(citing) == 0 && p.past.IsCited(named) {
		return err
	}
	p.erasure.Named = append(p.erasure.Named, named.Proto())
	p.shown.Citations += uint64(len(citing))
	*p.countOf(named)++
	return err
}

// decideCited shreds each shared blob with the last retained fact that cites it.
func (p *plan) decideCited(ctx context.Context) error {
	for _, number := range slices.Sorted(maps.Keys(p.cited)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.past.Shredded(number) {
			continue
		}
		c := p.cited[number]
		if keeper := p.remains().Keeper(c.ref); keeper != 0 || len(p.protection.holdsOn(c.ref)) > 0 {
			p.survives(c.ref, keeper)
			continue
		}
		p.erasure.Uncited = append(p.erasure.Uncited, c.ref.Proto())
		*p.countOf(c.ref)++
		if err := p.checkCitedName(c); err != nil {
			return err
		}
	}
	return nil
}

// checkCitedName keeps the request's words from outliving a subject's name that goes with its facts.
func (p *plan) checkCitedName(c citation) error {
	if c.subjectOf == 0 {
		return nil
	}
	name, err := p.state.Content(&chain.Entry{Seq: c.subjectOf}, c.ref)
	if fault.IsErased(err) || errors.Is(err, fault.ErrDamaged) {
		return nil // damage must not stand in the way of an erasure
	} else if err != nil {
		return err
	}
	return p.checkName(search.Name(string(name.Data)))
}

// countOf returns where the plan counts a blob that it shreds.
func (p *plan) countOf(ref chain.BlobRef) *uint64 {
	if ref.Sharing == chain.SharedName {
		return &p.shown.Names
	}
	return &p.shown.Blobs
}

// spare takes back a blob that the plan showed as going, and that a later fact has cited.
func (p *plan) spare(ref chain.BlobRef, citedBy chain.Seq) {
	*p.countOf(ref)--
	p.showSurvivor(ref, citedBy)
}

func (p *plan) survives(ref chain.BlobRef, keeper chain.Seq) {
	p.erasure.Surviving = append(p.erasure.Surviving, uint64(ref.Number))
	if keeper != 0 {
		p.keepers = append(p.keepers, keeper)
	}
	p.showSurvivor(ref, keeper)
}

func (p *plan) showSurvivor(ref chain.BlobRef, keeper chain.Seq) {
	survivor := &lacunav1.Survivor{Number: uint64(ref.Number), Name: ref.Sharing == chain.SharedName, Subject: slices.Contains(p.subjectBlobs, ref), CitedBy: uint64(keeper)}
	if !survivor.GetName() {
		survivor.Claim = slices.Clone(ref.Claim[:])
	}
	list(&p.shown.Surviving, &p.shown.Survivors, survivor)
}
