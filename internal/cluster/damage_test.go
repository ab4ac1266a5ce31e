package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// spoil overwrites the start of each file that matches.
func spoil(t *testing.T, dir, pattern string) {
	t.Helper()
	names := filesUnder(t, dir, pattern)
	if len(names) == 0 {
		t.Fatalf("%s has no %s", dir, pattern)
	}
	for _, name := range names {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0)
		must(t, err)
		_, err = file.Write(bytes.Repeat([]byte("spoiled "), 8<<10))
		must(t, errors.Join(err, file.Close()))
	}
}

func spoilLarge(t *testing.T, d *servertest.Daemon) {
	t.Helper()
	spoil(t, d.Dir.TenantDir("default"), "blobs/large/*/*")
}

func countFindings(t *testing.T, d *servertest.Daemon) (count int) {
	t.Helper()
	audit := lacunav1.NewAuditServiceClient(d.Conn(d.AdminToken))
	for response, err := range lacunav1.Responses(t.Context(), audit.VerifyDeep, new(lacunav1.VerifyDeepRequest)) {
		must(t, err)
		count += len(response.GetFindings())
	}
	return count
}

// keepsake returns a second name of a member's secrets, under which they would stay if the file were only removed.
func keepsake(t *testing.T, d *servertest.Daemon) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "keyring")
	must(t, os.Link(filepath.Join(d.Dir.KeysDir("default"), filesUnder(t, d.Dir.KeysDir("default"), "keyring.*")[0]), path))
	return path
}

func isZeroed(t *testing.T, path string) bool {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return len(bytes.Trim(content, "\x00")) == 0
}

func awaitLog(t *testing.T, d *servertest.Daemon, words string) {
	t.Helper()
	servertest.Await(t, func() error {
		if !strings.Contains(d.Log(), words) {
			return fmt.Errorf("member %s has not logged %q", d.Name(), words)
		}
		return nil
	})
}

func TestACopyThatDoesNotOpenIsReplaced(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	c := servertest.StartCluster(t, func(o *server.Options) {
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			// Each replacement is interrupted once, when the secrets are gone and the rest is not.
			if op.Action == durable.Remove && strings.HasSuffix(op.Path, ".pack") && failing.Swap(false) {
				return syscall.EIO
			}
			return do()
		}
	})
	transfer(t, c, "b")
	d := c.Members["b"]
	data, keys := d.Dir.TenantDir("default"), d.Dir.KeysDir("default")
	seq := add(t, d, "ada", "kept")
	wantPayload(t, d, seq, "kept")
	ownFile := filepath.Join(data, "access", "own")
	must(t, os.WriteFile(ownFile, nil, 0o600))
	for name, damage := range map[string]func(){
		"chain":        func() { spoil(t, data, "chain.db") },
		"lost chain":   func() { must(t, os.Remove(filepath.Join(data, "chain.db"))) },
		"member's":     func() { spoil(t, data, "member") },
		"table":        func() { spoil(t, keys, "table.*") },
		"lost of pair": func() { must(t, os.Remove(filepath.Join(keys, "pair"))) },
	} {
		d.Stop()
		old := keepsake(t, d)
		damage()
		failing.Store(true)
		d.Restart()
		c.AwaitLevel()
		if _, err := os.Stat(ownFile); err != nil || !isZeroed(t, old) || failing.Load() {
			t.Errorf("after damage to the %s file, the access log is gone (%v), the old secrets are not, or nothing was interrupted", name, err)
		}
	}
	transfer(t, c, "b")
	wantPayload(t, d, seq, "kept")

	d.Stop()
	must(t, os.Rename(keys, keys+".unmounted"))
	d.Restart()
	awaitProblem(t, c, "b", "not mounted")
	must(t, os.Rename(keys+".unmounted", keys))
	c.AwaitLevel()
}

func TestMembersThatEachLackAnotherTenantMendEachOther(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	tokens := map[string]string{}
	for name := range c.Members {
		c.Leader().CreateTenant(name)
		tokens[name] = c.Leader().TenantToken(name, lacunav1.Role_ROLE_WRITER)
	}
	c.AwaitLevel()
	for name, d := range c.Members {
		d.Stop()
		spoil(t, d.Dir.TenantDir(name), "chain.db")
	}
	for _, d := range c.Members {
		d.Restart()
	}
	c.AwaitLevel()
	for name, d := range c.Members {
		_, err := lacunav1.NewLedgerServiceClient(d.Conn(tokens[name])).Append(t.Context(), about("ada", "again"))
		must(t, err)
	}
}

