package ledger_test

import (
	"errors"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestOnlyErasuresThatBearOnAnOrderOvertakeIt(t *testing.T) {
	for name, c := range map[string]struct {
		between func(*testing.T, *ledger.Ledger)
		stale   bool
	}{
		"of another fact":                 {func(t *testing.T, l *ledger.Ledger) { erase(t, l, 3) }, false},
		"of the same fact":                {func(t *testing.T, l *ledger.Ledger) { erase(t, l, 1) }, true},
		"of the fact that keeps its name": {func(t *testing.T, l *ledger.Ledger) { erase(t, l, 2) }, true},
		"of the fact that had a name spared": {func(t *testing.T, l *ledger.Ledger) {
			erase(t, l, ledgertest.Append(t, l, fact("s", "x", "Bob"))...)
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			l := ledgertest.New(t)
			ledgertest.Append(t, l, fact("s", "x", "Ada", "Bob"), fact("s", "x", "Ada"), fact("s", "x", "Cy"))
			order := plan(l, 1)
			order.Keepers, order.Spare = []chain.Seq{2}, func(chain.BlobRef, chain.Seq) {}
			c.between(t, l)
			seq, err := l.Order(ctx, tester, order)
			if errors.Is(err, fault.ErrStale) != c.stale || (seq == 0) != c.stale {
				t.Fatalf("got %d, %v", seq, err)
			} else if err == nil {
				complete(t, l, seq)
			}
		})
	}
}
