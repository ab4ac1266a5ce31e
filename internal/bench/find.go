package main

import (
	"context"
	"errors"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// find searches the ledger's last -facts facts for a name that is in none of them.
func find(ctx context.Context, b *bench, l *ledger) (sample, error) {
	status, err := l.Status(ctx)
	if err != nil {
		return sample{}, err
	}
	entries := min(uint64(b.facts), status.GetSize())
	request := &lacunav1.FindRequest{Text: "Augusta Lovelace", From: status.GetSize() - entries}
	return b.rate(func() (int, error) {
		ended := false
		for page, err := range lacunav1.Responses(ctx, lacunav1.NewComplianceServiceClient(l.Conn).Find, request) {
			if err != nil {
				return 0, err
			}
			if len(page.GetEntries())+len(page.GetDamaged())+len(page.GetStreams()) > 0 {
				return 0, errors.New("the search found something")
			}
			ended = page.GetNext() == page.GetSize()
		}
		if !ended {
			return 0, errors.New("the search ended early")
		}
		return int(entries), nil
	})
}
