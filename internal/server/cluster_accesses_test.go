package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func handOver(t *testing.T, c *servertest.Cluster, to string) {
	t.Helper()
	sure(c.Leader().Cluster().TransferLead(t.Context(), &lacunav1.TransferLeadRequest{Name: to}))
}

func readFact(t *testing.T, d *servertest.Daemon, seq uint64) {
	t.Helper()
	sure(d.Ledger().Get(t.Context(), &lacunav1.GetRequest{Seq: seq, Payload: true}))
}

func appendAboutAda(t *testing.T, d *servertest.Daemon) uint64 {
	t.Helper()
	return sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "hers", "ada")))).GetReceipts()[0].GetSeq()
}

// wantByMember takes the member of each line, and after a bar each gap as CAUSE:MEMBER.
func wantByMember(t *testing.T, d *servertest.Daemon, req *lacunav1.ListAccessesRequest, want string) {
	t.Helper()
	var lines, gaps []string
	for _, page := range drained(lacunav1.Responses(t.Context(), lacunav1.NewAccessServiceClient(d.Conn(d.AdminToken)).ListAccesses, req)) {
		for _, line := range page.GetAccesses() {
			lines = append(lines, line.GetMember())
		}
		for _, gap := range page.GetGaps() {
			gaps = append(gaps, gap.GetCause()+":"+gap.GetMember())
		}
	}
	if got := strings.Join(lines, ",") + "|" + strings.Join(gaps, ","); got != want {
		t.Errorf("the answer to %v is %q, want %q", req, got, want)
	}
}

func accessFolder(d *servertest.Daemon) string {
	return filepath.Join(d.Dir.TenantDir("default"), "access")
}
func segmentsIn(folder string) []string { return sure(filepath.Glob(filepath.Join(folder, "2*"))) }

// stopAsInACrash hands no lead over, and leaves the access log as a kill does.
func stopAsInACrash(t *testing.T, c *servertest.Cluster, name string) {
	heal := c.CutOff(name)
	c.Leader()
	d := c.Members[name]
	d.Stop()
	heal()
	journal := filepath.Join(accessFolder(d), "journal")
	succeed(t, os.Rename(filepath.Join(accessFolder(d), "stopped"), journal))
}

func TestAccessesComeFromEveryMemberAndNameTheOnesThatCannotSpeak(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	first, second, third := c.Members["a"], c.Members["b"], c.Members["c"]
	ada, refused := aboutPerson("ada"), &lacunav1.ListAccessesRequest{Refused: true}
	seq := appendAboutAda(t, third)
	readFact(t, third, seq)
	httpAs(t, third, "wrong").want(http.StatusUnauthorized, "GET", "entries/1", "")
	handOver(t, c, "b")
	readFact(t, third, seq)
	wantByMember(t, third, ada, "a,b|")
	wantByMember(t, first, refused, "c|")

	// A member that never led has given nothing, and may have refused calls.
	stopAsInACrash(t, c, "c")
	wantByMember(t, first, ada, "a,b|")
	wantByMember(t, first, refused, "|unreachable:c")
	third.Restart()
	c.AwaitLevel()
	wantByMember(t, first, ada, "a,b|")
	wantByMember(t, first, refused, "c|crash:c")

	stopAsInACrash(t, c, "b")
	wantByMember(t, first, ada, "a|unreachable:b")
	second.Restart()
	c.AwaitLevel()
	wantByMember(t, first, ada, "a,b|crash:b")

	// One that is removed while it answers leaves its log behind.
	handOver(t, c, "c")
	readFact(t, third, seq)
	sure(third.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: "a", Reason: "too old"}))
	first.Stop()
	wantByMember(t, second, ada, "a,b,c|crash:b")
}

func TestTheLogOfALostLeaderIsAGapForGood(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	other := c.Members["b"]
	readFact(t, other, appendAboutAda(t, other))
	c.AwaitLevel()
	stopAsInACrash(t, c, "a")
	sure(other.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: "a", Reason: "burnt"}))
	wantByMember(t, other, aboutPerson("ada"), "|removed:a")
}

