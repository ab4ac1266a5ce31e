package server_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func valueOf(t *testing.T, d *servertest.Daemon, series string) float64 {
	return sure(strconv.ParseFloat(gaugeOf(t, d, regexp.QuoteMeta(series)), 64))
}

func TestTheScrapersTokenOpensTheMetricsAlone(t *testing.T) {
	t.Parallel()
	const first, second = "0123456789abcdef", "fedcba9876543210"
	file := filepath.Join(t.TempDir(), "token")
	succeed(t, os.WriteFile(file, []byte("\uFEFF"+first+"\r\n"), 0o600))
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.TLS.EndedByProxy = true
		o.Config.Metrics.TokenFile = file
	})
	httpAs(t, d, first).want(http.StatusOK, "GET", "/metrics", "")
	httpAs(t, d, first).want(http.StatusUnauthorized, "GET", "status", "")
	httpAs(t, d, first).want(http.StatusUnauthorized, "GET", "/debug/pprof/heap", "")
	httpAs(t, d, second).want(http.StatusUnauthorized, "GET", "/metrics", "")

	succeed(t, os.WriteFile(file, []byte(second), 0o600))
	httpAs(t, d, first).want(http.StatusUnauthorized, "GET", "/metrics", "")
	httpAs(t, d, second).want(http.StatusOK, "GET", "/metrics", "")

	succeed(t, os.WriteFile(file, nil, 0o600))
	httpAs(t, d, "").want(http.StatusUnauthorized, "GET", "/metrics", "", "Authorization", "Bearer ")
	httpAs(t, d, d.AdminToken).want(http.StatusOK, "GET", "/metrics", "")
	d.Stop()
	if _, err := server.Start(d.Options); err == nil {
		t.Fatal("the daemon starts with an empty token")
	}
}

func TestATokensExpiryIsAMetricUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	expires := time.Now().Add(time.Hour)
	d.Token(lacunav1.Role_ROLE_READER)
	sure(d.Admin().CreateToken(t.Context(), &lacunav1.CreateTokenRequest{
		Name: "billing", Roles: []lacunav1.Role{lacunav1.Role_ROLE_READER}, ExpiresAt: timestamppb.New(expires),
	}))
	if got := valueOf(t, d, `token_expiry_timestamp_seconds{tenant="default",token="billing"}`); got != float64(expires.Unix()) {
		t.Errorf("it expires at %f, want %d", got, expires.Unix())
	}
	sure(d.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: "billing"}))
	if left := regexp.MustCompile(`lacuna_token_.*`).FindString(httpAs(t, d, "").do("GET", "/metrics", "").body); left != "" {
		t.Errorf("the metrics have %s", left)
	}
}

func TestSnapshotLagCountsFromTheFirstEntryThatIsMissing(t *testing.T) {
	t.Parallel()
	var hours atomic.Int64
	d := servertest.Start(t, func(o *server.Options) {
		o.Now = func() time.Time { return time.Now().Add(time.Duration(hours.Load()) * time.Hour) }
		o.Config.Tenants = map[string]config.Tenant{"default": {Snapshots: config.Snapshots{Store: t.TempDir()}}}
	})
	after := func(passed, want int64) {
		t.Helper()
		hours.Add(passed)
		if got := valueOf(t, d, `snapshot_lag_seconds{tenant="default"}`); int64(got/3600) != want {
			t.Errorf("the lag is %f s, want %d hours", got, want)
		}
	}
	after(2, 2)
	drained(lacunav1.Responses(t.Context(), d.Admin().CreateSnapshot, new(lacunav1.CreateSnapshotRequest)))
	after(5, 0)
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	after(3, 3)
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "y"))))
	after(1, 4)
}
