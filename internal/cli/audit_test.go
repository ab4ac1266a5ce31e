package cli

import (
	"bytes"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// tamper FILE OLD NEW replaces every OLD in a file, which must have one.
	scriptCommands["tamper"] = func(ts *testscript.TestScript, _ bool, args []string) {
		content := []byte(ts.ReadFile(args[0]))
		if !bytes.Contains(content, []byte(args[1])) {
			ts.Fatalf("%s has no %s", args[0], args[1])
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.ReplaceAll(content, []byte(args[1]), []byte(args[2])), 0o600))
	}
}
