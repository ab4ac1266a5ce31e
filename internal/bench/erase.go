package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// erase erases prepared facts from all over the ledger, and returns once that is complete.
func (l *ledger) erase(ctx context.Context, count int) error {
	if l.erased+uint64(count) > l.Len() {
		return errors.New("no prepared facts are left to erase: lower -runs")
	}
	erasure := &lacunav1.ErasureRequest{Reason: "benchmark", Facts: make([]uint64, count)}
	for i := range erasure.Facts {
		erasure.Facts[i] = l.first + workload.Scatter(l.erased+uint64(i), l.Len())
	}
	response, err := lacunav1.NewComplianceServiceClient(l.Conn).ErasePayload(ctx, &lacunav1.ErasePayloadRequest{Erasure: erasure})
	if err != nil {
		return err
	}
	l.erased += uint64(count)
	if done := response.GetErasure(); !done.GetComplete() || done.GetFacts() != uint64(count) {
		return fmt.Errorf("the erasure of %d facts took %d, and complete is %v", count, done.GetFacts(), done.GetComplete())
	}
	return nil
}

func eraseOne(ctx context.Context, b *bench, l *ledger) (sample, error) {
	return b.latency(ctx, max(1, b.facts/100), func(ctx context.Context, delays *report.Runs) error {
		began := time.Now()
		err := l.erase(ctx, 1)
		*delays = append(*delays, micros(time.Since(began)))
		return err
	})
}

// eraseMany erases 100,000 facts, or a tenth of -facts, in one call, under the
// full load of batch-1000. Both rates are taken over the same time.
func eraseMany(ctx context.Context, b *bench, l *ledger) (s sample, _ error) {
	calls := largeBatches.ledgerCalls(b, l)
	count := max(1, min(100_000, b.facts/10))
	if err := b.warmUp(ctx, calls, unlimited); err != nil {
		return s, err
	}
	var stop atomic.Bool
	var appending errgroup.Group
	appending.Go(func() error {
		_, err := repeat(ctx, calls, unlimited, &stop)
		return err
	})
	before := l.acknowledged.Load()
	s, err := b.rate(func() (int, error) { return count, l.erase(ctx, count) })
	s.meanwhile = float64(l.acknowledged.Load()-before) * s.value / float64(count)
	stop.Store(true)
	return s, errors.Join(err, appending.Wait())
}
