package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

// start times the recovery of the big ledger, after giving it a stream and a subject for every ten facts.
func (b *bench) start(ctx context.Context) (report.Result, error) {
	const allowance = "verify-chain/4 + 1 s"
	result := report.Result{Row: "start", Unit: "s", LowerIsBetter: true, Own: true, PeerName: allowance, Must: times(1, allowance)}
	l, err := b.bigLedger(ctx)
	if err != nil {
		return result, err
	}
	if err := l.addNames(ctx, l.Len()/5); err != nil {
		return result, err
	}
	contestants := []contestant{b.onLedger(report.Lacuna, restart, l, false)}
	if !b.onlyLacuna {
		allowed := b.onLedger(allowance, func(ctx context.Context, _ *bench, l *ledger) (sample, error) {
			began := time.Now()
			err := l.verify(ctx)
			return sample{value: time.Since(began).Seconds()/4 + 1}, err
		}, l, true)
		allowed.once = true
		contestants = append(contestants, allowed)
	}
	if err := b.contest(ctx, &result, nil, contestants); err != nil {
		return result, err
	}
	result.Note = fmt.Sprintf("%d facts and %d names", l.acknowledged.Load(), l.names())
	return result, l.stop(ctx)
}

func (l *ledger) addNames(ctx context.Context, total uint64) error {
	if err := l.serve(ctx); err != nil {
		return err
	}
	var made atomic.Uint64
	defer func() { l.extraNames += 2 * made.Load() }()
	return l.fill(ctx, int(total-min(total, l.names()))/2, func(event *workload.Event) {
		event.Subject = fmt.Sprintf("visitor-%07d", made.Add(1))
		event.Stream = "visits-of-" + event.Subject
	})
}

// restart kills the daemon under load, and times a new one until it has acknowledged a fact.
func restart(ctx context.Context, b *bench, l *ledger) (sample, error) {
	calls := largeBatches.byStub().ledgerCalls(b, l) // The Go client would try again.
	ended := make(chan struct{})
	var loadErr error
	go func() {
		defer close(ended)
		_, loadErr = repeat(ctx, calls, unlimited, new(atomic.Bool))
	}()
	select {
	case <-ended:
		return sample{}, loadErr
	case <-time.After(b.duration / 3):
		l.Kill()
		<-ended
	}

	began := time.Now()
	if err := l.Start(ctx); err != nil {
		return sample{}, err
	}
	if _, err := l.appendFact(ctx, l.nextFact()); err != nil {
		return sample{}, err
	}
	took := time.Since(began)

	status, err := l.Status(ctx)
	if err != nil {
		return sample{}, err
	}
	// The batches that were in flight may have landed too.
	if acknowledged := l.acknowledged.Swap(status.GetFacts()); status.GetFacts() < acknowledged {
		return sample{}, fmt.Errorf("%d facts were acknowledged, and %d survived the kill", acknowledged, status.GetFacts())
	}
	return sample{value: took.Seconds()}, nil
}
