package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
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

func TestDamageIsNotReportedAsErasure(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	d.Damaged = true
	lacuna := func(args ...string) (int, string) {
		var output bytes.Buffer
		status := run(t.Context(), append(args, "--data", d.Dir.Path), strings.NewReader("the content"), &output, &output)
		return status, output.String()
	}
	lacuna("append", "--stream", "s", "--type", "t")
	typist{t, d}.stopAndForgetPorts()
	packs, _ := filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "blobs", "*.pack"))
	for _, pack := range packs {
		if err := os.Remove(pack); err != nil {
			t.Fatal(err)
		}
	}
	d.Restart()
	for command, want := range map[string]int{"cat 1": cmdline.ExitFailure, "log --payloads": cmdline.ExitFailure, "show 1": 0} {
		status, output := lacuna(strings.Fields(command)...)
		if output = strings.ToLower(output); status != want || !strings.Contains(output, "damaged") || strings.Contains(output, "erased") {
			t.Errorf("%s exits %d: %s", command, status, output)
		}
	}
}
