package cli

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"os"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// actorkey FILE writes a new key, as `openssl genpkey -algorithm ed25519` does.
	scriptCommands["actorkey"] = func(ts *testscript.TestScript, _ bool, args []string) {
		_, key, err := ed25519.GenerateKey(nil)
		ts.Check(err)
		encoded, err := x509.MarshalPKCS8PrivateKey(key)
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), 0o600))
	}
	// tamper FILE OLD NEW replaces every OLD in a file, which must have one.
	scriptCommands["tamper"] = func(ts *testscript.TestScript, _ bool, args []string) {
		content := []byte(ts.ReadFile(args[0]))
		if !bytes.Contains(content, []byte(args[1])) {
			ts.Fatalf("%s has no %s", args[0], args[1])
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.ReplaceAll(content, []byte(args[1]), []byte(args[2])), 0o600))
	}
}
