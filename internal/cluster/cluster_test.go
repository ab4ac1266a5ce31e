package cluster_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantReason(t *testing.T, err error, reason, words string) {
	t.Helper()
	if got := refusal.ReasonOf(status.Convert(err)); got != reason || !strings.Contains(fmt.Sprint(err), words) {
		t.Fatalf("got %q (%v), want %q with %q", got, err, reason, words)
	}
}

func about(subject, payload string) *lacunav1.AppendRequest {
	fact := &lacunav1.NewFact{Stream: "loans", Type: "loan.noted", Subjects: []string{subject}, Payload: []byte(payload)}
	return &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{fact}}
}

func add(t *testing.T, d *servertest.Daemon, subject, payload string) uint64 {
	t.Helper()
	response, err := d.Ledger().Append(t.Context(), about(subject, payload))
	must(t, err)
	return response.GetReceipts()[0].GetSeq()
}

func get(t *testing.T, d *servertest.Daemon, seq uint64) (*lacunav1.Entry, error) {
	t.Helper()
	response, err := d.Ledger().Get(t.Context(), &lacunav1.GetRequest{Seq: seq, Payload: true})
	return response.GetEntry(), err
}

func wantPayload(t *testing.T, d *servertest.Daemon, seq uint64, want string) {
	t.Helper()
	e, err := get(t, d, seq)
	must(t, err)
	if got := string(e.GetPayload().GetData()); got != want {
		t.Fatalf("through %s, fact %d is %q, want %q", d.Name(), seq, got, want)
	}
}

func transfer(t *testing.T, c *servertest.Cluster, to string) {
	t.Helper()
	_, err := c.Follower().Cluster().TransferLead(t.Context(), &lacunav1.TransferLeadRequest{Name: to})
	must(t, err)
}

func upload(t *testing.T, d *servertest.Daemon, content []byte) []byte {
	t.Helper()
	stream, err := d.Ledger().Upload(t.Context())
	must(t, err)
	for part := range slices.Chunk(content, 256<<10) {
		must(t, stream.Send(&lacunav1.UploadRequest{Data: part}))
	}
	uploaded, err := stream.CloseAndRecv()
	must(t, err)
	request := about("bob", "")
	request.Facts[0].PayloadRef = uploaded.GetRef()
	_, err = d.Ledger().Append(t.Context(), request)
	must(t, err)
	return uploaded.GetClaim()
}

func wantDownload(t *testing.T, d *servertest.Daemon, claim, want []byte) {
	t.Helper()
	stream, err := d.Ledger().Download(t.Context(), &lacunav1.DownloadRequest{Claim: claim})
	must(t, err)
	var got []byte
	for part, err := stream.Recv(); !errors.Is(err, io.EOF); part, err = stream.Recv() {
		must(t, err)
		got = append(got, part.GetData()...)
	}
	if !bytes.Equal(got, want) {
		t.Fatalf("through %s the download differs", d.Name())
	}
}

func largeContent() []byte {
	content := make([]byte, 5<<20)
	_, _ = rand.Read(content)
	return content
}

func TestEveryMemberAnswersAndCanLeadWithAllContent(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	seqs := map[string]uint64{}
	for name, d := range c.Members {
		seqs[name] = add(t, d, "ada", "through "+name)
	}
	large := largeContent()
	claim := upload(t, c.Follower(), large)
	c.Follower().CreateTenant("second")
	token := c.Follower().TenantToken("second", lacunav1.Role_ROLE_WRITER)
	for leader := range c.Members {
		transfer(t, c, leader)
		for _, d := range c.Members {
			for name, seq := range seqs {
				wantPayload(t, d, seq, "through "+name)
			}
			got, err := d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
			must(t, err)
			if got.GetMember() != d.Name() || got.GetLeader() != leader || got.GetAddr() != d.Addr {
				t.Errorf("through %s, with leader %s, the status is %v", d.Name(), leader, got)
			}
			_, err = lacunav1.NewLedgerServiceClient(d.Conn(token)).Append(t.Context(), about("eve", "of the second"))
			must(t, err)
		}
		wantDownload(t, c.Follower(), claim, large)
	}
	_, err := lacunav1.NewLedgerServiceClient(c.Members["b"].Conn(c.Members["a"].AdminToken)).Append(t.Context(), about("ada", "x"))
	wantReason(t, err, lacunav1.ReasonUnauthenticated, "unknown")
}

