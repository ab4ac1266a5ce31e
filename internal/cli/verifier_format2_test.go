//go:build outside

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"
)

func TestTheNodeVerifierChecksTheEvidenceOfFormat2(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := unzip(format2Archive, dir); err != nil {
		t.Fatal(err)
	}
	keyIn := func(name string) string {
		trust, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return gjson.GetBytes(trust, "key").String()
	}
	for name, kind := range map[string]string{
		"chain.export": "export", "before.proof": "proof", "after.proof": "proof", "disclosed.proof": "proof", "certificate.json": "proof",
	} {
		check := func(key string) ([]byte, error) {
			return exec.CommandContext(t.Context(), "node", "../../verifier/verify.mjs", kind, filepath.Join(dir, name), key).CombinedOutput()
		}
		output, err := check(keyIn("ledger.trust"))
		if err != nil || !gjson.GetBytes(output, "ok").Bool() {
			t.Errorf("%s: %v: %s", name, err, output)
		}
		output, err = check(keyIn("cluster.trust"))
		if err == nil {
			t.Errorf("%s passes under another ledger's key: %s", name, output)
		}
	}
}
