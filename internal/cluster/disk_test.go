package cluster_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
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
