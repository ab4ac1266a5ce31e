package cluster_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	"github.com/lacuna-ledger/lacuna/internal/signer"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func withTenant(tenant config.Tenant) func(*server.Options) {
	return func(o *server.Options) { o.Config.Tenants = map[string]config.Tenant{"default": tenant} }
}

func takeSnapshot(t *testing.T, admin lacunav1.AdminServiceClient) error {
	for _, err := range lacunav1.Responses(t.Context(), admin.CreateSnapshot, new(lacunav1.CreateSnapshotRequest)) {
		if err != nil {
			return err
		}
	}
	return nil
}

// storeHasSecretOf reports whether a keys half has the secret of a fact's payload.
func storeHasSecretOf(t *testing.T, source restore.Source, fact *chain.Entry) bool {
	t.Helper()
	keys := bucket.Folder{Dir: source.Store}.Sub(snapstore.KeysHalf)
	reader := snapstore.SecretReader{Keys: keys, Encrypted: len(source.Identities) > 0, Identities: source.Identities}
	secret, err := reader.Secret(t.Context(), fact.Fact.Payload.Number)
	must(t, err)
	return secret != [snapstore.SecretSize]byte{}
}

func addEntry(t *testing.T, d *servertest.Daemon, subject, payload string) *chain.Entry {
	t.Helper()
	seq := add(t, d, subject, payload)
	stream, err := lacunav1.NewAuditServiceClient(d.Conn(d.AdminToken)).ReadEntries(t.Context(), &lacunav1.ReadEntriesRequest{From: seq, To: seq + 1})
	must(t, err)
	response, err := stream.Recv()
	must(t, err)
	e, err := chain.Decode(response.GetEntries()[0])
	must(t, err)
	return e
}

func verifyStore(t *testing.T, source restore.Source) error {
	var findings []error
	_, err := source.Verify(t.Context(), chain.Verifier{Report: func(f chain.Finding) { findings = append(findings, errors.New(f.String())) }}, true)
	return errors.Join(append(findings, err)...)
}

func awaitProblem(t *testing.T, c *servertest.Cluster, member, words string) {
	t.Helper()
	servertest.Await(t, func() error {
		members := c.Leader().ClusterStatus().GetMembers()
		i := slices.IndexFunc(members, func(m *lacunav1.ClusterMember) bool { return m.GetName() == member })
		if problem := members[i].GetProblem(); !strings.Contains(problem, words) {
			return fmt.Errorf("the problem of %s is %q, want %q", member, problem, words)
		}
		return nil
	})
}

func TestALateWriteOfAnEarlierLeaderUndoesNothing(t *testing.T) {
	t.Parallel()
	for name, late := range map[string]struct {
		encrypted bool
		action    durable.Action
		folder    string
	}{
		"secrets":          {false, durable.Write, "keys/secrets"},
		"encrypted shard":  {true, durable.Create, "keys/secrets"},
		"manifest":         {false, durable.Create, "keys/manifests"},
		"manifest, opened": {false, durable.Write, "keys/manifests"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := restore.Source{Store: t.TempDir()}
			snapshots := config.Snapshots{Store: source.Store}
			if late.encrypted {
				identity, err := age.GenerateHybridIdentity()
				must(t, err)
				source.Identities = []age.Identity{identity}
				snapshots.Recipients = []string{identity.Recipient().String()}
			}
			var armed atomic.Bool
			paused, resumed := make(chan struct{}), make(chan struct{})
			resume := sync.OnceFunc(func() { close(resumed) })
			defer resume()
			c := servertest.StartCluster(t, withTenant(config.Tenant{Snapshots: snapshots}), func(o *server.Options) {
				o.Disk.Intercept = func(op durable.Op, do func() error) error {
					if op.Action == late.action && strings.Contains(op.Path, late.folder) && armed.Swap(false) {
						close(paused)
						<-resumed
					}
					return do()
				}
			})
			old := c.Leader()
			earlier := addEntry(t, old, "ada", "in the first snapshot")
			must(t, takeSnapshot(t, old.Admin()))
			later := addEntry(t, old, "ada", "on its way to the store")
			armed.Store(true)
			admin := old.Admin()
			go func() { _ = takeSnapshot(t, admin) }()
			<-paused
			heal := c.CutOff(old.Name())

			leader := c.Leader()
			held := erase(t, leader, "ada").GetErasure()
			servertest.Await(t, func() error {
				if storeHasSecretOf(t, source, earlier) {
					return errors.New("the store is not scrubbed while a member is away")
				}
				return nil
			})
			add(t, leader, "eve", "in the new leader's snapshot")
			must(t, takeSnapshot(t, leader.Admin()))
			heal()
			awaitProblem(t, c, old.Name(), "has not ended")
			if held.GetComplete() {
				t.Fatal("the erasure did not wait for the earlier leader")
			}

			resume()
			awaitComplete(t, leader, held.GetSeq())
			if storeHasSecretOf(t, source, earlier) || storeHasSecretOf(t, source, later) {
				t.Error("the erasure is complete, and the store has its secrets")
			}
			servertest.Await(t, func() error { return verifyStore(t, source) })
			c.AwaitLevel()
		})
	}
}

