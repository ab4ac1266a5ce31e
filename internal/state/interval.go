package state

import (
	"cmp"
	"sort"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// An Interval is the instants in [From, To). Where one is nil, it has no end on that side.
type Interval struct {
	From, To *time.Time
}

func (in Interval) endless() bool { return in.From == nil && in.To == nil }

func (in Interval) holds(at time.Time) bool {
	return (in.From == nil || !at.Before(*in.From)) && (in.To == nil || at.Before(*in.To))
}

// overlaps reports whether an instant is in both. A fact that ended before it was recorded, and has no valid-from, has none.
func (in Interval) overlaps(other Interval) bool {
	before := func(from, to *time.Time) bool { return from == nil || to == nil || from.Before(*to) }
	return before(in.From, in.To) && before(other.From, other.To) && before(in.From, other.To) && before(other.From, in.To)
}

// validity returns the time in which a fact holds.
func validity(e *chain.Entry) Interval {
	return Interval{From: cmp.Or(e.Fact.ValidFrom, new(e.Time())), To: e.Fact.ValidTo}
}

// HoldsAt reports whether a fact holds at an instant.
func HoldsAt(fact *chain.Entry, at time.Time) bool { return validity(fact).holds(at) }

// RecordedIn narrows a span to the entries that may have been recorded in an interval, by binary search.
// It keeps what it cannot place: the damaged entries at either end, and after any other failure the whole span.
func (s *State) RecordedIn(in Interval, span index.Span) index.Span {
	if in.From != nil {
		span.From = s.border(*in.From, span).From
	}
	if in.To != nil {
		span.To = s.border(*in.To, span).To
	}
	return span
}

// border returns the entries of a span that lie between those known to be before a time and those known not to be.
func (s *State) border(at time.Time, span index.Span) index.Span {
	if span.From >= span.To {
		return span
	}
	var failure error
	border := index.Span{To: span.To}
	border.From = span.From + chain.Seq(sort.Search(int(span.To-span.From), func(i int) bool {
		for seq := span.From + chain.Seq(i); seq < border.To && failure == nil; seq++ {
			e, err := s.Entry(seq)
			if _, damaged := fault.DamagedSeq(err); damaged {
				continue
			}
			failure = err
			if err == nil && e.Time().Before(at) {
				return false
			}
			border.To = seq
		}
		return true
	}))
	if failure != nil {
		return span
	}
	return border
}
