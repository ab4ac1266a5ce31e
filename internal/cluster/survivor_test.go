package cluster_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/admincmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/auditcmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/backupcmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An outcome is what a command printed with --json, as far as these tests look.
type outcome struct {
	Size, Unsigned uint64
	Member         struct {
		Behind               bool
		Unconfirmed, Dropped uint64
	}
	notices string
}

// run returns the first result of a command that needs no daemon.
func run(t *testing.T, command func(*terminal.Terminal, *connect.Connection) *cobra.Command, args ...string) (first outcome, _ error) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	out := terminal.New(nil, &stdout, &stderr)
	out.JSON = true
	conn := connect.New(&stderr)
	cmd := command(out, conn)
	conn.RegisterFlags(cmd.Flags())
	cmd.SetArgs(args)
	cmd.SilenceUsage = true
	cmd.SilenceErrors = true
	err := cmd.ExecuteContext(t.Context())
	out.Flush()
	if err != nil {
		return first, fmt.Errorf("%w\n%s%s", err, &stdout, &stderr)
	}
	first.notices = stderr.String()
	return first, json.NewDecoder(&stdout).Decode(&first)
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

// A breakable disk refuses every change to the paths that begin with one of some prefixes.
type breakable struct{ broken atomic.Pointer[[]string] }

func (b *breakable) breakAt(prefixes ...string) { b.broken.Store(&prefixes) }

func (b *breakable) use(o *server.Options) {
	o.Disk.Intercept = func(op durable.Op, do func() error) error {
		if broken := b.broken.Load(); broken != nil && slices.ContainsFunc(*broken, func(prefix string) bool { return strings.HasPrefix(op.Path, prefix) }) {
			return syscall.EIO
		}
		return do()
	}
}

func serve(t *testing.T, data string, changes ...func(*server.Options)) *servertest.Daemon {
	t.Helper()
	return servertest.Start(t, append(changes, func(o *server.Options) { o.Data = data })...)
}

func positionOf(t *testing.T, d *servertest.Daemon) uint64 {
	t.Helper()
	list, err := lacunav1.NewConsumerServiceClient(d.Conn(d.AdminToken)).ListConsumers(t.Context(), new(lacunav1.ListConsumersRequest))
	must(t, err)
	return list.GetConsumers()[0].GetPosition()
}

// consumeAll makes a consumer, and acknowledges the first facts that it is sent.
func consumeAll(t *testing.T, d *servertest.Daemon) {
	t.Helper()
	conn := d.Conn(d.AdminToken)
	defer conn.Close()
	consumers := lacunav1.NewConsumerServiceClient(conn)
	_, err := consumers.CreateConsumer(t.Context(), &lacunav1.CreateConsumerRequest{Name: "billing"})
	must(t, err)
	for sent, err := range lacunav1.Responses(t.Context(), consumers.ReadConsumer, &lacunav1.ReadConsumerRequest{Name: "billing"}) {
		must(t, err)
		if entries := sent.GetEntries(); len(entries) > 0 {
			done := &lacunav1.AcknowledgeRequest{Name: "billing", Seq: entries[len(entries)-1].GetSeq(), Origin: sent.GetOrigin(), Reader: sent.GetReader()}
			_, err := consumers.Acknowledge(t.Context(), done)
			must(t, err)
			return
		}
	}
}

