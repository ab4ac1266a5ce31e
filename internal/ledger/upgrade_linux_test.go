//go:build outside

package ledger_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestALedgerOfFormat1IsUpgradedOnAFullDisk(t *testing.T) {
	dir, inside := smallDisk(t)
	if !inside {
		return
	}
	for _, withReserve := range []bool{true, false} {
		home := must(os.MkdirTemp(dir, ""))
		o := must(ledgertest.UnpackKilled(durable.Disk{}, home))
		o.Reserve = durable.NewReserve(durable.Disk{}, filepath.Join(home, "reserve"))
		if withReserve {
			if err := o.Reserve.Hold(); err != nil {
				t.Fatal(err)
			}
		}
		other := filepath.Join(dir, "other")
		occupy(t, other)
		l := must(ledger.Open(o))
		if err := os.Remove(other); err != nil {
			t.Fatal(err)
		}
		if l.Standing().Format() != chain.Format || l.Status().Facts != 7 {
			t.Errorf("with a reserve: %v: %+v", withReserve, l.Status())
		}
		ledgertest.Close(t, l)
	}
}