func TestNoErasureCompletesWhileAMemberSeesAnotherFolder(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	var apart atomic.Bool
	apart.Store(true)
	// All members are on one machine, so the leader's own folder is imitated: what it writes there, the others do not get.
	c := servertest.StartCluster(t, withTenant(config.Tenant{Snapshots: config.Snapshots{Store: store}}), func(o *server.Options) {
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if op.Action == durable.Rename && filepath.Base(op.To) == "probe" && apart.Load() {
				return nil
			}
			return do()
		}
	})
	leader := c.Leader()
	add(t, leader, "ada", "hers")
	must(t, takeSnapshot(t, leader.Admin()))
	held := erase(t, leader, "ada").GetErasure()
	compliance := lacunav1.NewComplianceServiceClient(leader.Conn(leader.AdminToken))
	servertest.Await(t, func() error {
		got, err := compliance.GetErasure(t.Context(), &lacunav1.GetErasureRequest{Seq: held.GetSeq()})
		must(t, err)
		if !strings.Contains(got.GetErasure().GetTrouble(), "same folder on every member") {
			return fmt.Errorf("the erasure is %v", got)
		}
		return nil
	})
	apart.Store(false)
	awaitComplete(t, leader, held.GetSeq())
}

func filesUnder(t *testing.T, dir, pattern string) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(dir), pattern)
	must(t, err)
	return names
}

func TestTheLeadersDutiesGoOnAfterAFailover(t *testing.T) {
	t.Parallel()
	store, log, deletions := t.TempDir(), t.TempDir(), t.TempDir()
	var witnessed atomic.Int64
	witness := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		witnessed.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(witness.Close)
	_, witnessKey, err := signer.NewKey("witness.example")
	must(t, err)
	soon := config.Duration(100 * time.Millisecond)
	c := servertest.StartCluster(t, withTenant(config.Tenant{
		Snapshots: config.Snapshots{Store: store, Every: soon}, Publish: config.Publish{Store: log, Every: soon},
		DeletionLedger: config.DeletionLedger{Path: deletions, Retention: config.Duration(48 * time.Hour)},
		Witnesses:      []config.Witness{{URL: witness.URL, Key: witnessKey}},
	}))
	var erased []chain.Seq
	for range 2 {
		asked := witnessed.Load()
		transfer(t, c, c.Follower().Name())
		leader := c.Leader()
		seq := chain.Seq(add(t, leader, "ada", "hers"))
		erased = append(erased, seq)
		servertest.Await(t, func() error {
			newest, err := restore.Source{Store: store}.Find(t.Context(), "")
			signed, _ := os.ReadFile(filepath.Join(log, "checkpoint"))
			published, _ := chain.ReadCheckpoint(signed)
			if newest.Size <= seq || published.Size <= seq || witnessed.Load() == asked {
				return fmt.Errorf("of %d entries a snapshot has %d (%w) and the log %d, or no witness was asked", seq+1, newest.Size, err, published.Size)
			}
			return nil
		})
		awaitComplete(t, leader, erase(t, leader, "ada").GetErasure().GetSeq())
	}
	first := filesUnder(t, store, "data/snapshots/*[0-9]")[0] // not one that is being written
	_, err = c.Follower().Admin().ForgetSnapshot(t.Context(), &lacunav1.ForgetSnapshotRequest{Id: filepath.Base(first)})
	must(t, err)
	if slices.Contains(filesUnder(t, store, "data/snapshots/*"), first) {
		t.Errorf("%s is not forgotten", first)
	}

	writers := map[chain.Seq]string{}
	for r, err := range deletionledger.Read(deletions) {
		must(t, err)
		writers[r.Line.Fact] = r.Segment
	}
	if writers[erased[0]] == "" || writers[erased[1]] == "" || writers[erased[0]] == writers[erased[1]] {
		t.Errorf("facts %d were recorded in %v", erased, writers)
	}
	for _, m := range c.Leader().ClusterStatus().GetMembers() {
		if len(filesUnder(t, deletions, "*."+m.GetId()+".jsonl")) == 0 {
			t.Errorf("member %s has no segment", m.GetName())
		}
	}
}

func TestEachMemberTiersUnderItsOwnPrefixAndErasesThere(t *testing.T) {
	t.Parallel()
	tier := t.TempDir()
	c := servertest.StartCluster(t, withTenant(config.Tenant{Tiering: config.Tiering{Store: tier, After: config.Duration(20 * time.Millisecond)}}))
	large := largeContent()[:100<<10]
	claim := upload(t, c.Leader(), large)
	seq := add(t, c.Leader(), "bob", string(large[:8<<10]))
	c.AwaitLevel()
	for _, d := range c.Members {
		d.Damaged = true // the verification at the end has no tier
		d.Restart()      // which closes the pack
		c.AwaitLevel()
	}
	awaitObjects := func(want int) {
		t.Helper()
		servertest.Await(t, func() error {
			packs, files := filesUnder(t, tier, "*/*.pack"), filesUnder(t, tier, "*/large/*[0-9]")
			if len(packs) != want || len(files) != want {
				return fmt.Errorf("the tier has %q and %q, want %d of each", packs, files, want)
			}
			return nil
		})
	}
	awaitObjects(len(c.Members))
	for name, d := range c.Members {
		transfer(t, c, name)
		wantDownload(t, d, claim, large)
		e, err := get(t, d, seq)
		if err != nil || e.GetErased() != nil {
			t.Errorf("through %s the tiered fact is %v (%v)", name, e, err)
		}
	}
	awaitComplete(t, c.Leader(), erase(t, c.Leader(), "bob").GetErasure().GetSeq())
	awaitObjects(0)
}
