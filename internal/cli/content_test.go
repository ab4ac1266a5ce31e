package cli

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestContentComesBackByteForByte(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	lacuna := func(stdin []byte, args ...string) []byte {
		t.Helper()
		var stdout, stderr bytes.Buffer
		if status := run(t.Context(), append(args, "--data", d.Dir.Path), bytes.NewReader(stdin), &stdout, &stderr); status != 0 {
			t.Fatalf("%v exits %d: %s", args, status, &stderr)
		}
		return stdout.Bytes()
	}
	noise := make([]byte, 3*lacunav1.MaxInline)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for i, content := range [][]byte{
		{}, []byte("{ \"b\" :1.50,\r\n\t\"a\":1E2, \"a\": \"\\u00e9\"} "), []byte("\ufeff\x00\x1b\u009b\u2028"), []byte("caf\xe9"),
		noise[:lacunav1.MaxInline], noise[:lacunav1.MaxInline+1], noise, bytes.Repeat([]byte("text "), lacunav1.MaxInline/4),
	} {
		stream := fmt.Sprint("s-", i)
		var fact struct {
			Seq           json.Number
			Claim         string
			Payload       *string
			PayloadBase64 []byte `json:"payload_base64"`
		}
		lacuna(content, "append", "--stream", stream, "--type", "t")
		if err := json.Unmarshal(lacuna(nil, "log", "--stream", stream, "--payloads", "--json"), &fact); err != nil {
			t.Fatal(err)
		}
		logged := fact.PayloadBase64
		if fact.Payload != nil {
			logged = []byte(*fact.Payload)
		}
		for route, got := range map[string][]byte{"log": logged, "cat": lacuna(nil, "cat", fact.Seq.String()), "blob get": lacuna(nil, "blob", "get", fact.Claim)} {
			if logged == nil || !slices.Equal(got, content) {
				t.Errorf("content %d: %s gives %d bytes for %d", i, route, len(got), len(content))
			}
		}
	}
}

// signing-key FILE writes a new key, as `openssl genpkey -algorithm ed25519` does.
func init() {
	scriptCommands["signing-key"] = func(ts *testscript.TestScript, _ bool, args []string) {
		_, key, err := ed25519.GenerateKey(nil)
		ts.Check(err)
		encoded, err := x509.MarshalPKCS8PrivateKey(key)
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), 0o600))
	}
}
