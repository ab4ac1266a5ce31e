package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var errEnough = errors.New("the consumer has had its facts")

// catchUp has a new consumer of the Go client take the ledger's first -facts facts with their payloads, and acknowledge them.
func catchUp(ctx context.Context, b *bench, l *ledger) (sample, error) {
	want := int(min(uint64(b.facts), l.Len()))
	got := 0
	onFact := func(_ context.Context, e *client.Entry) error {
		if len(e.GetPayload().GetData()) > 0 {
			got++
		}
		if got == want {
			return errEnough
		}
		return nil
	}
	onErasure := func(context.Context, client.Erasure) error { return nil }
	consumer := client.Consumer{Name: "catch-up", Payloads: true, UntilCaughtUp: true}
	measured, err := b.rate(func() (int, error) {
		err := l.Client.Consume(ctx, consumer, onFact, onErasure)
		if errors.Is(err, errEnough) {
			return got, nil
		}
		return 0, errors.Join(err, fmt.Errorf("the consumer got %d payloads, and not %d", got, want))
	})
	remove := &lacunav1.RemoveConsumerRequest{Name: consumer.Name, Reason: "benchmark"}
	_, removeErr := lacunav1.NewConsumerServiceClient(l.Conn).RemoveConsumer(ctx, remove)
	return measured, errors.Join(err, removeErr)
}
