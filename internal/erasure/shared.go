package erasure

import (
	"context"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// noteCitations notes the shared blobs of a fact that goes whole, and whom it is about.
func (p *plan) noteCitations(e *chain.Entry) {
	about := false
	for i, ref := range e.Fact.Subjects {
		if p.isStillAbout(e, i) {
			p.cited.count(ref, false)
			about = true
		}
	}
	if !about {
		p.aboutNobody++
	}
	for _, ref := range [...]*chain.BlobRef{&e.Fact.Payload, &e.Fact.View, &e.Fact.Projection, &e.Fact.Actor} {
		if ref.Sharing != chain.Own {
			p.cited.add(*ref)
		}
	}
}

func (p *plan) remains() Remains {
	p.left.Going = p.going
	return p.left
}

// decideNamed shreds each of the target's names and blobs, whoever cites it. It is owed if a hold
// is on it, or a fact that cites it is kept, cannot be read, or stays filed under it.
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
	// A fact about her that came after the erasure is no part of its rest. It needs her name, whatever protects it.
	for _, seq := range citing {
		if p.rest != nil && !p.hasConsidered(seq) && p.isFiledUnder(seq, named) {
			p.survives(named, seq)
			return p.oweBlob(named, entryv1.Cause_CAUSE_WITHHELD)
		}
	}
	var keeper chain.Seq
	err := p.each(ctx, slices.Values(citing), func(e *chain.Entry) error {
		if !p.hasConsidered(e.Seq) {
			p.noteText(e)
		}
		if p.staysFiledUnder(e, named) {
			keeper = e.Seq
		}
		for _, by := range p.protection.blockers(e) {
			p.blocker(by)
			keeper = e.Seq
		}
		return nil
	})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(citing, func(seq chain.Seq) bool { return p.damaged[seq] }); i >= 0 {
		keeper = citing[i]
	}
	if keeper != 0 || len(holds) > 0 {
		p.survives(named, keeper)
		return p.oweBlob(named, entryv1.Cause_CAUSE_WITHHELD)
	}
	// An upload that holds the text may have become a fact's own since it was searched.
	if named.Sharing == chain.Own && len(citing) == 0 && p.past.IsCited(named) {
		return nil
	}
	p.erasure.Named = append(p.erasure.Named, named.Proto())
	p.shown.Citations += uint64(len(citing))
	*p.countOf(named)++
	return nil
}

// isFiledUnder is staysFiledUnder for a fact that has not been read. It says no of one that cannot be.
func (p *plan) isFiledUnder(seq chain.Seq, name chain.BlobRef) bool {
	if !p.state.HasFacts(state.Selection{From: seq, To: seq + 1, Subjects: []chain.BlobNumber{name.Number}}) {
		return false
	}
	e, err := p.state.Entry(seq)
	return err == nil && p.staysFiledUnder(e, name)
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
	if c.facts == 0 || p.GetReason() == "" && p.GetPolicy() == "" && p.GetDecidedBy() == "" {
		return nil
	}
	name, err := nameText(p.state, c.ref)
	if name == "" {
		return err
	}
	return p.checkText(search.Name(name).WordIn, "the subject's name")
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
	survivor := &lacunav1.Survivor{Number: uint64(ref.Number), Name: ref.Sharing == chain.SharedName, Subject: slices.Contains(p.person, ref.Number), CitedBy: uint64(keeper)}
	if !survivor.GetName() {
		survivor.Claim = slices.Clone(ref.Claim[:])
	}
	list(&p.shown.Surviving, &p.shown.Survivors, survivor)
}
