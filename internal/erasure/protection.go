package erasure

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// protection answers, for one plan, which holds and rules keep a fact or a name.
// A name that does not open may be any other, so holds reach further than the chain says.
type protection struct {
	state *state.State
	past  *state.Past
	// now is the time of day. Recorded time may be far ahead, and must end no protection.
	now int64

	// These are empty unless damage has left the ledger with ambiguous names.
	ambiguous           map[chain.BlobNumber]bool
	held, ambiguousHeld []chain.BlobRef
	namesakes           map[chain.BlobNumber][]chain.BlobNumber
}

func newProtection(ledger *state.State, past *state.Past) *protection {
	p := &protection{state: ledger, past: past, now: ledger.Clock().UnixNano(), ambiguous: ledger.AmbiguousNames(), namesakes: map[chain.BlobNumber][]chain.BlobNumber{}}
	if len(p.ambiguous) == 0 {
		return p
	}
	for _, hold := range ledger.Standing().Holds() {
		for _, name := range ledger.Standing().NamesOf(hold.Seq) {
			if name.Sharing == chain.SharedName {
				p.held = append(p.held, name)
			}
			if p.ambiguous[name.Number] {
				p.ambiguousHeld = append(p.ambiguousHeld, name)
			}
		}
	}
	return p
}

// heldNamesakes returns the other blobs that a hold cites, and that may hold the same name.
func (p *protection) heldNamesakes(name chain.BlobRef) []chain.BlobNumber {
	candidates := p.ambiguousHeld
	if p.ambiguous[name.Number] {
		candidates = p.held
	}
	namesakes, known := p.namesakes[name.Number]
	if known || len(candidates) == 0 || name.Sharing != chain.SharedName || p.state.Past().Shredded(name.Number) {
		return namesakes
	}
	for _, held := range candidates {
		if held.Number != name.Number && p.state.MayBeSameName(name, held) {
			namesakes = append(namesakes, held.Number)
		}
	}
	p.namesakes[name.Number] = namesakes
	return namesakes
}

// blockers returns the holds and rules that forbid erasing an entry.
func (p *protection) blockers(e *chain.Entry) []*chain.Entry {
	footprint := e.Footprint()
	for _, subject := range e.Fact.Subjects {
		footprint.Subjects = append(footprint.Subjects, p.heldNamesakes(subject)...)
	}
	return p.state.Standing().Blockers(footprint, p.now, p.past.LastOfType)
}

// holdsOn returns the holds that forbid shredding a name.
func (p *protection) holdsOn(name chain.BlobRef) []*chain.Entry {
	holds := p.state.Standing().HoldsOn(name.Number)
	for _, namesake := range p.heldNamesakes(name) {
		holds = slices.Concat(holds, p.state.Standing().HoldsOn(namesake))
	}
	return holds
}
