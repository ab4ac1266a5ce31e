//go:build outside

package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestBothVerifiersSayTheSameOfEarlierCopies(t *testing.T) {
	d := servertest.Start(t, func(o *server.Options) { o.Config.Keys.Root = t.TempDir() })
	lacuna := func(args ...string) []byte {
		var stdout, stderr bytes.Buffer
		run(t.Context(), append(args, "--data", d.Dir.Path), strings.NewReader("{}"), &stdout, &stderr)
		return stdout.Bytes()
	}
	erase := func() string {
		fact := gjson.GetBytes(lacuna("append", "--stream", "s", "--type", "t", "--json"), "seq").String()
		return gjson.GetBytes(lacuna("erase", "--fact", fact, "--reason", "case 7", "--yes", "--json"), "erasure").String()
	}
	move := func(root string) {
		d.Options.Config.Keys.Root = root
		d.Restart()
		lacuna("keys", "move")
	}
	erasures := map[string]string{"dead": erase()}
	lacuna("keys", "rotate")
	erasures["root-inside"] = erase()
	move("")
	erasures["partly-dead"] = erase()
	move(t.TempDir())
	erasures["not-rotated"] = erase()

	proofs := map[string]*chain.Proof{}
	for want, erasure := range erasures {
		proof, err := chain.ParseProof(lacuna("certificate", erasure))
		if err != nil {
			t.Fatal(err)
		}
		proofs[want] = proof
	}
	// An earlier rotation must not pass for a later one.
	forged := *proofs["not-rotated"]
	forged.Entries = append(forged.Entries[:2:2], proofs["dead"].Entries[2])
	proofs[""] = &forged

	key := gjson.GetBytes(lacuna("status", "--json"), "key").String()
	for want, proof := range proofs {
		file, _ := json.Marshal(proof)
		path := filepath.Join(t.TempDir(), "certificate")
		if err := os.WriteFile(path, file, 0o600); err != nil {
			t.Fatal(err)
		}
		second, _ := exec.CommandContext(t.Context(), "node", "../../verifier/verify.mjs", "proof", path, key).Output()
		for _, report := range [][]byte{lacuna("check", path, "--key", key, "--json"), second} {
			if got := gjson.GetBytes(report, "@dig:earlier_copies|0").String(); got != want {
				t.Errorf("got %q, want %q: %s", got, want, report)
			}
		}
	}
}
