package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestEveryLineWithASeqHasItsOrigin(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	origin := gjson.Get(u.runs(0, "", "status --json"), "origin").String()
	out := filepath.Join(t.TempDir(), "export")
	outputs := map[string]string{}
	for _, command := range []string{
		"append --stream s --type t --subject Ada", "log", "show 1", "find needle",
		"export --out " + out, "export --stream s --out " + out, "export --subject Ada --out " + out,
	} {
		outputs[command] = u.runs(0, "a needle", command, "--json")
		if strings.HasPrefix(command, "export --s") {
			file, err := os.ReadFile(out)
			if err != nil {
				t.Fatal(err)
			}
			outputs["the file of "+command] = string(file)
		}
	}
	for name, line := range outputs {
		if origin == "" || gjson.Get(line, "origin").String() != origin {
			t.Errorf("%s lacks the origin %q: %s", name, origin, line)
		}
	}
}
