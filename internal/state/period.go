package state

import (
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Period is the period of a retention rule for one fact.
type Period struct {
	// Begun is false while the fact's stream has no fact of the type that the rule counts from.
	Begun bool
	End   time.Time
	// Known is the recorded time of the last entry that End rests on, in nanoseconds since 1970.
	Known int64
}

// EndedBy reports whether the period is over at a time.
func (p Period) EndedBy(at time.Time) bool { return p.Begun && !at.Before(p.End) }

// Period returns a rule's period for a fact. If the fact that it counts from cannot
// be read, that is returned and not kept in Err, so a caller can go on to the next.
func (p *Past) Period(rule *entryv1.Retention, e *chain.Entry) (period Period, failure error) {
	period.Known = e.RecordedAt
	lastOfType := func(stream chain.StreamID, factType string) (chain.Times, bool) {
		earlier := p.err
		p.err = nil
		last, found := p.LastOfType(stream, factType)
		failure = p.err
		p.err = earlier
		if failure != nil {
			delete(p.lastOfType, streamAndType{stream, factType})
		}
		period.Known = max(period.Known, last.RecordedAt)
		return last, found
	}
	period.End, period.Begun = chain.PeriodEnd(rule, e.Fact.StreamID(), e.Times(), lastOfType)
	return period, failure
}
