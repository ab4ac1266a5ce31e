package query

import (
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// SelectionOf returns what a checked filter selects, but for its stream and subject, which must be looked up.
func SelectionOf(filter *lacunav1.Filter) state.Selection {
	return state.Selection{
		Types:       lacunav1.OneAndMore(filter.GetType(), filter.GetTypes()),
		DerivedFrom: chain.Seq(filter.GetDerivedFrom()),
		Valid:       intervalOf(filter.GetValid()),
		Recorded:    intervalOf(filter.GetRecorded()),
		Records:     filter.GetAll(),
	}
}

func intervalOf(period *lacunav1.Period) (interval state.Interval) {
	if period.GetFrom() != nil {
		interval.From = new(period.GetFrom().AsTime())
	}
	if period.GetTo() != nil {
		interval.To = new(period.GetTo().AsTime())
	}
	return interval
}
