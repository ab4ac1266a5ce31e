//go:build outside

package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// The archive has the source of the first release's Go client, since a clone may lack the history.
// Building it may download that release's dependencies.
func TestAProgramBuiltAgainstTheFirstClientKeepsWorking(t *testing.T) {
	t.Parallel()
	const fixtures = "testdata/format1/client"
	module, bin := t.TempDir(), t.TempDir()
	if err := errors.Join(unzip(fixtures+"/source.zip", module), os.CopyFS(module+"/program", os.DirFS(fixtures))); err != nil {
		t.Fatal(err)
	}
	outputOf(t, exec.CommandContext(t.Context(), "go", "build", "-C", module, "-o", filepath.Join(bin, "old"), "./program"))

	testscript.Run(t, testscript.Params{Dir: fixtures, Cmds: scriptCommands, Setup: func(env *testscript.Env) error {
		env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
		return setUpScript(env)
	}})
}
