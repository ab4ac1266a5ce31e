package main

import (
	"context"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/internal/bench/process"
	"github.com/lacuna-ledger/lacuna/internal/bench/report"
)

// sample is what one run measured.
type sample struct {
	value float64
	// meanwhile is the rate of appends during the run, in a row that asks for it.
	meanwhile float64
	cost      report.Cost
	note      string
}

// A call does one caller's next piece of work, and says how many facts, reads or MiB that was.
type call func(context.Context) (units int, err error)

const unlimited = math.MaxInt

// callers makes n callers.
func callers(n int, newCaller func() call) []call {
	calls := make([]call, n)
	for i := range calls {
		calls[i] = newCaller()
	}
	return calls
}

// repeat has each caller call again and again, until limit calls have begun or
// stop is set. It waits for the calls that are then in flight, and counts them.
func repeat(ctx context.Context, calls []call, limit int, stop *atomic.Bool) (int, error) {
	var begun, total atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for _, call := range calls {
		group.Go(func() error {
			// With a context each, the callers do not contend for its lock.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			for begun.Add(1) <= int64(limit) {
				units, err := call(ctx)
				total.Add(int64(units))
				if err != nil {
					return err
				}
				if stop.Load() || ctx.Err() != nil {
					break
				}
			}
			return context.Cause(ctx)
		})
	}
	err := group.Wait()
	return int(total.Load()), err
}

func repeatFor(ctx context.Context, calls []call, limit int, length time.Duration) (int, error) {
	var stop atomic.Bool
	defer time.AfterFunc(length, func() { stop.Store(true) }).Stop()
	return repeat(ctx, calls, limit, &stop)
}

func (b *bench) warmUp(ctx context.Context, calls []call, limit int) error {
	_, err := repeatFor(ctx, calls, limit/3, b.duration/3)
	return err
}

// load measures a rate. The warm-up leaves as much background work to the timed
// part as that leaves undone, so nobody gains by putting work off.
func (b *bench) load(ctx context.Context, calls []call, limit int) (sample, error) {
	if err := b.warmUp(ctx, calls, limit); err != nil {
		return sample{}, err
	}
	return b.rate(func() (int, error) { return repeatFor(ctx, calls, limit, b.duration) })
}

// rate times work, and gives its units a second.
func (b *bench) rate(work func() (units int, err error)) (sample, error) {
	lacunaCPU := func() (used time.Duration) {
		if b.running != nil {
			used = b.running.CPU()
		}
		return used
	}
	lacuna := lacunaCPU()
	generator := process.CPU(syscall.RUSAGE_SELF)
	began := time.Now()
	units, err := work()
	if err != nil {
		return sample{}, err
	}
	perUnit := func(used time.Duration) float64 { return micros(used) / float64(units) }
	return sample{
		value: float64(units) / time.Since(began).Seconds(),
		cost:  report.Cost{CPU: perUnit(lacunaCPU() - lacuna), GeneratorCPU: perUnit(process.CPU(syscall.RUSAGE_SELF) - generator)},
	}, nil
}

// latency is load for one caller that reports delays, and gives their median.
func (b *bench) latency(ctx context.Context, limit int, probe func(context.Context, *report.Runs) error) (sample, error) {
	var delays report.Runs
	calls := []call{func(ctx context.Context) (int, error) { return 1, probe(ctx, &delays) }}
	if err := b.warmUp(ctx, calls, limit); err != nil {
		return sample{}, err
	}
	delays = delays[:0]
	s, err := b.rate(func() (int, error) { return repeatFor(ctx, calls, limit, b.duration) })
	s.value = delays.Median()
	return s, err
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// sized is the amount of work for a run that must be prepared ahead, and is expected to do perSecond.
func (b *bench) sized(perSecond, most int) int {
	return max(1, min(most, int(b.duration.Seconds()*float64(perSecond))))
}
