package chain

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/textkey"
)

func TestRevisionTableAgreesWithAMap(t *testing.T) {
	for name, keyOf := range map[string]func(uint64) textkey.Key{
		"texts": func(n uint64) textkey.Key { return textkey.Of(strconv.FormatUint(n, 10)) },
		// Every probe starts at the last slot, and so wraps around.
		"crowded": func(n uint64) textkey.Key { return textkey.Key{1<<64 - 1, n} },
	} {
		t.Run(name, func(t *testing.T) {
			var table revisionTable
			model := map[uint64]uint64{}
			random := rand.New(rand.NewPCG(1, 2))
			for step := range uint64(20_000) {
				n := random.Uint64N(1000)
				table.prefetch([]textkey.Key{keyOf(n)}, 0)
				if got := table.get(keyOf(n)); got != model[n] || table.used != len(model) {
					t.Fatalf("step %d: got %d among %d, want %d among %d", step, got, table.used, model[n], len(model))
				}
				if random.IntN(2) == 0 {
					table.set(keyOf(n), step)
					model[n] = step
				}
			}
		})
	}
}
