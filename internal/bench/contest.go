package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	"github.com/lacuna-ledger/lacuna/internal/bench/tlog"
)

// contestant is one side of a row.
type contestant struct {
	name string
	run  func(context.Context) (sample, error)
	// once contestants take too long to be run in every round.
	once bool
}

// inapplicable is why a row cannot be run on the chosen input. It becomes the row's note.
type inapplicable string

func (why inapplicable) Error() string { return string(why) }

// cleanups undo, last first, what a row or the whole benchmark set up.
type cleanups []func(context.Context) error

func (c *cleanups) add(undo func(context.Context) error) { *c = append(*c, undo) }

func (c *cleanups) close(ctx context.Context) (err error) {
	for ; len(*c) > 0; *c = (*c)[:len(*c)-1] {
		err = errors.Join(err, (*c)[len(*c)-1](ctx))
	}
	return err
}

func (b *bench) measure(ctx context.Context, r *row) (_ report.Result, err error) {
	if r.composed != nil {
		return r.composed(b, ctx)
	}
	var after cleanups
	defer func() { err = errors.Join(err, after.close(ctx)) }()
	l, err := b.ledgerFor(ctx, r.ground, &after)
	if err != nil {
		return report.Result{}, err
	}
	result := r.result()
	ours := b.onLedger(report.Lacuna, r.lacuna, l, r.offline)
	ours.once = r.once
	others, err := b.others(ctx, r, l, &after)
	if err != nil {
		return result, err
	}
	if r.tessera != nil && !b.fitsTessera() {
		result.Note = fmt.Sprintf("Tessera takes no entry over %d bytes", tlog.MaxPayload)
	}
	if err := b.contest(ctx, &result, r, append([]contestant{ours}, others...)); err != nil || len(result.Runs) == 0 {
		return result, err
	}
	return result, b.takeProfiles(ctx, r.name, ours, l)
}

func (b *bench) fitsTessera() bool { return b.source.Largest(1) <= tlog.MaxPayload }

// others sets up what Lacuna is compared with.
func (b *bench) others(ctx context.Context, r *row, l *ledger, after *cleanups) (others []contestant, _ error) {
	if b.onlyLacuna {
		return nil, nil
	}
	if r.postgres != nil {
		t, err := b.tableFor(ctx, r.ground, after)
		if err != nil {
			return nil, err
		}
		others = append(others, contestant{name: pg, run: func(ctx context.Context) (sample, error) {
			s, err := r.postgres(ctx, b, t)
			return s, errors.Join(err, t.Settle(ctx))
		}})
	}
	if r.grouped != nil {
		t, err := b.newGroupedTable(ctx, after)
		if err != nil {
			return nil, err
		}
		others = append(others, contestant{name: report.Grouped, run: func(ctx context.Context) (sample, error) {
			s, err := r.grouped(ctx, b, t)
			return s, errors.Join(err, t.Settle(ctx))
		}})
	}
	if r.tessera != nil && b.fitsTessera() {
		t, err := b.logFor(ctx, r, after)
		if err != nil {
			return nil, err
		}
		others = append(others, contestant{name: tessera, run: func(ctx context.Context) (sample, error) { return r.tessera(ctx, b, t) }})
	}
	if r.plain != nil {
		others = append(others, contestant{name: r.plainName, run: func(ctx context.Context) (sample, error) { return r.plain(ctx, b, l) }})
	}
	if r.baseline == nil {
		return others, nil
	}
	baseline, err := b.baselineOf(ctx, r, l, after)
	return append(others, baseline), err
}

func (b *bench) baselineOf(ctx context.Context, r *row, l *ledger, after *cleanups) (_ contestant, err error) {
	if r.baseline.ground == scratch {
		l, err = b.ledgerFor(ctx, scratch, after)
	}
	run := func(ctx context.Context, b *bench, l *ledger) (sample, error) {
		s, err := r.baseline.lacuna(ctx, b, l)
		if r.unit == microseconds {
			s.value = 1e6 / s.value
		}
		return s, err
	}
	return b.onLedger(r.baseline.name, run, l, r.baseline.offline), err
}

func (b *bench) onLedger(name string, t trial[*ledger], l *ledger, offline bool) contestant {
	return contestant{name: name, run: func(ctx context.Context) (sample, error) {
		ready := l.serve
		if offline {
			ready = l.stop
		}
		if err := ready(ctx); err != nil {
			return sample{}, err
		}
		if b.cached {
			if err := readFiles(l.Data().Path); err != nil {
				return sample{}, err
			}
		}
		return b.watch(ctx, l, func() (sample, error) { return t(ctx, b, l) })
	}}
}

// watch adds the memory that a run took, with the background work that it left.
func (b *bench) watch(ctx context.Context, l *ledger, run func() (sample, error)) (sample, error) {
	defer func(before *ledger) { b.running = before }(b.running)
	b.running = l
	l.TakePeak()
	s, err := run()
	l.Settle(ctx)
	s.cost.Memory = max(s.cost.Memory, float64(l.TakePeak())/mib)
	s.cost.MemoryAllowed = 256 + 64*float64(l.names())/mib
	return s, err
}

// contest runs the contestants in turns, and judges the result. Lacuna is the first.
func (b *bench) contest(ctx context.Context, result *report.Result, r *row, contestants []contestant) error {
	result.Runs = map[string]report.Runs{}
	var meanwhile, cpu, generatorCPU report.Runs
	for round := range b.runs {
		var figures []string
		for _, c := range contestants {
			if c.once && round > 0 {
				continue
			}
			quiesce()
			s, err := c.run(ctx)
			if why, ok := errors.AsType[inapplicable](err); ok {
				result.Note = why.Error()
				return nil
			} else if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			result.Runs[c.name] = append(result.Runs[c.name], s.value)
			figures = append(figures, c.name+" "+report.Figure(s.value))
			if c.name != report.Lacuna {
				continue
			}
			meanwhile = append(meanwhile, s.meanwhile)
			cpu = append(cpu, s.cost.CPU)
			generatorCPU = append(generatorCPU, s.cost.GeneratorCPU)
			result.Note = cmp.Or(s.note, result.Note)
			if s.cost.Memory >= result.Cost.Memory {
				result.Cost = s.cost
			}
		}
		b.progress.Printf("%s, %s: %s", result.Row, result.Unit, strings.Join(figures, ", "))
	}
	result.Cost.CPU = cpu.Median()
	result.Cost.GeneratorCPU = generatorCPU.Median()
	if r != nil && r.meanwhile > 0 {
		result.Parts = append(result.Parts, appendsMeanwhile(r, meanwhile, result.Runs[r.baseline.name]))
	}
	result.Judge()
	return nil
}

func appendsMeanwhile(r *row, during, alone report.Runs) report.Result {
	name := r.baseline.name
	part := report.Result{
		Row: "appends meanwhile", Unit: r.baseline.unit, Own: true, PeerName: name, Must: times(r.meanwhile, name),
		Runs: map[string]report.Runs{report.Lacuna: during, name: alone},
	}
	part.Judge()
	return part
}

// quiesce keeps the last run's garbage and unwritten pages out of the next.
func quiesce() {
	runtime.GC()
	syscall.Sync()
}
