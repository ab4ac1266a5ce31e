package cli

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// filesIn returns the content of every file below a folder, by its path.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestADrillWithTheRealConfigurationLeavesTheRealStoresAlone(t *testing.T) {
	t.Parallel()
	stores := t.TempDir()
	const settings = "tenants: {default: {snapshots: {store: %[1]s/backup}, deletion_ledger: {path: %[1]s/deletions, retention: 30d}}}"
	file := typist{t: t}.saves(fmt.Sprintf(settings, stores))
	real, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	original := typist{t, servertest.Start(t, func(o *server.Options) { o.Config.Tenants = real.Tenants })}
	original.runs(0, "content", "append --stream s --type t --subject Ada")
	original.runs(0, "", "snapshot create")
	original.daemon.Stop()
	before := filesIn(t, stores)

	drill := typist{t, servertest.Start(t, func(o *server.Options) {
		o.Config.Tenants = real.Tenants
		args := []string{"restore", "--drill", "--from", stores + "/backup", "--config", file, "--data", o.Data}
		if status := run(t.Context(), args, nil, t.Output(), t.Output()); status != 0 {
			t.Fatalf("restore exits %d", status)
		}
	})}
	drill.says("content", 0, "", "log --payloads")
	drill.says("It is complete", 0, "", "erase --subject Ada --reason drill --yes")
	drill.says("this folder is a copy", cmdline.ExitFailure, "", "snapshot create")
	drill.runs(0, "", "verify --deep")
	drill.daemon.Stop()
	if !maps.Equal(before, filesIn(t, stores)) {
		t.Error("the drill changed the real stores")
	}
}
