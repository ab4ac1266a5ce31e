package deletionledger

import (
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Era is the stretch of a chain that has one origin. Each restore begins one.
type Era struct {
	Origin string    `json:"origin"`
	First  chain.Seq `json:"first"`
	// Began is when the entry at First was recorded, or zero if that is not known.
	Began time.Time `json:"began,omitzero"`
}

// History is the eras of a chain, oldest first. A restore uses the seqs of lost
// entries again, so a seq names a fact only within a history.
type History []Era

// Origin returns the origin of the last era, by which the history is known.
func (h History) Origin() string {
	if len(h) == 0 {
		return ""
	}
	return h[len(h)-1].Origin
}

// originAt returns the origin under which an entry was recorded. Two histories
// mean the same entry by a seq if they agree on this.
func (h History) originAt(seq chain.Seq) string {
	for _, era := range slices.Backward(h) {
		if era.First <= seq {
			return era.Origin
		}
	}
	return ""
}

// asOf returns what h may have been when a line without an origin was written.
// The empty history stands for another ledger, which used the folder earlier.
// An era that began after h was stated has a wrong time, which then decides nothing.
func (h History) asOf(written, stated time.Time) []History {
	timed := func(era Era) bool { return !era.Began.IsZero() && era.Began.Before(endOfSecond(stated)) }
	var possible []History
	for i, era := range h {
		notBegun := timed(era) && !era.Began.Before(endOfSecond(written))
		ended := i+1 < len(h) && timed(h[i+1]) && h[i+1].Began.Before(written)
		if !notBegun && !ended {
			possible = append(possible, h[:i+1])
		}
	}
	if len(possible) == 0 {
		return []History{nil}
	}
	return possible
}

// endOfSecond is the bound of a line's time, which is cut to the second.
func endOfSecond(t time.Time) time.Time { return t.Add(time.Second) }
