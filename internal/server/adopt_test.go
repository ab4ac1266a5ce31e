package server_test

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// serveACopy stops a daemon, and starts it on a copy of its folder with a witness. It returns the count of that one's requests.
func serveACopy(t *testing.T, d *servertest.Daemon) *atomic.Int64 {
	d.Stop()
	copied := d.Options.Data + "-copy"
	succeed(t, os.CopyFS(copied, os.DirFS(d.Options.Data)))
	d.Options.Data = copied

	asked := new(atomic.Int64)
	witness := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(witness.Close)
	_, key, err := note.GenerateKey(rand.Reader, "witness.example")
	succeed(t, err)
	tenant := d.Options.Config.Tenants["default"]
	tenant.Witnesses = []config.Witness{{URL: witness.URL, Key: key}}
	d.Options.Config.Tenants = map[string]config.Tenant{"default": tenant}
	d.Restart()
	return asked
}

func TestACopyLeavesTheTierTheLogAndTheWitnessesAlone(t *testing.T) {
	t.Parallel()
	d, s3 := startOnS3(t)
	d.Stop() // the original may still be publishing
	// Requests are counted, since a write that the original gave up at a stop may still change the bucket.
	var written atomic.Pointer[string]
	s3.Decide(func(r *http.Request) buckettest.Fault {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			written.Store(new(r.Method + " " + r.URL.Path))
		}
		return buckettest.None
	})
	asked := serveACopy(t, d)
	admin := httpAs(t, d, d.AdminToken)
	work := func() {
		t.Helper()
		sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "y"))))
		d.Restart() // which closes the pack
		admin.want(http.StatusOK, "GET", "entries/1/proof", "")
		time.Sleep(30 * time.Duration(quickly)) // many rounds of each job
		if request := written.Load(); request != nil {
			t.Fatal("the bucket was sent", *request)
		}
		if asked.Load() > 0 {
			t.Fatalf("the witness was asked %d times", asked.Load())
		}
	}
	work()
	admin.want(http.StatusOK, "GET", "entries/1/payload", "")
	awaitTroubles(admin, "may_be_copy")
	httpAs(t, d, d.Token(adminRole)).want(http.StatusForbidden, "POST", "/api/v1/adoption", `{"copy": true}`)
	admin.want(http.StatusBadRequest, "POST", "/api/v1/adoption", `{}`)
	admin.want(http.StatusOK, "POST", "/api/v1/adoption", `{"copy": true}`)
	awaitTroubles(admin)

	// The original would now drop the object of the pack, which is all dead.
	admin.want(http.StatusOK, "POST", "erasures", `{"erasure": {"facts": [1], "reason": "asked"}}`)
	work()
}

func TestAMovedFolderResumesWithoutARestart(t *testing.T) {
	t.Parallel()
	d, s3 := startOnS3(t)
	tenant := d.Options.Config.Tenants["default"]
	tenant.Publish.Every = config.Duration(time.Hour)
	d.Options.Config.Tenants = map[string]config.Tenant{"default": tenant}
	asked := serveACopy(t, d)
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "y"))))
	httpAs(t, d, d.AdminToken).want(http.StatusOK, "POST", "/api/v1/adoption", `{"moved": true}`)
	waitUntil(t, "the log is published and the witness is asked", func() bool {
		return asked.Load() > 0 && strings.Contains(string(s3.Objects("bulk")["log/checkpoint"]), "\n3\n")
	})
}

func TestANewLedgerIsRefusedOverATierOrALog(t *testing.T) {
	t.Parallel()
	d, s3 := startOnS3(t)
	d.Stop()
	used := d.Options.Config.Tenants["default"]
	start := func(tenant config.Tenant) string {
		o := d.Options
		o.Data = filepath.Join(t.TempDir(), "data")
		o.Config.Listen = "127.0.0.1:0"
		o.Config.HTTP = "127.0.0.1:0"
		o.Config.Tenants = map[string]config.Tenant{"default": tenant}
		s, err := server.Start(o)
		if err != nil {
			return err.Error()
		}
		succeed(t, s.Close())
		return "it started"
	}
	wantText(t, start(config.Tenant{Tiering: used.Tiering}), "the tier", "holds another ledger", "--new")
	wantText(t, start(config.Tenant{Publish: used.Publish}), "the published log", "holds another ledger")
	unused := config.Tenant{Tiering: config.Tiering{Store: used.Tiering.Store + "2"}}
	wantText(t, start(unused), "it started")
	s3.Decide(func(*http.Request) buckettest.Fault { return buckettest.Refuse })
	wantText(t, start(unused), "cannot be read")
}
