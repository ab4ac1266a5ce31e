package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// rotate times a rotation of the big ledger, and the longest call of a lone appender meanwhile. Both are held against such a call alone.
func (b *bench) rotate(ctx context.Context) (report.Result, error) {
	const call = "append-1"
	result := report.Result{Row: "rotate", Unit: microseconds, LowerIsBetter: true, Own: true, PeerName: call, Must: times(1000, call)}
	l, err := b.bigLedger(ctx)
	if err != nil {
		return result, err
	}
	if err := l.serve(ctx); err != nil {
		return result, err
	}
	// The first rotation also covers what earlier rows have erased, and reads the whole keyring.
	if _, err := l.rotateKeys(ctx); err != nil {
		return result, err
	}
	erased := max(1, min(1000, int(l.Len()/100)))
	var longest report.Runs
	rotating := b.onLedger(report.Lacuna, func(ctx context.Context, _ *bench, l *ledger) (sample, error) {
		if err := l.erase(ctx, erased); err != nil {
			return sample{}, err
		}
		took, held, err := l.rotateUnderAppends(ctx)
		longest = append(longest, micros(held))
		return sample{value: micros(took)}, err
	}, l, false)
	contestants := []contestant{rotating}
	if !b.onlyLacuna {
		contestants = append(contestants, b.onLedger(call, appendAlone, l, false))
	}
	if err := b.contest(ctx, &result, nil, contestants); err != nil {
		return result, err
	}
	held := report.Result{
		Row: "longest append meanwhile", Unit: microseconds, LowerIsBetter: true, Own: true, PeerName: call, Must: times(100, call),
		Runs: map[string]report.Runs{report.Lacuna: longest, call: result.Runs[call]},
	}
	held.Judge()
	result.Parts = []report.Result{held}
	result.Judge()
	result.Note = fmt.Sprintf("after %d scattered erasures among %d facts", erased, l.acknowledged.Load())
	return result, l.stop(ctx)
}

func (l *ledger) rotateKeys(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	rotated, err := lacunav1.NewAdminServiceClient(l.Conn).RotateKeys(ctx, new(lacunav1.RotateKeysRequest))
	took := time.Since(began)
	if due := rotated.GetStatus().GetDueErasures(); due > 0 {
		return took, fmt.Errorf("%d erasures still wait after a rotation", due)
	}
	return took, err
}

func (l *ledger) timeAppend(ctx context.Context) (time.Duration, error) {
	fact := l.nextFact()
	began := time.Now()
	_, err := l.appendFact(ctx, fact)
	return time.Since(began), err
}

func (l *ledger) rotateUnderAppends(ctx context.Context) (took, longestAppend time.Duration, err error) {
	var stop atomic.Bool
	var appending errgroup.Group
	appending.Go(func() error {
		for {
			one, err := l.timeAppend(ctx)
			longestAppend = max(longestAppend, one)
			if err != nil || stop.Load() {
				return err
			}
		}
	})
	took, err = l.rotateKeys(ctx)
	stop.Store(true)
	err = errors.Join(err, appending.Wait())
	return took, longestAppend, err
}

func appendAlone(ctx context.Context, b *bench, l *ledger) (sample, error) {
	return b.latency(ctx, unlimited, func(ctx context.Context, delays *report.Runs) error {
		took, err := l.timeAppend(ctx)
		*delays = append(*delays, micros(took))
		return err
	})
}
