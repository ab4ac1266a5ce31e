package server_test

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestNothingCrossesBetweenTenants(t *testing.T) {
	d := servertest.Start(t)
	d.CreateTenant("other")
	const other = "/api/v1/tenants/other/"
	here, there := httpAs(t, d, d.Token(adminRole)), httpAs(t, d, d.TenantToken("other", adminRole))
	ref := here.want(http.StatusOK, "POST", "blobs?shared=true", "a view").field("ref")
	if there.want(http.StatusOK, "POST", other+"blobs?shared=true", "a view").field("ref") == ref {
		t.Error("equal content has one claim in two tenants")
	}
	here.want(http.StatusOK, "POST", "facts", `{"facts": [{"id": "1", "stream": "s", "type": "t", "subjects": ["ada"], "view_ref": "`+ref+`"}]}`)

	for _, pair := range [][2]httpAnswer{
		{there.do("GET", other+"blobs/"+strings.TrimPrefix(ref, "claim:"), ""), there.do("GET", other+"blobs/"+strings.Repeat("0", 64), "")},
		{there.do("POST", other+"entries/read", `{"filter": {"subject": "ada"}}`), there.do("POST", other+"entries/read", `{"filter": {"subject": "bob"}}`)},
		{there.do("GET", "status", ""), there.do("GET", "/api/v1/tenants/absent/status", "")},
	} {
		if pair[0].code != pair[1].code || pair[0].body != pair[1].body {
			t.Errorf("what the other tenant has gives %q, and what nobody has %q", pair[0].body, pair[1].body)
		}
	}
	// The path decides, whatever the body says, and ids are each tenant's own.
	there.want(http.StatusOK, "POST", other+"facts", `{"tenant": "default", "facts": [{"id": "1", "stream": "z", "type": "t"}]}`)
	if facts := here.do("GET", "status", "").field("facts"); facts != "1" {
		t.Errorf("the default tenant has %s facts", facts)
	}
}

func TestTenantNamesCannotLeaveTheFolder(t *testing.T) {
	d := servertest.Start(t)
	for _, name := range []string{"", "..", "../x", "a/b", "Default", ".hidden", "a\n", strings.Repeat("a", 64)} {
		_, err := d.Admin().CreateTenant(t.Context(), &lacunav1.CreateTenantRequest{Tenant: name})
		wantRefusal(t, err, codes.InvalidArgument, lacunav1.ReasonInvalid)
	}
	_, err := d.Admin().CreateTenant(t.Context(), &lacunav1.CreateTenantRequest{Tenant: "default"})
	wantRefusal(t, err, codes.AlreadyExists, lacunav1.ReasonExists)
}

func TestADamagedTenantStopsOnlyItself(t *testing.T) {
	d := servertest.Start(t)
	d.CreateTenant("broken")
	d.Stop()
	keys := d.Dir.KeysDir("broken")
	succeed(t, os.Rename(keys, keys+".away"))
	d.Restart()

	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	_, err := d.Ledger().Get(t.Context(), &lacunav1.GetRequest{Tenant: "broken"})
	wantRefusal(t, err, codes.FailedPrecondition, lacunav1.ReasonTenantClosed)
	if listed := sure(d.Admin().ListTenants(t.Context(), new(lacunav1.ListTenantsRequest))).GetTenants(); listed[0].GetProblem() == "" || listed[1].GetProblem() != "" {
		t.Errorf("listed %v", listed)
	}
	anyone := httpAs(t, d, "")
	anyone.want(http.StatusOK, "GET", "/healthz", "")
	anyone.want(http.StatusServiceUnavailable, "GET", "/readyz", "")
	wantText(t, anyone.do("GET", "/metrics", "").body, `lacuna_tenant_open{tenant="broken"} 0`, `lacuna_tenant_writable{tenant="default"} 1`)

	succeed(t, os.Rename(keys+".away", keys))
	d.Restart()
	anyone.want(http.StatusOK, "GET", "/readyz", "")
}

func TestASecondDaemonIsRefusedAndDisturbsNothing(t *testing.T) {
	d := servertest.Start(t)
	_, err := server.Start(d.Options)
	if !errors.Is(err, durable.ErrLocked) || !strings.Contains(err.Error(), d.Addr) {
		t.Errorf("got %v", err)
	}
	if daemon := sure(d.Dir.Daemon()); daemon.Addr != d.Addr {
		t.Errorf("the folder names %v", daemon)
	}
	elsewhere := d.Options
	elsewhere.Data = t.TempDir()
	if _, err := server.Start(elsewhere); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("got %v", err)
	}
	d.Stop()
	if _, err := d.Dir.Daemon(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after the stop: %v", err)
	}
}

