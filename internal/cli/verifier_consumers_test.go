//go:build outside

package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestBothVerifiersSayTheSameOfConsumers(t *testing.T) {
	d := servertest.Start(t)
	lacuna := func(args ...string) []byte {
		var stdout, stderr bytes.Buffer
		run(t.Context(), append(args, "--data", d.Dir.Path), strings.NewReader("{}"), &stdout, &stderr)
		return stdout.Bytes()
	}
	erase := func() string {
		fact := gjson.GetBytes(lacuna("append", "--stream", "s", "--type", "t", "--subject", "Ada", "--json"), "seq").String()
		return gjson.GetBytes(lacuna("erase", "--fact", fact, "--reason", "case 7", "--yes", "--json"), "erasure").String()
	}
	lacuna("consumer", "create", "a")
	lacuna("consumer", "create", "b", "--stream", "s")
	lacuna("consumer", "create", "c", "--subject", "Ada")
	first := erase()
	lacuna("consumer", "ack", "a", first)
	lacuna("consumer", "remove", "b", "--reason", "retired")
	second := erase()
	lacuna("keys", "rotate")

	// Each is the erasure, its completion, the answers, and the rotation.
	var entries [2][]chain.Inclusion
	var proof *chain.Proof
	for i, erasure := range []string{first, second} {
		var err error
		proof, err = chain.ParseProof(lacuna("certificate", erasure))
		if err != nil {
			t.Fatal(err)
		}
		entries[i] = proof.Entries
	}
	cases := map[string]struct {
		entries []chain.Inclusion
		want    string
	}{
		"as it came":                         {entries[0], `["c"]["a"]["b"]`},
		"without the answers":                {entries[0][:2], `["a","b","c"][][]`},
		"with an answer twice":               {slices.Concat(entries[0][:3], entries[0][2:3]), ""},
		"with another erasure's answer":      {slices.Concat(entries[1][:2], entries[0][2:3]), ""},
		"with an unlisted consumer's answer": {slices.Concat(entries[1][:2], entries[0][3:4]), ""},
		"with answers and no completion":     {slices.Concat(entries[0][:1], entries[0][2:4]), ""},
	}
	key := gjson.GetBytes(lacuna("status", "--json"), "key").String()
	for name, c := range cases {
		proof.Entries = c.entries
		file, _ := json.Marshal(proof)
		path := filepath.Join(t.TempDir(), "certificate")
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		other, _ := exec.CommandContext(t.Context(), "node", "../../verifier/verify.mjs", "proof", path, key).Output()
		for _, report := range [][]byte{lacuna("check", path, "--key", key, "--json"), other} {
			var got string
			for _, list := range []string{"unconfirmed", "confirmed", "removed_unconfirmed"} {
				got += gjson.GetBytes(report, "@dig:"+list+"|0|@ugly").Raw
			}
			if got != c.want {
				t.Errorf("%s: got %s, want %s: %s", name, got, c.want, report)
			}
		}
	}
}
