package config_test

import (
	"fmt"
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
