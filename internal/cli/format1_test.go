package cli

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

// The archives stand for what users of the first release have stored. If this
// test fails, the code is what must change.
func TestWhatFormat1StoredStillOpens(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/format1",
		Cmds: scriptCommands,
		Setup: func(env *testscript.Env) error {
			if err := unzip("testdata/format1/format1.zip", env.WorkDir); err != nil {
				return err
			}
			if _, err := ledgertest.UnpackKilled(durable.Disk{}, filepath.Join(env.WorkDir, "killed")); err != nil {
				return err
			}
			return setUpScript(env)
		},
	})
}
