package config_test

import (
	"os"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

func TestWithAnOutsideRootNoCopyOfTheDataFolderOpensByItself(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Symlink("data/backup", "link"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		root, snapshots string
		refused         bool
	}{
		{"", "store: data/backup", false},
		{"roots", "store: backup", false},
		{"roots", "store: data/backup, keys: secrets", false},
		{"roots", "store: data/backup", true},
		{"roots", "store: link", true},
		{"vault://lacuna", "store: data/backup", true},
		{"vault://lacuna", "store: backup, keys: data/secrets", true},
		{"data/roots", "store: backup", true},
		{"link", "store: backup", true},
		{".", "store: backup", true},
		{"backup/roots", "store: backup", true},
	} {
		parsed, err := config.Parse([]byte("keys: {root: '" + c.root + "'}\ntenants: {a: {snapshots: {" + c.snapshots + "}}}"))
		if err == nil {
			err = parsed.Validate("data")
		}
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "overlaps") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