func TestAKilledSurvivorsFolderFoundsANewCluster(t *testing.T) {
	t.Parallel()
	source := restore.Source{Store: t.TempDir()}
	configured := withTenant(config.Tenant{Snapshots: config.Snapshots{Store: source.Store}})
	var disk breakable
	var saved atomic.Value // the last positions that a Raft log was given
	c := servertest.StartCluster(t, configured, disk.use, func(o *server.Options) {
		next := o.Disk.Intercept
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			err := next(op, do)
			if op.Action == durable.Write && bytes.Contains(op.Data, []byte(`"consumers":{"`)) && strings.Contains(op.Path, "cluster") {
				saved.Store(string(op.Data))
			}
			return err
		}
	})
	transfer(t, c, "a")
	leader, survivor := c.Members["a"], c.Members["b"]
	leader.CreateTenant("second")
	gone := addEntry(t, leader, "ada", "hers")
	must(t, takeSnapshot(t, leader.Admin()))
	consumeAll(t, leader)
	position := positionOf(t, leader)
	servertest.Await(t, func() error {
		if file, _ := saved.Load().(string); !strings.Contains(file, fmt.Sprintf(`"position":%d`, position)) {
			return fmt.Errorf("position %d is not in the Raft log", position)
		}
		return nil
	})
	c.AwaitLevel()
	c.Members["c"].Stop()

	// From here on the survivor flushes and shreds nothing, and the store hears nothing.
	disk.breakAt(filepath.Join(survivor.Dir.TenantDir("default"), "chain.db"), filepath.Join(survivor.Dir.KeysDir("default"), "keyring"), source.Store)
	large := largeContent()[:100<<10]
	claim := upload(t, leader, large)
	order := erase(t, leader, "ada").GetErasure().GetSeq()
	last := add(t, leader, "eve", "acknowledged last")
	_, err := run(t, backupcmd.RestoreCommand, "--from", survivor.Options.Data, "--data", t.TempDir())
	wantError(t, err, "stop every member")
	// Their folders stay as a kill would leave them.
	disk.breakAt(leader.Options.Data, survivor.Options.Data, source.Store)
	leader.Damaged = true
	survivor.Damaged = true
	survivor.Stop()
	leader.Stop()
	disk.breakAt()

	reindexed, err := run(t, admincmd.ReindexCommand, "--data", survivor.Options.Data)
	must(t, err)
	verified, err := run(t, auditcmd.VerifyCommand, "--deep", survivor.Options.Data)
	must(t, err)
	if reindexed.Size > order || verified.Size != last+1 || verified.Unsigned != verified.Size-reindexed.Size {
		t.Errorf("of %d entries, reindex saw %v and verify %v", last+1, reindexed, verified)
	}
	data := filepath.Join(t.TempDir(), "new")
	restored, err := run(t, backupcmd.RestoreCommand, "--from", survivor.Options.Data, "--data", data)
	must(t, err)
	if restored.Member.Unconfirmed == 0 || restored.Member.Behind || !storeHasSecretOf(t, source, gone) {
		t.Errorf("the restore says %v, or the store was scrubbed too early for this test", restored)
	}

	alone := serve(t, data, configured)
	if got := positionOf(t, alone); got != position {
		t.Errorf("the consumer is at %d, and was at %d", got, position)
	}
	done := awaitComplete(t, alone, order)
	if len(done.GetRetired()) != len(c.Members) || !slices.Equal(done.GetStores(), []string{"ledger", source.Store}) || storeHasSecretOf(t, source, gone) {
		t.Errorf("the erasure is %v, or the store has its secret", done)
	}
	next := servertest.NewCluster(t, []string{"a", "b", "c"}, configured)
	next.Configure("a", &alone.Options)
	alone.Restart()
	next.Members["a"] = alone
	b := next.Start("b")
	next.Start("c")
	next.AwaitLevel()
	transfer(t, next, "b")
	wantPayload(t, b, uint64(gone.Seq), "")
	wantPayload(t, b, last, "acknowledged last")
	wantDownload(t, b, claim, large)
	b.TenantToken("second", lacunav1.Role_ROLE_WRITER)
	must(t, takeSnapshot(t, b.Admin()))
	if later := awaitComplete(t, b, erase(t, b, "eve").GetErasure().GetSeq()); !slices.Equal(later.GetRetired(), done.GetRetired()) {
		t.Errorf("a later erasure names as given up %q", later.GetRetired())
	}
	must(t, verifyStore(t, source))

	b.Stop()
	_, err = run(t, backupcmd.RestoreCommand, "--from", source.Store, "--data", b.Options.Data, "--tenant", "third", "--add")
	wantError(t, err, "belongs to a member")
}

func TestASurvivorThatWasCutOffUndoesNoErasure(t *testing.T) {
	t.Parallel()
	store, deletions := filepath.Join(t.TempDir(), "store"), t.TempDir()
	settings := filepath.Join(t.TempDir(), "lacuna.yaml")
	must(t, os.WriteFile(settings, fmt.Appendf(nil, "tenants: {default: {deletion_ledger: {path: %q, retention: 2d}}}", deletions), 0o600))
	c := servertest.StartCluster(t, withTenant(config.Tenant{
		Snapshots: config.Snapshots{Store: store}, DeletionLedger: config.DeletionLedger{Path: deletions, Retention: config.Duration(48 * time.Hour)},
	}))
	survivor := c.Leader()
	gone := add(t, survivor, "ada", "hers")
	kept := add(t, survivor, "eve", "another's")
	must(t, takeSnapshot(t, survivor.Admin()))
	c.AwaitLevel()
	client := survivor.Ledger()
	c.CutOff(survivor.Name())
	if _, err := client.Append(t.Context(), about("zoe", "in the place of the erasure")); err == nil {
		t.Fatal("a leader that is cut off has acknowledged a fact")
	}
	leader := c.Leader()
	survivor.Stop()
	_, err := leader.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: survivor.Name(), Reason: "it is out of reach"})
	must(t, err)
	awaitComplete(t, leader, erase(t, leader, "ada").GetErasure().GetSeq())
	for _, d := range c.Members {
		d.Stop()
	}

	data := filepath.Join(t.TempDir(), "new")
	command := []string{"--from", survivor.Options.Data, "--data", data, "--config", settings}
	must(t, os.Rename(store, store+".away"))
	_, err = run(t, backupcmd.RestoreCommand, command...)
	wantError(t, err, "its keys half is not there")
	careless, err := run(t, backupcmd.RestoreCommand, "--from", survivor.Options.Data, "--data", t.TempDir(), "--config", settings, "--allow-old-keys")
	must(t, err)
	if !strings.Contains(careless.notices, fmt.Sprintf("knows of: [fact %d name", gone)) {
		t.Errorf("without the store, the restore says %q", careless.notices)
	}

	must(t, os.Rename(store+".away", store))
	restored, err := run(t, backupcmd.RestoreCommand, command...)
	must(t, err)
	if !restored.Member.Behind || restored.Member.Dropped != 1 || !strings.Contains(restored.notices, "was BEHIND") {
		t.Errorf("the restore says %v", restored)
	}
	alone := serve(t, data)
	wantPayload(t, alone, gone, "")
	wantPayload(t, alone, kept, "another's")

	spoil(t, survivor.Dir.ClusterDir(), "base")
	_, err = run(t, auditcmd.VerifyCommand, survivor.Options.Data)
	wantError(t, err, "Raft log")
	_, err = run(t, backupcmd.RestoreCommand, "--from", survivor.Options.Data, "--data", t.TempDir())
	wantError(t, err, "--allow-damage")
	data = t.TempDir()
	_, err = run(t, backupcmd.RestoreCommand, "--from", survivor.Options.Data, "--data", data, "--allow-damage")
	must(t, err)
	wantPayload(t, serve(t, data), gone, "")
}
