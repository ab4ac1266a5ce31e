package cli

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// format2Archive stands for what users of release 0.2 have stored. TestGenerateFormat2 made it.
const format2Archive = "testdata/format2/format2.zip"

func unzip(path, dir string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	return os.CopyFS(dir, archive)
}

// startClusterIn serves the folders cluster/a, b and c under dir, and returns once all three vote.
func startClusterIn(t *testing.T, dir string) *servertest.Cluster {
	names := []string{"a", "b", "c"}
	c := servertest.NewCluster(t, names)
	for _, name := range names {
		c.Start(name, func(o *server.Options) { o.Data = filepath.Join(dir, "cluster", name) })
	}
	c.AwaitLevel()
	return c
}

func TestWhatFormat2StoredStillOpens(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{Dir: "testdata/format2", Cmds: scriptCommands, Setup: func(env *testscript.Env) error {
		if err := unzip(format2Archive, env.WorkDir); err != nil {
			return err
		}
		return setUpScript(env)
	}})
}

func TestAClusterOfFormat2GoesOn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := unzip(format2Archive, dir); err != nil {
		t.Fatal(err)
	}
	c := startClusterIn(t, dir)
	on := " --data " + c.Members["c"].Dir.Path

	// This member was stopped before the last fact. As the leader it answers from its own files.
	expectLine(t, "cluster transfer c"+on, 0)
	expectLine(t, "log --payloads"+on, 0, `loan@1 .*erased`, `loan@2 .*about Bob`, `loan@3 +missed +about Cy`)
	expectLine(t, "append --stream loan --type noted --expect 3 --subject Bob"+on, 0)
	expectLine(t, "erase --subject Bob --reason case-2 --yes --json"+on, 0, `"erased":2\b`, `"complete":true`)
	expectLine(t, "verify --deep --trust "+filepath.Join(dir, "cluster.trust")+on, 0, `4 facts, 3 erased`)
}
