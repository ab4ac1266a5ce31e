package server_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/certificate"
)

func TestOnlyALedgerWithUnprotectedBlobsIsWarnedOfThem(t *testing.T) {
	t.Parallel()
	d := startWithRoot(t, t.TempDir())
	admin := httpAs(t, d, d.AdminToken)
	for _, step := range []struct {
		name, root string
		warns      bool
	}{
		{"a new ledger", d.Options.Config.Keys.Root, false},
		{"a move between outside roots", t.TempDir(), false},
		{"a move into the keys folder", "", true},
		{"a move out of it", t.TempDir(), true},
	} {
		d.Options.Config.Keys.Root = step.root
		d.Restart()
		admin.want(http.StatusOK, "POST", "keys/move", "{}")
		warning := gjson.Get(admin.want(http.StatusOK, "GET", "keys", "").body, "warnings.0").String()
		if (warning != "") != step.warns {
			t.Errorf("after %s, the warning is %q", step.name, warning)
		}
	}
}

// The configuration names no root here, so only the keys know where it is.
func TestNoRotationVouchesForARootThatIsCopiedWithTheKeys(t *testing.T) {
	t.Parallel()
	for _, within := range []string{".", "keys"} {
		root := filepath.Join(t.TempDir(), "roots")
		succeed(t, os.Mkdir(root, 0o700))
		d := startWithRoot(t, root)
		admin := httpAs(t, d, d.AdminToken)
		d.Stop()
		inside := filepath.Join(d.Options.Data, within, ".roots")
		succeed(t, os.Rename(root, inside))
		succeed(t, os.Symlink(inside, root))
		d.Options.Config.Keys.Root = ""
		d.Restart()

		erasure := appendAndErase(t, d)
		refusal := admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}").body
		if copies := earlierCopies(admin, erasure); !strings.Contains(refusal, "overlaps") || copies != certificate.CopiesNotRotated {
			t.Errorf("with the root in %s, a rotation gave %s, and earlier copies are %s", inside, refusal, copies)
		}

		d.Options.Config.Keys.Root = t.TempDir()
		d.Restart()
		admin.want(http.StatusOK, "POST", "keys/move", "{}")
		if copies := earlierCopies(admin, erasure); copies != certificate.CopiesPartlyDead {
			t.Errorf("after a move from %s, earlier copies are %s", inside, copies)
		}
	}
}
