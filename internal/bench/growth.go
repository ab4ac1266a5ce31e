package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
)

// keptShare is how much of its speed every row must keep on the big ledger.
const keptShare = 0.7

// growth runs each basic row on the big ledger and on the prepared one, in
// turns and for a third of the usual time. The row's figures are those of the
// part that keeps the least.
func (b *bench) growth(ctx context.Context) (report.Result, error) {
	large, err := b.bigLedger(ctx)
	if err != nil {
		return report.Result{}, err
	}
	defer b.shorten()()
	rows := basicRows()
	// Rows that only read go first, while the big ledger is as it was prepared.
	writes := func(r *row) int { return map[bool]int{true: 1}[r.ground != prepared] }
	slices.SortStableFunc(rows, func(a, b *row) int { return writes(a) - writes(b) })
	var parts []report.Result
	for _, r := range rows {
		part, err := b.grown(ctx, r, large)
		if err != nil {
			return report.Result{}, fmt.Errorf("%s: %w", r.name, err)
		}
		if part.Ratio != nil {
			parts = append(parts, part)
		}
	}
	worst := slices.MinFunc(parts, func(a, b report.Result) int { return cmp.Compare(a.Advantage(*a.Ratio), b.Advantage(*b.Ratio)) })
	worst.Note = fmt.Sprintf("%s keeps the least; the big ledger went from %d to %d facts", worst.Row, large.Len(), large.acknowledged.Load())
	worst.Row = "growth"
	worst.Parts = parts
	return worst, nil
}

func (b *bench) bigLedger(ctx context.Context) (*ledger, error) {
	if err := b.dropPeers(ctx); err != nil {
		return nil, err
	}
	return b.sharedLedger(ctx, &b.big, b.bigFacts)
}

// shorten cuts the length of runs, until its result is called.
func (b *bench) shorten() (undo func()) {
	usual := b.duration
	b.duration = max(time.Millisecond, usual/3)
	return func() { b.duration = usual }
}

func (b *bench) grown(ctx context.Context, r *row, large *ledger) (_ report.Result, err error) {
	after := cleanups{large.stop}
	defer func() { err = errors.Join(err, after.close(ctx)) }()
	ground := copied
	if r.ground == prepared {
		ground = prepared
	}
	small, err := b.ledgerFor(ctx, ground, &after)
	if err != nil {
		return report.Result{}, err
	}
	name := "at " + report.Figure(float64(b.facts))
	part := report.Result{Row: r.name, Unit: r.unit, LowerIsBetter: r.lowerIsBetter, Own: true, PeerName: name}
	part.Must = times(part.Advantage(keptShare), name)
	onBig := b.onLedger(report.Lacuna, r.lacuna, large, r.offline)
	onBig.once = strings.HasPrefix(r.name, "verify")
	err = b.contest(ctx, &part, nil, []contestant{onBig, b.onLedger(name, r.lacuna, small, r.offline)})
	return part, err
}
