//go:build outside

package cli

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

var fencedBlock = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$")

// It needs bash, curl, grpcurl, jq, node and npm. The page's sh blocks run as
// one script, which must print its text blocks. A js block names its own file.
func TestTheCallsInTheAPIPageRunAsPrinted(t *testing.T) {
	source, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(filepath.Join(source, "docs", "api.md"))
	if err != nil {
		t.Fatal(err)
	}
	dir, blocks := t.TempDir(), map[string]string{}
	for _, block := range fencedBlock.FindAllStringSubmatch(string(page), -1) {
		language, text := block[1], block[2]
		if blocks[language] += text; language == "js" {
			name, _, _ := strings.Cut(strings.TrimPrefix(text, "// "), "\n")
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	var stderr bytes.Buffer
	script := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", blocks["sh"])
	script.Dir, script.Stderr = dir, &stderr
	script.Env = append(os.Environ(), "LACUNA_DATA="+servertest.Start(t).Dir.Path, "LACUNA_SOURCE="+source)
	if got, err := script.Output(); err != nil || len(got) == 0 || string(got) != blocks["text"] {
		t.Errorf("%v\n%s\nThe calls printed:\n%s\nThe page shows:\n%s", err, &stderr, got, blocks["text"])
	}
}
