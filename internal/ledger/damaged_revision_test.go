package ledger_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAStreamWhoseLastEntryIsDamagedNeverBeginsAgain(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	last := ledgertest.Append(t, l, fact("s", "x"), fact("s", "x"))[1]
	for range 40 {
		ledgertest.Append(t, l, fact("other", "x"))
	}
	entry := slices.Clone(must(l.Stored(last)).Encoded)
	ledgertest.Close(t, l)
	flipInEntry(t, o, must(os.ReadFile(filepath.Join(o.Dir, "chain.db"))), entry, len(entry)/2)

	l = must(ledger.Open(o))
	defer l.Close()
	for attempt := range 3 {
		receipts, err := l.Append(ctx, ledgertest.Tester, []*lacunav1.NewFact{fact("other", "x"), fact("s", "x"), fact("s", "x")})
		if !errors.Is(err, fault.ErrDamaged) {
			t.Fatalf("attempt %d gives %v, %v", attempt, receipts, err)
		}
	}
	if seq := ledgertest.Append(t, l, fact("other", "x"))[0]; must(l.Entry(seq)).Fact.Revision != 41 {
		t.Error("the refused batches have moved another stream's revision")
	}
}
