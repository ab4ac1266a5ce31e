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

func TestBothVerifiersRefuseWhatIsNotAWholeCertificate(t *testing.T) {
	d := servertest.Start(t)
	lacuna := func(args ...string) ([]byte, int) {
		var stdout, stderr bytes.Buffer
		status := run(t.Context(), append(args, "--data", d.Dir.Path), strings.NewReader("{}"), &stdout, &stderr)
		return stdout.Bytes(), status
	}
	certify := func(fact, erasure string) *chain.Proof {
		lacuna("erase", "--fact", fact, "--reason", "case 7", "--yes")
		file, _ := lacuna("certificate", erasure)
		proof, err := chain.ParseProof(file)
		if err != nil {
			t.Fatal(err)
		}
		return proof
	}
	lacuna("append", "--stream", "s", "--type", "t")
	lacuna("append", "--stream", "s", "--type", "t")
	certify("1", "3")
	second := certify("2", "5")
	first := certify("1", "3") // under the same checkpoint
	status, _ := lacuna("status", "--json")
	key := gjson.GetBytes(status, "key").String()

	for name, change := range map[string]func(*chain.Proof){
		"whole":                func(*chain.Proof) {},
		"no completion":        func(p *chain.Proof) { p.Entries = p.Entries[:1] },
		"no erasure":           func(p *chain.Proof) { p.Entries = p.Entries[1:] },
		"no entry":             func(p *chain.Proof) { p.Entries = nil },
		"another's completion": func(p *chain.Proof) { p.Entries[1] = second.Entries[1] },
		"a part too many":      func(p *chain.Proof) { p.Entries = slices.Insert(p.Entries, 1, second.Entries[0]) },
		"another origin":       func(p *chain.Proof) { p.Origin = "elsewhere" },
	} {
		proof := *first
		proof.Entries = slices.Clone(first.Entries)
		change(&proof)
		file, _ := json.Marshal(proof)
		path := filepath.Join(t.TempDir(), "certificate")
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		_, status := lacuna("check", path, "--key", key)
		output, err := exec.CommandContext(t.Context(), "node", "../../verifier/verify.mjs", "proof", path, key).CombinedOutput()
		if whole := name == "whole"; whole != (status == 0) || whole != (err == nil) {
			t.Errorf("%s: check exits %d, and Node gives %v: %s", name, status, err, output)
		}
	}
}
