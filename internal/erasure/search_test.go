package erasure_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/erasure"
)

func TestSearchesOfALargeLedgerTakeTurnsAndEndWithTheirCaller(t *testing.T) {
	b := newBench(t, erasure.Options{})
	hers := b.add(fact("s", "x", "Ada"))[0]
	done := must(b.TakeSearchTurn())
	must(b.Plan(ctx, &request{Subject: "Ada"})) // a small ledger never waits

	other := b.fill(3)[0]
	for _, req := range []*request{{Subject: "Ada", Reason: "case 7"}, {Containing: "Ada", Reason: "case 7"}} {
		impatient, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
		_, err := b.Erase(impatient, tester, req, "")
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v beside another search: %v", req, err)
		}
	}
	b.erase(&request{Facts: []uint64{other}}) // nor does an erasure that searches nothing
	b.wantErased(other)

	done()
	gone, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := b.Plan(gone, &request{Subject: "nobody"}); !errors.Is(err, context.Canceled) {
		t.Errorf("a search that was cut short: %v", err)
	}
	b.erase(&request{Subject: "Ada"})
	b.wantErased(hers, other)
}
