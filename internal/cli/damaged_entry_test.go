package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestADamagedEntryIsNeverShownAsAFact(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	d.Damaged = true
	u := typist{t, d}
	u.runs(0, "before", "append --stream s --type t")
	claim := gjson.Get(u.runs(0, "the content", "append --stream s --type t --engine-commit the-commit --json"), "claim").String()
	u.runs(0, numberedRows(1, 40), "import - --stream s --type t") // opening hashes the last entries again
	u.stopAndForgetPorts()
	path := filepath.Join(d.Dir.TenantDir("default"), "chain.db")
	sound, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, bytes.ReplaceAll(sound, []byte("the-commit"), []byte("the-forged")), 0o600); err != nil {
		t.Fatal(err)
	}
	d.Restart()

	const inJSON = `\{"seq":2,"kind":"damaged","erased":false,"damaged":true,"origin":"[^"]+"\}\n`
	const inText = ` +2  \[DAMAGED[^\n]*\n`
	for command, want := range map[string]string{
		"log":                   `s@1.*\n` + inText + ` +3 (?s:.*)s@42`,
		"log --payloads --json": `"payload":"before"\}\n` + inJSON + `\{"seq":3,(?s:.*)"seq":42,`,
		"log --follow":          inText + `(?s:.*)s@42(?s:.*)--from 43 --origin `,
		"log --follow --json":   inJSON + `\{"seq":3,`,
		"show 2":                inText,
		"show 2 --json":         inJSON,
		"cat 2":                 `^lacuna: entry 2 is damaged`,
		"blob get " + claim:     `^lacuna: .*damaged`,
	} {
		if got := u.runs(cmdline.ExitFailure, "", command); !regexp.MustCompile(want).MatchString(got) || bytes.Contains([]byte(got), []byte("forged")) {
			t.Errorf("%s prints %.600s", command, got)
		}
	}
	u.says("before", 0, "", "cat 1")
	u.runs(0, "", "log --from 3")
}
