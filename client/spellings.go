package client

import (
	"context"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// OtherSpellings returns the names in the ledger that differ from a subject only in letter case.
// They may be the same person or another, and a filter by the subject does not select their facts.
// While a name cannot be read, it returns those that it found with [ErrDamaged].
func (c *Client) OtherSpellings(ctx context.Context, subject string) (names []string, _ error) {
	request := &Query{Tenant: c.tenant, Filter: &Filter{Subject: subject}, Limit: 1}
	retrier := c.retrier
	err := retrier.run(ctx, func() error {
		names = nil
		return receive(ctx, c.ledger.Read, request, func(page *lacunav1.ReadResponse) error {
			names = append(names, page.GetOtherSpellings()...)
			return nil
		})
	})
	return names, err
}
