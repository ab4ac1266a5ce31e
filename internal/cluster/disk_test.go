package cluster_test

import (
	"errors"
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

// The Raft log's files have their room already, so it is not the first to notice.
func TestALeaderWhoseLedgerHasNoRoomHandsOver(t *testing.T) {
	t.Parallel()
	var fullDir atomic.Pointer[string]
	c := servertest.StartCluster(t, func(o *server.Options) {
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if dir := fullDir.Load(); dir != nil && strings.HasPrefix(op.Path, *dir) && op.Action == durable.Commit {
				return syscall.ENOSPC
			}
			return do()
		}
	})
	full := c.Leader()
	fullDir.Store(new(full.Dir.TenantDir("default")))
	defer fullDir.Store(nil)
	seq := add(t, full, "ada", "kept")
	servertest.Await(t, func() error {
		if c.Leader() == full {
			return errors.New("the member without room still leads")
		}
		return nil
	})
	wantPayload(t, full, seq, "kept")
	add(t, full, "ada", "the others go on")
}

func TestALeaderThatCannotStoreSecretsHandsOver(t *testing.T) {
	t.Parallel()
	var failingDir atomic.Pointer[string]
	c := servertest.StartCluster(t, func(o *server.Options) {
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if dir := failingDir.Load(); dir != nil && strings.HasPrefix(op.Path, *dir) {
				return syscall.EIO
			}
			return do()
		}
	})
	failing := c.Leader()
	failingDir.Store(new(failing.Dir.KeysRoot()))
	defer failingDir.Store(nil)
	servertest.Await(t, func() error {
		_, err := failing.Ledger().Append(t.Context(), about("ada", "the others go on"))
		return err
	})
	if c.Leader() == failing {
		t.Fatal("the append needed no new secrets")
	}

	failingDir.Store(nil)
	servertest.Await(t, func() error {
		_, err := failing.Cluster().TransferLead(t.Context(), &lacunav1.TransferLeadRequest{Name: failing.Name()})
		return err
	})
	for _, m := range failing.ClusterStatus().GetMembers() {
		if slices.Contains(m.GetTroubles(), cluster.Unwritable) {
			t.Errorf("a trouble outlasts its cause: %v", m)
		}
	}
}
