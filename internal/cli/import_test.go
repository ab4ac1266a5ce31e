package cli

import (
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func init() {
	// largerow FILE writes one JSON object that is too large to go inside a fact.
	scriptCommands["largerow"] = func(ts *testscript.TestScript, _ bool, args []string) {
		row := `{"text":"` + strings.Repeat("x", lacunav1.MaxInline) + `"}`
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(row), 0o600))
	}
}
