// Package tenant runs the tenants of one data folder: each one's ledger, eraser,
// snapshots and witnesses, the jobs that work on them, and what is wrong with them.
// It knows nothing of calls or ports.
package tenant

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/approvals"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/rotation"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	"github.com/lacuna-ledger/lacuna/internal/witness"
)

// A Tenant is one perimeter, and the work that goes on in it. In a cluster only the leader has
// the duties, and the set replaces the Tenant whenever this member takes the lead or loses it.
type Tenant struct {
	*local
	// These are nil in a member that does not lead.
	Eraser    *erasure.Eraser
	Holds     *holds.Registry
	Approvals *approvals.Desk
	Consumers *consumers.Book
	Snapshots *snapshot.Keeper

	// lead is nil in a single daemon.
	lead                   *cluster.Lead
	witnesses, noWitnesses *witness.Panel

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	closers []func() error
}

// local is what every member of a cluster has of a tenant, for as long as it runs.
type local struct {
	Name string
	// Failure says why it did not open. Its parts are then nil, and no handler sees the tenant.
	Failure  error
	Ledger   *ledger.Ledger
	Accesses *accesslog.Log
	Rotator  *rotation.Rotator

	cluster      *cluster.Cluster // nil in a single daemon
	config       config.Tenant
	log          *slog.Logger
	folder       folder
	deletions    *deletionledger.Ledger // nil if it has none
	verification *verifications
	schedule     schedule
	quota        quota
	credentials  sync.Mutex // held from a change of its tokens until they are in force
	failures     sync.Map   // by trouble, the error of its job's last run
}

func (s *Set) newLocal(name string) *local {
	return &local{Name: name, cluster: s.cluster, config: s.Config.Tenants[name], log: s.Log.With("tenant", name)}
}

func newTenant(parts *local) *Tenant {
	t := &Tenant{local: parts}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// hasDuties is false in a member that does not lead.
func (t *Tenant) hasDuties() bool { return t.Eraser != nil }

func (s *Set) ledgerOptions(t *local) ledger.Options {
	return ledger.Options{
		Dir: s.Dir.TenantDir(t.Name), KeysDir: s.Dir.KeysDir(t.Name), Tenant: t.Name, RequireContext: t.config.RequireContext,
		Roots: s.Roots, Quota: t.quota.admit, Reserve: s.Reserve, Disk: s.Disk, Now: s.Now, Log: t.log,
	}
}

// open is for a single daemon. It makes the ledger if there is none. Unless anew is set, its stores must then be unused.
func (s *Set) open(name string, anew, waitForRoot bool) *Tenant {
	t := newTenant(s.newLocal(name))
	t.cluster = nil // a cluster makes each new ledger alone, too
	if err := s.startAlone(t, anew, waitForRoot); err != nil {
		closed := newTenant(s.newLocal(name))
		closed.Failure = errors.Join(err, t.close())
		return closed
	}
	s.watchCredentials(t)
	return t
}

func (s *Set) watchCredentials(t *Tenant) {
	t.Ledger.WatchCredentials(func(credentials []*chain.Entry) { s.tokens.Set(t.Name, credentials) })
}

// startAlone opens the ledger, and starts all that works on it.
func (s *Set) startAlone(t *Tenant, anew, waitForRoot bool) (err error) {
	defer refusal.RecoverAs(&err, t.log)
	o := s.ledgerOptions(t.local)
	isNew := !ledger.Exists(o.Dir) && !ledger.IsRestoring(o.Dir)
	if isNew && !anew {
		if err := s.checkNewLedger(t.Name); err != nil {
			return err
		}
	}
	t.Ledger, err = s.openLedger(o, waitForRoot)
	if err != nil {
		return err
	}
	t.onClose(t.Ledger.Close)
	if err := s.useTier(t.Ledger, t.config.Tiering); err != nil {
		return err
	}
	if err := s.startLocalWork(t); err != nil {
		return err
	}
	if err := s.startDuties(t); err != nil {
		return err
	}
	if isNew && anew {
		return s.retireEarlierStore(t)
	}
	return nil
}

// startLocalWork starts what looks after this machine's own files.
func (s *Set) startLocalWork(t *Tenant) error {
	s.readMarker(t)
	s.startQuota(t)
	t.verification = loadVerifications(s.Disk, s.Dir.VerificationPath(t.Name))
	if err := s.openAccessLog(t); err != nil {
		return err
	}
	t.startTiering()
	s.startDeletionLedger(t)
	s.startKeys(t)
	return nil
}

// startDuties starts what appends to the chain, or writes to the stores that all members share.
func (s *Set) startDuties(t *Tenant) error {
	if err := t.startWitnesses(); err != nil {
		return err
	}
	s.startConsumers(t)
	if err := errors.Join(s.startPublishing(t), s.startSnapshots(t)); err != nil {
		return err
	}
	s.startEraser(t)
	t.repeat(rotationFailed, t.rotateIfDue)
	t.startApprovals()
	s.startAccessUpkeep(t)
	return nil
}

// run starts a worker. Its context ends after the last call, and the ledger stays open until it returns.
func (t *Tenant) run(work func(context.Context)) { t.workers.Go(func() { work(t.ctx) }) }

// onClose adds a step that runs once the workers have returned, the last added first.
func (t *Tenant) onClose(closer func() error) { t.closers = append(t.closers, closer) }

func (t *Tenant) close() error {
	t.stop()
	t.workers.Wait()
	var errs []error
	for _, closer := range slices.Backward(t.closers) {
		errs = append(errs, closer())
	}
	t.closers = nil
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("close tenant %s: %w", t.Name, err)
	}
	return nil
}

// problem says why the tenant takes no appends, if it does not.
func (t *Tenant) problem() error {
	if t.Failure != nil {
		return t.Failure
	}
	return t.Ledger.Status().Unwritable
}
