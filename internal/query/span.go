package query

import (
	"context"

	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// SendSpan sends what a subscriber gets between a selection's From and To. The selection must have every number that its names
// have had. The last response, whose Next is To, is sent even if it is empty.
func (q *Queries) SendSpan(ctx context.Context, sel state.Selection, include Include, send func(*lacunav1.SubscribeResponse) error) error {
	s := subscription{Queries: q, selection: sel, numbered: true, page: q.NewPage(include), send: send}
	if err := s.advance(ctx, sel.From, sel.To); err != nil {
		return err
	}
	return s.sendPage(s.page, sel.To, true)
}