func TestALeaderWithFindingsHandsOverAndFetchesOnceAMajorityIsLeft(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	d, away := c.Leader(), c.Follower()
	large := largeContent()[:100<<10]
	claim := upload(t, d, large)
	c.AwaitLevel()
	away.Stop()
	old := keepsake(t, d)
	spoilLarge(t, d)
	if countFindings(t, d) == 0 {
		t.Fatal("the damage was not found")
	}
	awaitLog(t, d, "which is no majority")
	wantDownload(t, d, claim, large)

	away.Restart()
	if err := <-d.Failed(); !errors.Is(err, cluster.ErrRestart) || isZeroed(t, old) {
		t.Fatalf("it ended with %v, or has destroyed a copy that it serves", err)
	}
	d.Restart()
	c.AwaitLevel()
	transfer(t, c, d.Name())
	wantDownload(t, d, claim, large)
	if countFindings(t, d) > 0 || !isZeroed(t, old) {
		t.Error("the damage is still there, or the old secrets are")
	}
}

func TestDamageOnEveryMemberCostsNoCopyAndNoLeader(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	upload(t, c.Leader(), largeContent()[:100<<10])
	c.AwaitLevel()
	var keyrings []string
	for _, d := range c.Members {
		spoilLarge(t, d)
		keyrings = append(keyrings, keepsake(t, d))
	}
	// One finds its damage, and its questions make the others find theirs.
	first := c.Follower()
	countFindings(t, first)
	awaitLog(t, first, "has damage too")
	servertest.Await(t, func() error {
		for _, m := range c.Leader().ClusterStatus().GetMembers() {
			if !slices.Contains(m.GetTroubles(), "member_damaged") {
				return fmt.Errorf("it knows of no damage: %v", m)
			}
		}
		return nil
	})
	add(t, first, "ada", "the cluster goes on")

	first.Stop()
	spoil(t, first.Dir.TenantDir("default"), "chain.db")
	first.Restart()
	awaitProblem(t, c, first.Name(), "has damage too")
	if slices.ContainsFunc(keyrings, func(path string) bool { return isZeroed(t, path) }) {
		t.Error("a copy was destroyed, though no other is sound")
	}

	// Once the damaged fact is erased, the others' copies are sound again.
	held := erase(t, c.Leader(), "bob").GetErasure().GetSeq()
	if count := countFindings(t, c.Leader()); count > 0 {
		t.Fatalf("there are still %d findings", count)
	}
	awaitComplete(t, c.Leader(), held)
}

func TestANewMemberTakesALargeBlobThatIsDamagedOnTheLeader(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string) error{
		"cut short": func(path string) error { return os.Truncate(path, 1000) },
		"lost":      os.Remove,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			single := servertest.Start(t)
			single.Damaged = true
			upload(t, single, largeContent()[:100<<10])
			seq := add(t, single, "ada", "after the damage")
			single.Stop()
			dir := single.Dir.TenantDir("default")
			must(t, damage(filepath.Join(dir, filesUnder(t, dir, "blobs/large/*/*")[0])))

			c := servertest.NewCluster(t, []string{"a", "b"})
			c.Configure("a", &single.Options)
			single.Restart()
			c.Members["a"] = single
			b := c.Start("b")
			b.Damaged = true
			c.AwaitLevel()
			servertest.Await(t, func() error {
				if c.Leader() != b {
					return errors.New("the member that knows of its damage still leads")
				}
				return nil
			})
			wantPayload(t, b, seq, "after the damage")
			if countFindings(t, b) == 0 {
				t.Error("the copy passes for sound")
			}
		})
	}
}

func TestAMemberCatchesUpThoughTheLeaderHasDamageThatNoVerificationHasFound(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t)
	leader := c.Leader()
	away := c.Follower()
	away.Stop()
	large := largeContent()[:100<<10]
	claim := upload(t, leader, large)
	spoilLarge(t, leader)
	leader.Damaged = true
	away.Restart()
	c.AwaitLevel()
	wantDownload(t, away, claim, large)
}
