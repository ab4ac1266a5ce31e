package keytable_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/keytable"
)

func TestAgreesWithMap(t *testing.T) {
	for name, keyOf := range map[string]func(uint64) keytable.Key{
		"texts":   func(n uint64) keytable.Key { return keytable.Text(strconv.FormatUint(n, 10)) },
		"numbers": func(n uint64) keytable.Key { return keytable.Numbers(1+n/3, n%3) },
		// Every probe starts at the last slot, and so wraps around.
		"crowded": func(n uint64) keytable.Key { return keytable.Key{1<<64 - 1, n} },
	} {
		t.Run(name, func(t *testing.T) {
			var table keytable.Table[int]
			model, random := map[uint64]int{}, rand.New(rand.NewPCG(1, 2))
			for step := range 20_000 {
				n := random.Uint64N(1000)
				table.Prefetch([]keytable.Key{keyOf(n)})
				got, ok := table.Get(keyOf(n))
				if want, present := model[n]; got != want || ok != present || table.Len() != len(model) {
					t.Fatalf("step %d: got %d, %v among %d, want %d, %v among %d", step, got, ok, table.Len(), want, present, len(model))
				}
				if step%7000 == 6999 {
					table.Clear()
					clear(model)
				} else if random.IntN(2) == 0 {
					table.Set(keyOf(n), step)
					model[n] = step
				}
			}
		})
	}
}
