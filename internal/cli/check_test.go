package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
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

func TestAFileThatCheckCannotUnderstandIsNoFinding(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	u.runs(0, "content", "append --stream s --type t")
	proof := u.runs(0, "", "prove 1")
	key := u.key()
	for _, text := range []string{"plain text", "\xff\x00", "[1]", `{"seq": "many"}`, proof[:len(proof)/2]} {
		file := u.saves(text)
		u.says(file, cmdline.ExitFailure, "", "check", file, "--key", key)
		u.says(file, cmdline.ExitFailure, "", "check", u.saves(proof), "--key", key, "--receipt", file)
	}
	u.runs(cmdline.ExitFailure, "", "check - --key", key)
	u.says("NOT PROVED", cmdline.ExitFindings, strings.Replace(proof, "index 1", "index 0", 1), "check - --key", key)
}
