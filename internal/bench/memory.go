package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
)

// memory finds the row that came nearest its allowance. Basic rows that were
// not asked for get one short run of Lacuna's side.
func (b *bench) memory(ctx context.Context) (report.Result, error) {
	defer b.shorten()()
	defer func(runs int, alone bool) {
		b.runs = runs
		b.onlyLacuna = alone
	}(b.runs, b.onlyLacuna)
	b.runs = 1
	b.onlyLacuna = true
	seen := slices.Clone(b.results)
	for _, r := range basicRows() {
		if slices.Contains(namesOf(b.rows), r.name) {
			continue
		}
		result, err := b.measure(ctx, r)
		if err != nil {
			return result, fmt.Errorf("%s: %w", r.name, err)
		}
		seen = append(seen, result)
	}

	const allowance = "allowed"
	result := report.Result{Row: "memory", Unit: "MiB", LowerIsBetter: true, Own: true, PeerName: allowance, Must: times(1, allowance)}
	worst := 0.0
	consider := func(name string, cost report.Cost) {
		if share := cost.Memory / cost.MemoryAllowed; share > worst {
			worst = share
			result.Note = "nearest its allowance under " + name
			result.Runs = map[string]report.Runs{report.Lacuna: {cost.Memory}, allowance: {cost.MemoryAllowed}}
		}
	}
	for _, r := range seen {
		for _, part := range r.Parts {
			consider(r.Row+", "+part.Row, part.Cost)
		}
		consider(r.Row, r.Cost)
	}
	result.Judge()
	return result, nil
}
