package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The tour changes its working folder, so it needs a process of its own.
func TestTheTourIsTheSameWhereJSONIsTheDefault(t *testing.T) {
	t.Parallel()
	demo := exec.CommandContext(t.Context(), "lacuna", "demo")
	demo.Env = append(os.Environ(), "LACUNA_JSON=true", "TMPDIR="+t.TempDir())
	output, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "OK: entry 2 is in the ledger") {
		t.Errorf("%v: %s", err, output)
	}
}