func TestASingleDaemonBecomesAClusterAndNeverOpensAloneAgain(t *testing.T) {
	t.Parallel()
	single := servertest.Start(t)
	seq := add(t, single, "ada", "before")
	gone := add(t, single, "eve", "erased before")
	erase(t, single, "eve")
	large := largeContent()
	claim := upload(t, single, large)
	before, err := single.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
	must(t, err)

	c := servertest.NewCluster(t, []string{"a", "b", "c"})
	c.Configure("a", &single.Options)
	single.Restart()
	c.Members["a"] = single
	c.Start("b")
	c.Start("c")
	c.AwaitLevel()
	single.Stop()

	b := c.Members["b"]
	wantPayload(t, b, seq, "before")
	wantDownload(t, b, claim, large)
	wantPayload(t, b, gone, "")
	wantPayload(t, b, add(t, b, "ada", "after"), "after")
	after, err := b.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
	must(t, err)
	if after.GetOrigin() != before.GetOrigin() || after.GetKey() != before.GetKey() {
		t.Errorf("the origin or the key has changed: %v", after)
	}

	alone := single.Options
	alone.Config.Cluster = config.Cluster{}
	alone.Bootstrap = false
	if _, err := server.Start(alone); !errors.Is(err, ledger.ErrMember) {
		t.Errorf("a member's folder opened alone: %v", err)
	}
}

func erase(t *testing.T, d *servertest.Daemon, subject string) *lacunav1.ErasePayloadResponse {
	t.Helper()
	request := &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Subjects: []string{subject}, Reason: "request 41"}}
	response, err := lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken)).ErasePayload(t.Context(), request)
	must(t, err)
	return response
}

func awaitComplete(t *testing.T, d *servertest.Daemon, seq uint64) (erasure *lacunav1.Erasure) {
	t.Helper()
	compliance := lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken))
	servertest.Await(t, func() error {
		got, err := compliance.GetErasure(t.Context(), &lacunav1.GetErasureRequest{Seq: seq})
		erasure = got.GetErasure()
		if !erasure.GetComplete() {
			return fmt.Errorf("erasure %d is not complete: %v %w", seq, erasure, err)
		}
		return nil
	})
	return erasure
}

func TestAnErasureWaitsForEveryMemberAndNamesOneThatWasRemoved(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	leader := c.Leader()
	away := c.Follower()
	seq := add(t, leader, "ada", "hers")
	add(t, leader, "eve", "another's")
	add(t, leader, "zoe", "a third's")
	c.AwaitLevel()
	away.Stop()

	held := erase(t, leader, "ada")
	trouble := held.GetErasure().GetTrouble()
	if held.GetComplete() || !strings.Contains(trouble, "member "+away.Name()+" does not answer") || strings.Contains(trouble, servertest.AddressOf(away.Name())) {
		t.Fatalf("with a member away: %v", held)
	}
	for _, m := range leader.ClusterStatus().GetMembers() {
		if m.GetName() == away.Name() && len(m.GetHoldsUp()) != 1 {
			t.Errorf("the status does not say who holds it up: %v", m)
		}
	}
	awaitMetrics(t, leader, fmt.Sprintf(`lacuna_cluster_member_held_up_erasures{member=%q} 1`, away.Name()),
		fmt.Sprintf(`lacuna_cluster_member_up{member=%q} 0`, away.Name()), "lacuna_cluster_is_leader 1", `lacuna_trouble{kind="members",tenant="default"} 1`)
	away.Restart()
	awaitMetrics(t, away, "lacuna_cluster_is_leader 0", "lacuna_cluster_has_leader 1")
	if stores := awaitComplete(t, leader, held.GetErasure().GetSeq()).GetStores(); !slices.Contains(stores, "member "+away.Name()) {
		t.Errorf("the completion names %q", stores)
	}
	transfer(t, c, away.Name())
	wantPayload(t, away, seq, "")

	leader.Stop()
	held = erase(t, away, "eve")
	_, err := away.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: leader.Name(), Reason: "its disk is lost"})
	must(t, err)
	for _, e := range []*lacunav1.Erasure{awaitComplete(t, away, held.GetErasure().GetSeq()), erase(t, away, "zoe").GetErasure()} {
		if retired := e.GetRetired(); len(retired) != 1 || !strings.HasPrefix(retired[0], "member "+leader.Name()) {
			t.Errorf("the completion names as given up %q", retired)
		}
	}
	leader.Restart()
	if err := <-leader.Failed(); !strings.Contains(err.Error(), "has removed this member") {
		t.Errorf("the removed member ended with %v", err)
	}
}

