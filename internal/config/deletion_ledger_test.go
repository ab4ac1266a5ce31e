package config_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

func TestDeletionLedgerSettings(t *testing.T) {
	t.Chdir(t.TempDir())
	for settings, want := range map[string]string{
		"{path: worm/b, retention: 1d}":                                               "<nil>",
		"{path: worm/b, retention: 1d, storage: {refuses_changes: true, period: 2d}}": "<nil>",
		"{path: worm/b}":  "needs a retention",
		"{retention: 1d}": "need a path",
		"{path: worm/b, retention: 1d, storage: {period: 2d}}": "needs refuses_changes",
		"{path: 's3://worm/b', retention: 1d}":                 "not a URL",
		"{path: worm/a/b, retention: 1d}":                      "the deletion ledger of tenant a",
		"{path: data/b, retention: 1d}":                        "the data folder",
		"{path: vault/b, retention: 1d}":                       "the keys folder",
		"{path: backup/b, retention: 1d}":                      "the snapshot store of tenant a",
	} {
		c, err := config.Parse(fmt.Appendf(nil, `
keys: {dir: vault}
tenants:
  a: {deletion_ledger: {path: worm/a, retention: 1d}, snapshots: {store: backup}}
  b: {deletion_ledger: %s}`, settings))
		if err == nil {
			err = c.Validate("data")
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", settings, err, want)
		}
	}
}

func TestADeletionLedgerOverlapsNothingByAnyPath(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.MkdirAll("data/keys", 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"to-data": "data/keys", "to-future": "worm/a", "loop": "loop", "sly": "missing/../sly"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	for path, ok := range map[string]bool{
		"worm/b": true, "worm/a2": true, "data2": true,
		"worm/a": false, "worm/a/": false, "worm/b/../a": false, "worm/a/b": false, "worm": false, "to-future": false, "to-future/b": false,
		"data": false, "data/new/deeper": false, "to-data/new": false, ".": false, "loop": false, "sly": false,
	} {
		c := config.Default()
		c.Tenants = map[string]config.Tenant{
			"a": {DeletionLedger: config.DeletionLedger{Path: "worm/a", Retention: 1}},
			"b": {DeletionLedger: config.DeletionLedger{Path: path, Retention: 1}},
		}
		err := c.Validate("data")
		if ok != (err == nil) {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
