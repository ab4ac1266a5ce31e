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
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/rotation"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	"github.com/lacuna-ledger/lacuna/internal/witness"
)

// A Tenant is one perimeter, and the work that goes on in it.
type Tenant struct {
	Name string
	// Failure says why it did not open. Its parts are then nil, and no handler sees the tenant.
	Failure   error
	Ledger    *ledger.Ledger
	Eraser    *erasure.Eraser
	Holds     *holds.Registry
	Approvals *approvals.Desk
	Consumers *consumers.Book
	Snapshots *snapshot.Keeper
	Accesses  *accesslog.Log
	Rotator   *rotation.Rotator

	config                 config.Tenant
	log                    *slog.Logger
	folder                 folder
	witnesses, noWitnesses *witness.Panel
	verification           *verifications
	schedule               schedule
	quota                  quota
	recordsDeletions       bool       // the eraser has a deletion ledger
	credentials            sync.Mutex // held from a change of its tokens until they are in force
	failures               sync.Map   // by trouble, the error of its job's last run

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	closers []func() error
}

// open makes the ledger if there is none. Unless anew is set, its stores must then be unused.
func (s *Set) open(name string, anew, waitForRoot bool) *Tenant {
	t := &Tenant{Name: name, config: s.Config.Tenants[name], log: s.Log.With("tenant", name)}
	t.ctx, t.stop = context.WithCancel(context.Background())
	if err := s.startParts(t, anew, waitForRoot); err != nil {
		return &Tenant{Name: name, Failure: errors.Join(err, t.close()), log: t.log, stop: t.stop}
	}
	t.Ledger.WatchCredentials(func(credentials []*chain.Entry) { s.tokens.Set(name, credentials) })
	return t
}

// startParts opens the ledger, and starts all that works on it.
func (s *Set) startParts(t *Tenant, anew, waitForRoot bool) (err error) {
	defer refusal.RecoverAs(&err, t.log)
	o := ledger.Options{
		Dir: s.Dir.TenantDir(t.Name), KeysDir: s.Dir.KeysDir(t.Name), Tenant: t.Name, RequireContext: t.config.RequireContext,
		Roots: s.Roots, Quota: t.quota.admit, Reserve: s.Reserve, Disk: s.Disk, Now: s.Now, Log: t.log,
	}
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
	s.readMarker(t)
	s.startQuota(t)
	t.verification = loadVerifications(s.Disk, s.Dir.VerificationPath(t.Name))
	if err := s.openAccessLog(t); err != nil {
		return err
	}
	if err := t.startWitnesses(); err != nil {
		return err
	}
	s.startConsumers(t)
	if err := errors.Join(s.startTiering(t), s.startPublishing(t), s.startSnapshots(t)); err != nil {
		return err
	}
	s.startEraser(t)
	s.startKeys(t)
	t.startApprovals()
	s.startAccessUpkeep(t)
	if isNew && anew {
		return s.retireEarlierStore(t)
	}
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
