package erasure

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/recurrence"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An extent is how much of an entry a plan is after.
type extent struct {
	// parts are the person's, if those are enough. With none the entry goes whole.
	parts []chain.BlobNumber
	// because says why a fact with parts goes whole.
	because lacunav1.WholeBecause
	// erasedBy is set in place of both if her parts are gone already.
	erasedBy chain.Seq
}

func (p *plan) extentOf(e *chain.Entry) (extent, error) {
	if !e.Fact.HasParts() {
		return extent{}, nil
	}
	// Her name under another spelling may have gone with these parts, and then nothing else shows that they were hers.
	if owed := p.rest[e.Seq]; len(owed.parts) > 0 && !owed.beyondParts && !p.GetWhole() && len(p.retained(owed.parts)) == 0 {
		by, _ := p.past.ShreddedBy(owed.parts[0])
		return extent{erasedBy: by}, nil
	}
	if len(p.person) == 0 || p.GetWhole() || p.rest[e.Seq].whole {
		return extent{because: lacunav1.WholeBecause_WHOLE_BECAUSE_ASKED}, nil
	}
	hers := partsOf(e, p.person)
	if len(hers) == 0 {
		return extent{because: lacunav1.WholeBecause_WHOLE_BECAUSE_NO_PART}, nil
	}
	retained := p.retained(hers)
	because, err := p.recurrence.Outside(p.state, e, retained)
	// What an earlier erasure left is enough, unless it holds a name of hers that that one was not given.
	if len(retained) == 0 && because != lacunav1.WholeBecause_WHOLE_BECAUSE_NAME_RECURS {
		by, _ := p.past.ShreddedBy(hers[0])
		return extent{erasedBy: by}, err
	}
	if because != recurrence.None {
		return extent{because: because}, err
	}
	return extent{parts: retained}, err
}

// partsOf returns the parts of a fact that belong to some names.
func partsOf(e *chain.Entry, names []chain.BlobNumber) (parts []chain.BlobNumber) {
	for _, part := range e.Fact.Parts {
		if slices.Contains(names, e.Fact.Subjects[part.Subject].Number) {
			parts = append(parts, part.Blob.Number)
		}
	}
	return parts
}

// retained returns those of some parts that no earlier erasure took.
func (p *plan) retained(parts []chain.BlobNumber) []chain.BlobNumber {
	return slices.DeleteFunc(slices.Clone(parts), p.past.Shredded)
}

// isStillAbout reports whether a fact has not lost one of its subjects with her part.
func (p *plan) isStillAbout(e *chain.Entry, subject int) bool {
	return !slices.ContainsFunc(e.Fact.Parts, func(part chain.PersonalPart) bool {
		return part.Subject == subject && p.past.Shredded(part.Blob.Number)
	})
}

// staysFiledUnder reports whether a fact that stays is about a name, and keeps what it has of that person.
// It does not if she loses her parts, even under another of her names.
func (p *plan) staysFiledUnder(e *chain.Entry, name chain.BlobRef) bool {
	if !slices.Contains(e.Fact.Subjects, name) {
		return false
	}
	hers := partsOf(e, append(slices.Clip(p.person), name.Number))
	return len(hers) == 0 || slices.ContainsFunc(p.retained(hers), func(part chain.BlobNumber) bool { return !p.goingParts[part] })
}
