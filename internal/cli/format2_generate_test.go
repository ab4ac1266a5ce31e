package cli

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

var generateFormat2 = flag.Bool("generate-format2", false, "replace "+format2Archive)

func TestGenerateFormat2(t *testing.T) {
	if !*generateFormat2 {
		t.Skip("needs -generate-format2")
	}
	// The chain records where its snapshot store was, so the folder has a plain name.
	const dir = "/tmp/lacuna-format2"
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)

	t.Run("an earlier day", func(t *testing.T) { generateDigestedDay(t, filepath.Join(dir, "first")) })
	t.Run("the ledger", func(t *testing.T) {
		testscript.Run(t, testscript.Params{Dir: "testdata/format2/generate", Cmds: scriptCommands, Setup: func(env *testscript.Env) error {
			env.Setenv("OUT", dir)
			return setUpScript(env)
		}})
	})
	t.Run("the cluster", func(t *testing.T) { generateCluster(t, dir) })
	if t.Failed() {
		return
	}

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	if err := errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close()); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(format2Archive, packed.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
}

// generateDigestedDay begins a ledger three days ago, since a day's reads get their digest only once it is over.
func generateDigestedDay(t *testing.T, data string) {
	const century = config.Duration(36500 * 24 * time.Hour)
	d := servertest.Start(t, func(o *server.Options) {
		o.Data = data
		o.Now = func() time.Time { return time.Now().Add(-72 * time.Hour) }
		o.Config.Tenants = map[string]config.Tenant{"default": {AccessLog: config.AccessLog{Retention: century}}}
	})
	on := " --data " + data
	expectLine(t, "append --stream early --type noted --subject Eve"+on, 0)
	expectLine(t, "cat 1"+on, 0)

	d.Options.Now = time.Now
	d.Restart()
	servertest.Await(t, func() error {
		_, entries := runLine(t, "log --all --json"+on)
		if !strings.Contains(entries, `"kind":"access_digest"`) {
			return errors.New("the day has no digest")
		}
		return nil
	})
}

// generateCluster leaves three stopped members, of which c lacks the last fact.
func generateCluster(t *testing.T, dir string) {
	c := startClusterIn(t, dir)
	on := " --data " + c.Members["a"].Dir.Path
	expectLine(t, "append --stream loan --type noted --subject Ada"+on, 0)
	expectLine(t, "append --stream loan --type noted --subject Bob"+on, 0)
	expectLine(t, "erase --subject Ada --reason case-1 --yes --json"+on, 0, `"complete":true`)
	c.AwaitLevel()
	c.Members["c"].Stop()
	expectLine(t, "append --stream loan --type missed --subject Cy"+on, 0)
	expectLine(t, "verify --trust "+filepath.Join(dir, "cluster.trust")+on, 0)

	for _, member := range c.Members {
		member.Stop()
		// The reserve is 16 MiB of filler, which the next start writes again.
		if err := os.Remove(filepath.Join(member.Dir.Path, "reserve")); err != nil {
			t.Fatal(err)
		}
	}
}
