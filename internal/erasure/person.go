package erasure

import (
	"context"
	"errors"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/recurrence"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// identify finds the names of the person whom an erasure is about, if it is about one.
func (p *plan) identify(ctx context.Context) error {
	if p.target == entryv1.Target_TARGET_REST {
		return p.identifyRest(ctx)
	}
	var otherCases []chain.BlobRef
	for _, subject := range p.subjects {
		name := p.state.FindName(subject)
		p.doubt = name.Doubt()
		p.shown.UnreadNames = uint64(len(name.Unread))
		if len(name.Blobs) == 0 && (len(name.OtherCases) == 0 || p.GetSpellings() != take) {
			p.unmatched++
		}
		for _, ref := range name.Blobs {
			p.addName(ref)
		}
		for _, other := range name.OtherCases {
			otherCases = append(otherCases, other.BlobRef)
		}
	}
	for _, ref := range otherCases {
		p.addSpelling(ref)
	}
	p.recurrence = recurrence.Of(p.subjects)
	return nil
}

// addName makes a name one of the person's, to be shredded.
func (p *plan) addName(ref chain.BlobRef) {
	if p.past.Shredded(ref.Number) || slices.Contains(p.targetBlobs, ref) {
		return
	}
	p.targetBlobs = append(p.targetBlobs, ref)
	if !slices.Contains(p.person, ref.Number) {
		p.person = append(p.person, ref.Number)
	}
}

// addSpelling asks about a name that differs from the person's only in letter case, unless it was given too.
func (p *plan) addSpelling(ref chain.BlobRef) {
	if p.past.Shredded(ref.Number) || slices.Contains(p.targetBlobs, ref) || slices.Contains(p.spellings, ref) {
		return
	}
	p.spellings = append(p.spellings, ref)
	if p.GetSpellings() == take {
		p.addName(ref)
	}
}

// isAbout reports whether a fact has the person as a subject.
func (p *plan) isAbout(e *chain.Entry) bool {
	return slices.ContainsFunc(e.Fact.Subjects, func(name chain.BlobRef) bool { return slices.Contains(p.person, name.Number) })
}

// citesNamesake reports whether a fact that came after the plan may have one of the request's names, in any spelling or case.
func (p *plan) citesNamesake(e *chain.Entry) bool {
	if len(p.subjects) == 0 {
		return false
	}
	if p.folded == nil {
		p.folded = map[string]bool{}
		for _, subject := range p.subjects {
			p.folded[names.Folded(subject)] = true
		}
	}
	isNamesake := func(ref chain.BlobRef) bool {
		text, err := p.state.NameText(e, ref)
		return err != nil && !fault.IsErased(err) || p.folded[names.Folded(text)]
	}
	// Her own name as an actor stays or goes whoever cites it, and the order itself sees to that.
	actor := e.Fact.Actor
	newActor := !actor.IsZero() && !slices.Contains(p.person, actor.Number) && !slices.Contains(p.spellings, actor)
	return slices.ContainsFunc(e.Fact.Subjects, isNamesake) || newActor && isNamesake(actor)
}

// nameText returns nothing for a name that is erased or damaged, which must not stand in the way of an erasure.
func nameText(ledger *state.State, ref chain.BlobRef) (string, error) {
	name, err := ledger.Content(new(chain.Entry), ref)
	if fault.IsErased(err) || errors.Is(err, fault.ErrDamaged) {
		return "", nil
	}
	return string(name.Data), err
}
