package cli

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// saves writes a new file, and returns its path.
func (u typist) saves(text string) string {
	path := filepath.Join(u.t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		u.t.Fatal(err)
	}
	return path
}

func (u typist) key() string { return gjson.Get(u.runs(0, "", "status --json"), "key").String() }

func TestCheckFindsItsReceiptAmongThoseOfTwoHistories(t *testing.T) {
	t.Parallel()
	var receipts string
	var checks [][]string
	for _, payload := range []string{"first", "second"} {
		u := typist{t, servertest.Start(t)}
		receipts += u.runs(0, payload, "append --stream s --type t --json")
		checks = append(checks, []string{u.saves(u.runs(0, "", "prove 1")), "--key", u.key(), "--payload", u.saves(payload)})
	}
	u := typist{t, servertest.Start(t)}
	for _, args := range checks {
		u.says("is the payload, byte for byte", 0, "", "check", append(args, "--receipt", u.saves(receipts))...)
	}
}