func TestALeaderThatIsCutOffServesNothing(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	old := c.Leader()
	seq := add(t, old, "ada", "hers")
	heal := c.CutOff(old.Name())
	_, err := get(t, old, seq)
	wantReason(t, err, lacunav1.ReasonNoLeader, "")
	_, err = old.Ledger().Append(t.Context(), about("ada", "lost"))
	wantReason(t, err, lacunav1.ReasonNoLeader, "majority")

	later := add(t, c.Leader(), "eve", "later")
	heal()
	c.AwaitLevel()
	transfer(t, c, old.Name())
	wantPayload(t, old, later, "later")
	wantPayload(t, old, add(t, old, "ada", "again"), "again")
}

// load appends through one member until stop is called, and fails the test at any error.
func load(t *testing.T, d *servertest.Daemon) (stop func() uint64) {
	t.Helper()
	var done atomic.Bool
	var count atomic.Uint64
	var callers sync.WaitGroup
	client := d.Ledger()
	for range 4 {
		callers.Go(func() {
			for !done.Load() {
				if _, err := client.Append(t.Context(), about("ada", "under load")); err != nil {
					t.Errorf("through %s: %v", d.Name(), err)
					return
				}
				count.Add(1)
				time.Sleep(time.Millisecond)
			}
		})
	}
	return func() uint64 {
		done.Store(true)
		callers.Wait()
		return count.Load()
	}
}

func TestARollingRestartDropsNoCall(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	var acknowledged uint64
	for range 3 {
		leader := c.Leader()
		stop := load(t, c.Follower())
		leader.Restart()
		c.Leader()
		acknowledged += stop()
		c.AwaitLevel()
	}
	got, err := c.Leader().Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
	must(t, err)
	if got.GetFacts() != acknowledged || acknowledged == 0 {
		t.Errorf("%d facts for %d acknowledgements", got.GetFacts(), acknowledged)
	}
}

func TestAnEmptiedFolderReturnsOnlyByRemoveAndAdd(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	b := c.Members["b"]
	seq := add(t, b, "ada", "kept")
	c.Members["a"].Stop()
	stop := load(t, b)
	// It is the first by name, and is started with --bootstrap.
	a := c.Start("a")
	servertest.Await(t, func() error {
		if waiting := a.ClusterStatus().GetWaiting(); !strings.Contains(waiting, "lacuna cluster remove a") {
			return fmt.Errorf("it says %q", waiting)
		}
		return nil
	})
	adding := &lacunav1.AddMemberRequest{Name: "a", Addr: servertest.AddressOf("a")}
	_, err := b.Cluster().AddMember(t.Context(), adding)
	wantReason(t, err, lacunav1.ReasonMembers, "another folder")
	_, err = b.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: "c", Reason: "a mistake"})
	wantReason(t, err, lacunav1.ReasonMembers, "no majority; a: ")
	_, err = b.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: "a", Reason: "its disk is lost"})
	must(t, err)
	_, err = b.Cluster().AddMember(t.Context(), adding)
	must(t, err)
	stop()
	c.AwaitLevel()
	transfer(t, c, "a")
	wantPayload(t, a, seq, "kept")
}

func TestTwoRemovalsAtOnceLeaveAMajority(t *testing.T) {
	t.Parallel()
	c := servertest.NewCluster(t, []string{"a", "b", "c", "d", "e"})
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		c.Start(name)
	}
	c.AwaitLevel()
	transfer(t, c, "a")
	c.Members["e"].Stop()
	remove := func(name string) error {
		_, err := c.Members["a"].Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: name, Reason: "no longer needed"})
		return err
	}
	must(t, remove("d"))
	outcomes := make(chan error)
	go func() { outcomes <- remove("b") }()
	go func() { outcomes <- remove("c") }()
	wantReason(t, errors.Join(<-outcomes, <-outcomes), lacunav1.ReasonMembers, "no majority")
	add(t, c.Members["a"], "ada", "the cluster goes on")
}

