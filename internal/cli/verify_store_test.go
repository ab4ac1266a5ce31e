package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestVerifySaysThatACopyOfTheDataHalfHasNoKeys(t *testing.T) {
	t.Parallel()
	d := servertest.StartBackedUp(t)
	u := typist{t, d.Daemon}
	u.runs(0, "content", "append --stream s --type t")
	d.TakeSnapshot()
	store := d.Options.Config.Tenants["default"].Snapshots.Store
	tape := t.TempDir()
	if err := os.CopyFS(filepath.Join(tape, "data"), os.DirFS(filepath.Join(store, "data"))); err != nil {
		t.Fatal(err)
	}
	for _, flags := range []string{"", "--quick --trust " + filepath.Join(t.TempDir(), "trust")} {
		u.says("NO keys half was checked", 0, "", "verify "+flags, tape)
		u.says(`"no_keys_half":true`, 0, "", "verify --json "+flags, tape)
	}
	for _, args := range [][]string{{store}, {store, "--deep"}, {store, "--json"}, {tape, "--keys", store}} {
		if got := u.runs(0, "", "verify", args...); strings.Contains(got, "keys half") || strings.Contains(got, "no_keys_half") {
			t.Errorf("verify %v prints %s", args, got)
		}
	}
}