func TestTheLogsOfASingleDaemonAndItsClusterAreDigestedBackedUpAndExpired(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	store := filepath.Join(t.TempDir(), "store")
	configure := func(o *server.Options) {
		o.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		o.Config.Tenants = map[string]config.Tenant{"default": {Snapshots: config.Snapshots{Store: store}}}
	}
	founder := servertest.Start(t, configure)
	admin := httpAs(t, founder, founder.AdminToken)
	seq := appendAboutAda(t, founder)
	readFact(t, founder, seq)
	admin.want(http.StatusOK, "POST", "snapshots", `{}`)
	readFact(t, founder, seq)

	c := servertest.NewCluster(t, []string{"a", "b", "c"}, configure)
	c.Configure("a", &founder.Options)
	c.Members["a"] = founder
	founder.Restart()
	c.Start("b")
	c.Start("c")
	c.AwaitLevel()
	handOver(t, c, "b")
	readFact(t, founder, seq)
	const everyone = ",a,b"
	wantByMember(t, founder, aboutPerson("ada"), everyone+"|")

	verify := func(d *servertest.Daemon) string {
		return httpAs(t, d, d.AdminToken).want(http.StatusOK, "POST", "verification", `{}`).body
	}
	// Each job runs at a start, and when a lead begins.
	pass := func(period time.Duration) {
		ahead.Add(int64(period))
		for _, d := range c.Members {
			d.Restart()
			c.AwaitLevel()
		}
		handOver(t, c, c.Follower().Name())
		c.AwaitLevel()
		for name, d := range c.Members {
			if found := verify(d); strings.Contains(found, "damaged") {
				t.Errorf("member %s: %s", name, found)
			}
		}
	}
	pass(48 * time.Hour)
	waitUntil(t, "the single daemon, a and b each have one digest", func() bool {
		return strings.Count(admin.want(http.StatusOK, "GET", "entries?filter.all=true&from=2", "").body, `"access_digest":`) == 3
	})
	wantByMember(t, founder, aboutPerson("ada"), everyone+"|")

	// A member answers for its own segments, and not for its copies.
	second := c.Members["b"]
	id := second.ClusterStatus().GetMembers()[1].GetId()
	isOwn := func(path string) bool { return strings.HasSuffix(path, id) }
	waitUntil(t, "it has a copy of the oldest segment", func() bool { return !isOwn(segmentsIn(accessFolder(second))[0]) })
	segments := segmentsIn(accessFolder(second))
	own := segments[slices.IndexFunc(segments, isOwn)]
	succeed(t, os.Remove(segments[0]))
	if found := verify(second); strings.Contains(found, "damaged") {
		t.Errorf("without the copy %s: %s", segments[0], found)
	}
	sound := sure(os.ReadFile(own))
	succeed(t, os.WriteFile(own, sound[1:], 0o600))
	wantText(t, verify(second), "damaged-access-log")
	succeed(t, os.WriteFile(own, sound, 0o600))

	admin.want(http.StatusOK, "POST", "snapshots", `{}`)
	restored := servertest.Start(t, func(o *server.Options) {
		configure(o)
		o.Config.Tenants = nil
		dir := datadir.Dir{Path: o.Data}
		into := ledger.Options{Dir: dir.TenantDir("default"), KeysDir: dir.KeysDir("default"), Tenant: "default", Now: o.Now}
		report := func(f chain.Finding) { t.Error(f) }
		sure(restore.Source{Store: store}.Restore(t.Context(), into, restore.Options{Drill: true, Progress: func(_, _ chain.Seq) {}, Report: report}))
	})
	wantByMember(t, restored, aboutPerson("ada"), everyone+"|restore:")
	if found := verify(restored); strings.Contains(found, "damaged") {
		t.Errorf("after the restore: %s", found)
	}

	pass(404 * 24 * time.Hour)
	folders := []string{filepath.Join(store, "data", "access")}
	for _, d := range c.Members {
		folders = append(folders, accessFolder(d))
	}
	servertest.Await(t, func() error {
		for _, folder := range folders {
			if left := segmentsIn(folder); len(left) > 0 && filepath.Base(left[0])[:8] == filepath.Base(own)[:8] {
				return fmt.Errorf("%s has not expired", left[0])
			}
		}
		return nil
	})
}
