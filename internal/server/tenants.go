package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxTenants is the most tenants that can be made in one data folder.
const maxTenants = 1024

// A tenant is one perimeter, and the work that goes on in it.
type tenant struct {
	name   string
	config config.Tenant
	log    *slog.Logger
	// failure says why it did not open. The ledger is then nil, and no handler sees the tenant.
	failure error
	ledger  *ledger.Ledger
	parts

	credentials sync.Mutex // held from a change of its tokens until they are in force
	folder      folder
	failures    sync.Map // by trouble, the error of its job's last run

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
	closers []func() error
}

// run starts a worker. Its context ends after the last call, and the ledger stays open until it returns.
func (t *tenant) run(work func(context.Context)) { t.workers.Go(func() { work(t.ctx) }) }

// onClose adds a step that runs once the workers have returned, the last added first.
func (t *tenant) onClose(closer func() error) { t.closers = append(t.closers, closer) }

func (t *tenant) close() error {
	t.stop()
	t.workers.Wait()
	var errs []error
	for _, closer := range slices.Backward(t.closers) {
		errs = append(errs, closer())
	}
	t.closers = nil
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("close tenant %s: %w", t.name, err)
	}
	return nil
}

// problem says why the tenant takes no appends, if it does not.
func (t *tenant) problem() error {
	if t.failure != nil {
		return t.failure
	}
	return t.ledger.Status().Unwritable
}

// tenants only grows while the server runs.
type tenants struct {
	creating sync.Mutex
	mu       sync.RWMutex
	byName   map[string]*tenant
}

func (ts *tenants) get(name string) *tenant {
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	return ts.byName[name]
}

func (ts *tenants) add(t *tenant) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byName == nil {
		ts.byName = map[string]*tenant{}
	}
	ts.byName[t.name] = t
}

func (ts *tenants) all() []*tenant {
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	return slices.SortedFunc(maps.Values(ts.byName), func(a, b *tenant) int { return strings.Compare(a.name, b.name) })
}

func (ts *tenants) close() error {
	var errs []error
	for _, t := range ts.all() {
		errs = append(errs, t.close())
	}
	return errors.Join(errs...)
}

// openTenants fails only if no tenant opens: one's damage does not stop the others.
func (s *Server) openTenants(names []string) error {
	var opening errgroup.Group
	opening.SetLimit(runtime.GOMAXPROCS(0))
	for _, name := range names {
		opening.Go(func() error { s.tenants.add(s.openTenant(name, s.options.New)); return nil })
	}
	_ = opening.Wait() // each failure stays with its tenant

	closed := slices.DeleteFunc(s.tenants.all(), func(t *tenant) bool { return t.failure == nil })
	if len(closed) == len(names) {
		return fmt.Errorf("open tenant %s: %w", closed[0].name, closed[0].failure)
	}
	for _, t := range closed {
		t.log.Error("the tenant did not open, and the others go on", "error", t.failure)
	}
	for name := range s.config.Tenants {
		if s.tenants.get(name) == nil {
			s.log.Warn(tenantMissing.summary, "tenant", name)
		}
	}
	return nil
}

// openTenant makes the ledger if there is none. Unless anew is set, its stores must then be unused.
func (s *Server) openTenant(name string, anew bool) *tenant {
	t := &tenant{name: name, config: s.config.Tenants[name], log: s.log.With("tenant", name)}
	t.ctx, t.stop = context.WithCancel(context.Background())
	if err := s.openLedger(t, anew); err != nil {
		t.failure = errors.Join(err, t.close())
		t.ledger = nil
		return t
	}
	t.ledger.WatchCredentials(func(credentials []*chain.Entry) { s.tokens.Set(name, credentials) })
	return t
}

func (s *Server) openLedger(t *tenant, anew bool) (err error) {
	defer recoverAs(&err, t.log)
	o := ledger.Options{
		Dir: s.dir.TenantDir(t.name), KeysDir: s.dir.KeysDir(t.name), Tenant: t.name, RequireContext: t.config.RequireContext,
		Reserve: s.reserve, Disk: s.options.Disk, Now: s.options.Now, Log: t.log,
	}
	isNew := !ledger.Exists(o.Dir) && !ledger.IsRestoring(o.Dir)
	if isNew && !anew {
		if err := s.checkNewLedger(t.name); err != nil {
			return err
		}
	}
	if t.ledger, err = ledger.Open(o); err != nil {
		return err
	}
	t.onClose(t.ledger.Close)
	if err := s.equip(t); err != nil {
		return err
	}
	if isNew && anew {
		return s.retireEarlierStore(t)
	}
	return nil
}

func (s *Server) createTenant(name string, anew bool) (*tenant, error) {
	if err := datadir.ValidateTenant(name); err != nil {
		return nil, err
	}
	s.tenants.creating.Lock()
	defer s.tenants.creating.Unlock()
	if s.tenants.get(name) != nil {
		return nil, refuse(codes.AlreadyExists, lacunav1.ReasonExists, fmt.Sprintf("tenant %s exists already", name))
	}
	if len(s.tenants.all()) >= maxTenants {
		return nil, &chain.FieldError{Field: "tenant", Problem: fmt.Sprintf("would pass the limit of %d tenants", maxTenants)}
	}
	t := s.openTenant(name, anew || s.options.New)
	if t.failure != nil {
		return nil, refuse(codes.FailedPrecondition, lacunav1.ReasonTenantClosed, fmt.Sprintf("open tenant %s: %v", name, t.failure))
	}
	s.tenants.add(t)
	t.log.Info("made a tenant")
	return t, nil
}
