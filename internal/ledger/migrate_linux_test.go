//go:build outside

package ledger_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestTheKeysOfFormat1StayPlainAndEraseUntilTheirDiskHasRoom(t *testing.T) {
	dir, inside := smallDisk(t)
	if !inside {
		return
	}
	o := must(ledgertest.UnpackKilled(durable.Disk{}, t.TempDir()))
	keys := filepath.Join(dir, "keys")
	must(0, os.CopyFS(keys, os.DirFS(o.KeysDir)))
	o.KeysDir = keys
	other := filepath.Join(dir, "other")
	occupy(t, other)
	must(0, os.Truncate(other, must(os.Stat(other)).Size()-64<<10)) // room for a lease, and not for a migration

	l := must(ledger.Open(o))
	if err := l.TendKeys(ctx); !durable.IsFull(err) || !l.Keys().HasPlainSecrets() {
		t.Fatalf("wrapping gave %v", err)
	}
	erase(t, l, 15)
	ledgertest.Close(t, l)

	l = ledgertest.Open(t, o)
	must(0, os.Remove(other))
	must(0, l.TendKeys(ctx))
	if _, err := os.Stat(filepath.Join(keys, "signing.key")); l.Keys().HasPlainSecrets() || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("with room, the keys are still plain: %v", err)
	}
}
