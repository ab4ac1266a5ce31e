package server_test

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// startWithRoot starts a daemon whose root key is where the setting says, and that has a snapshot store.
func startWithRoot(t *testing.T, root string, changes ...func(*server.Options)) *servertest.Daemon {
	store := filepath.Join(t.TempDir(), "store")
	return servertest.Start(t, append(changes, func(o *server.Options) {
		o.Config.Keys.Root = root
		o.Config.Tenants = map[string]config.Tenant{"default": {Snapshots: config.Snapshots{Store: store}}}
	})...)
}

func rotateQuickly(o *server.Options) { o.Config.Keys.RotateAfter = config.Duration(time.Second) }

// appendAndErase returns the seq of the erasure.
func appendAndErase(t *testing.T, d *servertest.Daemon) uint64 {
	t.Helper()
	seq := sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "y")))).GetReceipts()[0].GetSeq()
	return eraseFact(httpAs(t, d, d.AdminToken), seq)
}

func eraseFact(c httpCaller, seq uint64) uint64 {
	c.t.Helper()
	request := fmt.Sprintf(`{"erasure": {"facts": [%d], "reason": "asked"}}`, seq)
	return gjson.Get(c.want(http.StatusOK, "POST", "erasures", request).body, "erasure.seq").Uint()
}

func earlierCopies(c httpCaller, erasure uint64) certificate.Copies {
	c.t.Helper()
	file := c.want(http.StatusOK, "GET", fmt.Sprintf("erasures/%d/certificate/raw", erasure), "").body
	proved := sure(sure(chain.ParseProof([]byte(file))).Check([]string{statusJSON(c).Get("key").String()}))
	return sure(certificate.Read(proved.Entries)).Copies
}

func awaitCopies(c httpCaller, erasure uint64, want certificate.Copies) {
	c.t.Helper()
	waitUntil(c.t, "earlier copies are "+string(want), func() bool { return earlierCopies(c, erasure) == want })
}

func TestARotationFollowsErasuresByItself(t *testing.T) {
	t.Parallel()
	d := startWithRoot(t, t.TempDir(), rotateQuickly)
	admin := httpAs(t, d, d.AdminToken)
	for range 2 {
		awaitCopies(admin, appendAndErase(t, d), certificate.CopiesDead)
	}
	size := statusJSON(admin).Get("size").Uint()
	d.Restart()
	time.Sleep(time.Second)
	if now := statusJSON(admin).Get("size").Uint(); now != size {
		t.Errorf("with nothing erased, the chain grew from %d to %d", size, now)
	}
}

func TestAnErasureStaysDueAcrossARestartAndAClockThatWasAhead(t *testing.T) {
	t.Parallel()
	var skew atomic.Int64
	skew.Store(int64(400 * 24 * time.Hour))
	d := startWithRoot(t, t.TempDir(), func(o *server.Options) {
		o.Now = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
	})
	admin := httpAs(t, d, d.AdminToken)
	erasure := appendAndErase(t, d)
	if copies := earlierCopies(admin, erasure); copies != certificate.CopiesNotRotated {
		t.Errorf("before a rotation, earlier copies are %s", copies)
	}
	d.Stop()
	skew.Store(0)
	rotateQuickly(&d.Options)
	d.Restart()
	awaitCopies(admin, erasure, certificate.CopiesDead)
}

func TestWithTheRootAwayADaemonWorksAndShowsThatARotationIsOverdue(t *testing.T) {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "roots")
	succeed(t, os.Mkdir(root, 0o700))
	d := startWithRoot(t, root, rotateQuickly)
	admin := httpAs(t, d, d.AdminToken)
	succeed(t, os.Rename(root, root+".away"))
	erasure := appendAndErase(t, d)
	waitUntil(t, "the rotation is overdue, and the status says why", func() bool {
		keys := gjson.Parse(admin.want(http.StatusOK, "GET", "keys", "").body)
		return keys.Get("overdue").Bool() && strings.Contains(keys.Get("troubles.0").String(), "there is no folder")
	})
	metrics := admin.want(http.StatusOK, "GET", "/metrics", "").body
	for _, want := range []string{`lacuna_trouble{kind="rotation_overdue",tenant="default"} 1`, `lacuna_erasures_awaiting_rotation{tenant="default"} 1`} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if refusal := admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}").body; !strings.Contains(refusal, "KEYS") {
		t.Errorf("a rotation gave %s", refusal)
	}
	succeed(t, os.Rename(root+".away", root))
	awaitCopies(admin, erasure, certificate.CopiesDead)
	awaitTroubles(admin)
}

func TestACopyRotatesNoOutsideRootUntilItHasItsOwn(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	d := startWithRoot(t, root)
	d.Stop()
	original := d.Options
	rootFiles := sure(filepath.Glob(root + "/*"))
	d.Options.Data += "-copy"
	succeed(t, os.CopyFS(d.Options.Data, os.DirFS(original.Data)))
	rotateQuickly(&d.Options)
	d.Restart()
	admin := httpAs(t, d, d.AdminToken)
	appendAndErase(t, d)
	awaitTroubles(admin, "may_be_copy", "rotation_overdue")
	admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}")
	if now := sure(filepath.Glob(root + "/*")); !slices.Equal(now, rootFiles) {
		t.Fatalf("the roots have changed from %q to %q", rootFiles, now)
	}

	admin.want(http.StatusOK, "POST", "/api/v1/adoption", `{"copy": true}`)
	admin.want(http.StatusOK, "POST", "keys/rotate", "{}")
	d.Stop()
	d.Options, original = original, d.Options
	d.Restart()
	admin.want(http.StatusOK, "POST", "keys/rotate", "{}")
	awaitTroubles(admin)
	d.Stop()
	d.Options = original
	d.Restart()
}

func TestADaemonFollowsARotationThatIsNotItsOwnBeforeItStops(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	d := startWithRoot(t, root)
	admin := httpAs(t, d, d.AdminToken)
	erasure := appendAndErase(t, d)
	id := rootkey.ID(sure(hex.DecodeString(admin.want(http.StatusOK, "GET", "keys", "").field("root")[:32])))
	other := rootkey.Folder{Path: root}.Root(id)
	succeed(t, other.Begin(t.Context(), 1))
	succeed(t, other.DestroyBefore(t.Context(), 2))
	d.Restart()
	awaitTroubles(admin, "root_shared")
	admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}")

	if moved := admin.want(http.StatusOK, "POST", "keys/move", "{}"); moved.field("root_left") == "" {
		t.Errorf("the move does not say that it left the other's root: %s", moved.body)
	}
	awaitTroubles(admin)
	if copies := earlierCopies(admin, erasure); copies != certificate.CopiesPartlyDead || sure(other.Versions(t.Context())).Newest != 2 {
		t.Errorf("earlier copies are %s, or the other's root was changed", copies)
	}
}

func TestOnlyAnAdminSeesOrChangesTheKeys(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	officer := httpAs(t, d, d.Token(lacunav1.Role_ROLE_COMPLIANCE))
	officer.want(http.StatusForbidden, "GET", "keys", "")
	officer.want(http.StatusForbidden, "POST", "keys/rotate", "{}")
	officer.want(http.StatusForbidden, "POST", "keys/move", "{}")
}
