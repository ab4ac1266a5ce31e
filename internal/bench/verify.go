package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// verify runs `lacuna verify` on the stopped ledger. A finding makes that fail.
func (l *ledger) verify(ctx context.Context, flags ...string) error {
	output, err := l.Run(ctx, append([]string{"verify", l.Data().Path}, flags...)...)
	if err != nil {
		return err
	}
	var verified struct{ Size uint64 }
	if err := json.Unmarshal(bytes.TrimSpace(output), &verified); err != nil {
		return fmt.Errorf("read what verify printed: %w", err)
	}
	if facts := l.acknowledged.Load(); verified.Size <= facts {
		return fmt.Errorf("verify saw %d entries, but %d facts were acknowledged", verified.Size, facts)
	}
	return nil
}

// verifyLedger times the whole command, from its start to its exit.
func verifyLedger(flags ...string) trial[*ledger] {
	return func(ctx context.Context, b *bench, l *ledger) (sample, error) {
		return b.rate(func() (int, error) { return int(l.acknowledged.Load()), l.verify(ctx, flags...) })
	}
}

// verifyPeer serves both verify rows, since a peer's chain covers the payloads themselves.
func verifyPeer[S interface {
	counted
	Verify(context.Context) error
}](ctx context.Context, b *bench, store S) (sample, error) {
	return b.rate(func() (int, error) { return int(store.Len()), store.Verify(ctx) })
}

func bytesAFact[S interface {
	counted
	Bytes(context.Context) (int64, error)
}](ctx context.Context, _ *bench, store S) (sample, error) {
	size, err := store.Bytes(ctx)
	return sample{value: float64(size) / float64(store.Len())}, err
}
