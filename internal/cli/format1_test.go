package cli

import (
	"archive/zip"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// The archive stands for what users of the first release have stored. If this
// test fails, the code is what must change.
func TestWhatFormat1StoredStillOpens(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/format1",
		Cmds: scriptCommands,
		Setup: func(env *testscript.Env) error {
			archive, err := zip.OpenReader("testdata/format1/format1.zip")
			if err != nil {
				return err
			}
			defer archive.Close()
			if err := os.CopyFS(env.WorkDir, archive); err != nil {
				return err
			}
			return setUpScript(env)
		},
	})
}