// A member is cut off as it is removed, so it could never tell its caller the outcome.
func TestAMemberIsRemovedOnlyThroughAnother(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	remove := func(through, member *servertest.Daemon) error {
		_, err := through.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: member.Name(), Reason: "too old"})
		return err
	}
	leader, follower := c.Leader(), c.Follower()
	for _, d := range []*servertest.Daemon{follower, leader} {
		wantReason(t, remove(d, d), lacunav1.ReasonMembers, "on another member")
	}
	must(t, remove(follower, leader))
	if removed := follower.ClusterStatus().GetRemoved(); len(removed) != 1 || removed[0].GetName() != leader.Name() {
		t.Errorf("the removed members are %v, want only %s", removed, leader.Name())
	}
}

func TestARolledBackFolderIsRefused(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	d := c.Follower()
	d.Stop()
	older := d.Options.Data + ".older"
	must(t, exec.CommandContext(t.Context(), "cp", "-R", d.Options.Data, older).Run())
	d.Restart()
	add(t, d, "ada", "acknowledged")
	c.AwaitLevel()
	transfer(t, c, d.Name())
	d.Stop()
	must(t, os.RemoveAll(d.Options.Data))
	must(t, os.Rename(older, d.Options.Data))
	d.Restart()
	if err := <-d.Failed(); !strings.Contains(err.Error(), "rolled back") {
		t.Fatalf("it ended with %v", err)
	}
	d.Stop()
	if _, err := server.Start(d.Options); err == nil || !strings.Contains(err.Error(), "rolled back") {
		t.Errorf("its next start gave %v", err)
	}
	add(t, c.Leader(), "ada", "the others go on")
}

func TestAMemberFetchesATenantThatItHasLost(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	d := c.Follower()
	seq := add(t, d, "ada", "kept")
	c.AwaitLevel()
	d.Stop()
	must(t, os.RemoveAll(d.Dir.TenantDir("default")))
	must(t, os.RemoveAll(d.Dir.KeysDir("default")))
	later := add(t, c.Leader(), "ada", "later")
	d.Restart()
	c.AwaitLevel()
	transfer(t, c, d.Name())
	wantPayload(t, d, seq, "kept")
	wantPayload(t, d, later, "later")
}

func TestMembersRefuseAnotherClusterAndAnotherKey(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	other := servertest.NewCluster(t, []string{"e"})
	c.Start("d", func(o *server.Options) { o.Config.Cluster.Members = map[string]string{"d": servertest.AddressOf("d")} })
	c.Start("e", func(o *server.Options) {
		network := o.Network
		other.Configure("e", o)
		o.Network = network
		o.Bootstrap = false
	})
	servertest.Await(t, func() error {
		_, err := c.Members["d"].Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
		return err
	})
	for name, words := range map[string]string{"d": "another cluster", "e": "another cluster key", "f": "must be running"} {
		_, err := c.Members["a"].Cluster().AddMember(t.Context(), &lacunav1.AddMemberRequest{Name: name, Addr: servertest.AddressOf(name)})
		wantReason(t, err, lacunav1.ReasonMembers, words)
	}
}

func awaitMetrics(t *testing.T, d *servertest.Daemon, lines ...string) {
	t.Helper()
	servertest.Await(t, func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+d.HTTPAddr+"/metrics", nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		must(t, err)
		for _, line := range lines {
			if !strings.Contains(string(page), "\n"+line) {
				return fmt.Errorf("the metrics of %s lack %s", d.Name(), line)
			}
		}
		return nil
	})
}

func TestTheLeaderGivesEachMetricOfTheAlertsAndTheDashboard(t *testing.T) {
	t.Parallel()
	leader := servertest.StartCluster(t).Leader()
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile("../../deploy/" + file)
		must(t, err)
		names := regexp.MustCompile(`lacuna_cluster_\w+`).FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Errorf("%s has no metric of a cluster", file)
		}
		awaitMetrics(t, leader, names...)
	}
}
