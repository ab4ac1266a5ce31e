package tenant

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
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxTenants is the most tenants that can be made in one data folder.
const maxTenants = 1024

// Options are what the tenants of a daemon have in common. All are required.
type Options struct {
	Dir    datadir.Dir
	Config config.Config
	// New begins ledgers although their configured stores hold others.
	New bool

	Roots keyring.Roots
	// GiveUp ends the wait for a key service. It may be nil.
	GiveUp  <-chan struct{}
	Reserve *durable.Reserve
	Disk    durable.Disk
	Now     func() time.Time
	Log     *slog.Logger
}

// A Set is the tenants of a daemon. It only grows.
type Set struct {
	Options
	ctx    context.Context
	tokens *auth.Tokens
	// largePlans lets one large erasure at a time, of all tenants, be planned.
	largePlans *semaphore.Weighted

	// cluster is nil in a single daemon.
	cluster *cluster.Cluster
	host    *Host

	creating sync.Mutex
	mu       sync.RWMutex
	byName   map[string]*Tenant
}

// NewSet returns an empty set. The end of ctx ends its waits for the stores of a new ledger.
func NewSet(ctx context.Context, o Options) *Set {
	return &Set{Options: o, ctx: ctx, largePlans: semaphore.NewWeighted(1), byName: map[string]*Tenant{}}
}

// Get returns nil if there is no such tenant.
func (s *Set) Get(name string) *Tenant {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

// All returns the tenants in the order of their names, open or not.
func (s *Set) All() []*Tenant {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *Tenant) int { return strings.Compare(a.Name, b.Name) })
}

func (s *Set) add(t *Tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName[t.Name] = t
}

// Writable reports whether every tenant takes appends.
func (s *Set) Writable() bool {
	return !slices.ContainsFunc(s.All(), func(t *Tenant) bool { return t.problem() != nil })
}

// AnyClosed reports whether a tenant did not open.
func (s *Set) AnyClosed() bool {
	return slices.ContainsFunc(s.All(), func(t *Tenant) bool { return t.Failure != nil })
}

// Close closes every tenant. No call may be under way.
func (s *Set) Close() error {
	var errs []error
	for _, t := range s.All() {
		errs = append(errs, t.close())
	}
	return errors.Join(errs...)
}

// Open opens tenants, and from then on keeps their credentials in tokens.
// It fails only if none opens: one's damage does not stop the others.
func (s *Set) Open(names []string, tokens *auth.Tokens) error {
	s.tokens = tokens
	var opening errgroup.Group
	opening.SetLimit(runtime.GOMAXPROCS(0))
	for _, name := range names {
		opening.Go(func() error {
			s.add(s.open(name, s.New, true))
			return nil
		})
	}
	_ = opening.Wait() // each failure stays with its tenant

	closed := slices.DeleteFunc(s.All(), func(t *Tenant) bool { return t.Failure == nil })
	if len(closed) == len(names) {
		return fmt.Errorf("open tenant %s: %w", closed[0].Name, closed[0].Failure)
	}
	for _, t := range closed {
		t.log.Error("the tenant did not open, and the others go on", "error", t.Failure)
	}
	for _, name := range s.missing() {
		s.Log.Warn(tenantMissing.Summary, "tenant", name)
	}
	return nil
}

// Create makes a tenant. Unless anew is set, its stores must be unused.
func (s *Set) Create(name string, anew bool) (*Tenant, error) {
	if err := datadir.ValidateTenant(name); err != nil {
		return nil, err
	}
	s.creating.Lock()
	defer s.creating.Unlock()
	if s.Get(name) != nil {
		return nil, refusal.New(codes.AlreadyExists, lacunav1.ReasonExists, fmt.Sprintf("tenant %s exists already", name))
	}
	if len(s.All()) >= maxTenants {
		return nil, &chain.FieldError{Field: "tenant", Problem: fmt.Sprintf("would pass the limit of %d tenants", maxTenants)}
	}
	if s.host != nil {
		return s.host.create(name, anew || s.New)
	}
	t := s.open(name, anew || s.New, false)
	if t.Failure != nil {
		return nil, errNotOpened(t)
	}
	s.add(t)
	t.log.Info("made a tenant")
	return t, nil
}

func errNotOpened(t *Tenant) error {
	return refusal.New(codes.FailedPrecondition, lacunav1.ReasonTenantClosed, fmt.Sprintf("open tenant %s: %v", t.Name, t.Failure))
}

// missing returns the configured tenants that have no folder.
func (s *Set) missing() []string {
	names := slices.Sorted(maps.Keys(s.Config.Tenants))
	return slices.DeleteFunc(names, func(name string) bool { return s.Get(name) != nil })
}

// Check returns the one trouble of the set itself.
func (s *Set) Check() Check {
	if missing := s.missing(); len(missing) > 0 {
		return Check{tenantMissing, errors.New(strings.Join(missing, "; "))}
	}
	return Check{Trouble: tenantMissing}
}