func TestReadinessFollowsTheDisk(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	d := servertest.Start(t, func(o *server.Options) {
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if failing.Load() && op.Action == durable.Sync {
				return syscall.EIO
			}
			return do()
		}
	})
	client, anyone := d.Ledger(), httpAs(t, d, "")
	sure(client.Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	reader := lacunav1.NewLedgerServiceClient(d.Conn(d.Token(lacunav1.Role_ROLE_READER)))
	anyone.want(http.StatusOK, "GET", "/readyz", "")

	failing.Store(true)
	_, err := client.Append(t.Context(), batchOf(ledgertest.Fact("s", "y")))
	wantRefusal(t, err, codes.Unavailable, lacunav1.ReasonUnwritable)
	anyone.want(http.StatusServiceUnavailable, "GET", "/readyz", "")
	if status := sure(d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))); status.GetWritable() || status.GetUnwritableReason() == "" {
		t.Errorf("the status is %v", status)
	}
	get := &lacunav1.GetRequest{Seq: 1, Payload: true}
	sure(reader.Get(t.Context(), get))
	_, err = client.Get(t.Context(), get) // an admin's read must be in the access log first
	wantRefusal(t, err, codes.Unavailable, lacunav1.ReasonUnwritable)

	// A daemon that is not ready gets no appends, so it must recover without one.
	failing.Store(false)
	waitUntil(t, "the daemon is ready again", func() bool { return anyone.do("GET", "/readyz", "").code == http.StatusOK })
}

func TestBackgroundVerificationReportsDamage(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, func(o *server.Options) { o.Config.Verification.Every = config.Duration(20 * time.Millisecond) })
	d.Damaged = true
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	admin := d.Admin()
	last := func() *lacunav1.Verification {
		status, _ := admin.GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
		return status.GetVerification()
	}
	waitUntil(t, "a pass has covered the fact", func() bool { return last().GetSize() == 2 })
	if last().GetFindingCount() != 0 {
		t.Errorf("found %v", last())
	}

	d.Stop()
	succeed(t, filepath.WalkDir(filepath.Join(d.Dir.TenantDir("default"), "blobs"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.Contains(entry.Name(), "pack") || entry.IsDir() {
			return err
		}
		pack := sure(os.ReadFile(path))
		if end := len(bytes.TrimRight(pack, "\x00")); end > 0 {
			pack[end-1] ^= 1
		}
		return os.WriteFile(path, pack, 0o600)
	}))
	d.Restart()
	waitUntil(t, "the damage is found", func() bool { return last().GetFindingCount() > 1 })
	if finding := last().GetFindings()[0]; finding.GetSeq() != 1 || finding.GetDamage() != "damaged-blob" {
		t.Errorf("found %v", finding)
	}
	// One is the payload, and one the name of its stream.
	wantText(t, httpAs(t, d, "").do("GET", "/metrics", "").body, `lacuna_verification_findings{tenant="default"} 2`)
	wantText(t, httpAs(t, d, d.AdminToken).want(http.StatusInternalServerError, "GET", "entries/1/payload", "").body, lacunav1.ReasonDamaged)
}

func TestWhoSeesMetricsAndProfiles(t *testing.T) {
	d := servertest.Start(t)
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	anyone, admin, first := httpAs(t, d, ""), httpAs(t, d, d.Token(adminRole)), httpAs(t, d, d.AdminToken)
	wantText(t, anyone.want(http.StatusOK, "GET", "/metrics", "").body,
		`lacuna_facts_total{tenant="default"} 1`, `lacuna_calls_total{code="OK",method="LedgerService/Append"} 1`)
	anyone.want(http.StatusUnauthorized, "GET", "/metrics", "", "Host", "rebound.example:7412")

	d.Options.Config.TLS.EndedByProxy = true
	d.Restart()
	for _, path := range []string{"/metrics", "/debug/pprof/goroutine?debug=2"} {
		anyone.want(http.StatusUnauthorized, "GET", path, "")
		admin.want(http.StatusForbidden, "GET", path, "")
		if strings.Contains(first.want(http.StatusOK, "GET", path, "").body, "[running]") {
			t.Error("stacks are served with their arguments")
		}
	}
	d.Options.Config.Metrics.Public = true
	d.Restart()
	anyone.want(http.StatusOK, "GET", "/metrics", "")
}
