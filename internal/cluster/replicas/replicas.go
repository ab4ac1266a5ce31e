// Package replicas keeps a member's copy of each tenant's ledger in step with the Raft log.
// The log has entries and sealed blobs. Secrets and large blobs travel beside it.
//
//	replicas.go  applies what is committed
//	prepare.go   fetches what a message cites, before Raft may acknowledge it
//	fetch.go     asks another member; serve.go answers
//	janitor.go   destroys what the cluster has given up, and mends a copy that is behind
//	damage.go    gives up a damaged copy for another member's
//	lead.go      proposes a leader's groups and leases
package replicas

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/state"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// Host is the daemon that serves the ledgers.
type Host interface {
	// LedgerOptions says where a tenant's ledger is.
	LedgerOptions(tenant string) ledger.Options
	// OpenLedger opens one, ready for its content to be read. It fails with [ledger.ErrUnopened] for damage.
	OpenLedger(ledger.Options) (*ledger.Ledger, error)
	// Serve is given a ledger once the cluster has its tenant. After a success it stays open until the set is closed.
	Serve(tenant string, l *ledger.Ledger) error
	// Verify verifies a served tenant deeply. Every such verification tells [Set.NoteVerification] its outcome.
	Verify(ctx context.Context, tenant string) error
}

// Options are all required.
type Options struct {
	ID   uint64
	Host Host
	// Dial returns the connection to another member's [clusterv1.ReplicaServiceServer].
	Dial func(member uint64) (*grpc.ClientConn, error)
	Log  *slog.Logger
}

// Set is a member's replicas, and the [consensus.Machine] of its node. It is safe for concurrent use.
type Set struct {
	options Options
	// node is nil until Start. reign is the last one that Lead was given.
	node  atomic.Pointer[consensus.Node]
	reign atomic.Pointer[consensus.Reign]
	// unsound counts the replicas that have a problem.
	unsound atomic.Int32

	ctx     context.Context //nolint:containedctx // the janitors' lifetime
	stop    context.CancelFunc
	workers sync.WaitGroup

	// preparing is held from the fetches for a message until Raft has it. term is the highest of those messages.
	preparing sync.Mutex
	term      uint64

	mu     sync.RWMutex
	byName map[string]*replica
}

// A replica is one tenant's ledger on this member.
type replica struct {
	set  *Set
	name string
	log  *slog.Logger
	// ledger is nil until it has opened. Once it is served it is never replaced.
	ledger atomic.Pointer[ledger.Ledger]
	served atomic.Bool
	// damaged is set while the last deep verification has findings, or a fetch has met damage since. condemned is set once the copy is to go.
	damaged, condemned atomic.Bool

	// fetching is held while the ledger is made, opened or given what it lacks.
	fetching sync.Mutex
	// mustReopen is set from when a ledger that is not served is given entries until it is closed. fetching guards it.
	mustReopen bool
	files      singleflight.Group // of large blobs, by number
	// forgetting is held while secrets are destroyed.
	forgetting    sync.Mutex
	forgetFailure fault.Last
	wake          chan struct{}

	// mu is held while a committed command is applied.
	mu sync.Mutex
	// agreed is nil until the tenant's creation is committed.
	agreed *clusterv1.Tenant
	// problem says why the ledger lacks some of that. The member then neither acknowledges nor leads.
	problem error
}

// New returns a set that has opened nothing yet.
func New(o Options) *Set {
	s := &Set{options: o, byName: map[string]*replica{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Start gives the set its node, before that runs.
func (s *Set) Start(node *consensus.Node) { s.node.Store(node) }

// Stop ends the work in the background. The node has stopped.
func (s *Set) Stop() {
	s.mu.Lock()
	s.stop() // under mu, so that no janitor starts after it
	s.mu.Unlock()
	s.workers.Wait()
}

// Close closes the ledgers, after Stop. Nothing may use them any more.
func (s *Set) Close() error {
	var errs []error
	for _, r := range s.all() {
		err := r.closeLedger()
		if r.condemned.Load() {
			err = r.destroy() // what did not close cleanly is gone too
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r *replica) closeLedger() error {
	r.mustReopen = false
	if l := r.ledger.Swap(nil); l != nil {
		return l.Close()
	}
	return nil
}

func (s *Set) get(name string) *replica {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName[name]
}

// getOrAdd does not open the ledger.
func (s *Set) getOrAdd(name string) *replica {
	if r := s.get(name); r != nil {
		return r
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName[name] == nil {
		r := &replica{set: s, name: name, log: s.options.Log.With("tenant", name), wake: make(chan struct{}, 1)}
		s.byName[name] = r
		if s.ctx.Err() == nil {
			s.workers.Go(func() { r.runJanitor(s.ctx) })
		}
	}
	return s.byName[name]
}

func (s *Set) all() []*replica {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.byName))
}

// Reset takes in every tenant.
func (s *Set) Reset(tenants map[string]*clusterv1.Tenant) {
	for name, t := range tenants {
		s.getOrAdd(name).reset(t)
	}
}

func (r *replica) reset(t *clusterv1.Tenant) {
	var err error
	// Mending can take hours, and the node must not wait for it.
	if _, problem := r.standing(); problem == nil && !r.served.Load() {
		err = r.serveIfWhole(t)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agreed = t
	if err == nil {
		err = r.checkServed(t)
	}
	r.setProblem(err)
	r.wakeJanitor()
}

// check says what the ledger lacks of a state.
func (r *replica) check(t *clusterv1.Tenant) error {
	l := r.ledger.Load()
	switch {
	case l == nil:
		return errors.New("its ledger is not open")
	case !hasID(l, t.GetLedger()):
		return fmt.Errorf("its folder holds ledger %s, which is not the cluster's", l.ID())
	case uint64(l.Size()) < t.GetSize():
		return fmt.Errorf("it has %d of %d entries", l.Size(), t.GetSize())
	case uint64(l.Keys().End()) < t.GetCited():
		return errors.New("its keys are older than its entries")
	}
	if head := l.Head(); uint64(head.Size) == t.GetSize() && !bytes.Equal(head.Last[:], t.GetLast()) {
		return errors.New("its last entry is not the cluster's")
	}
	return nil
}

func (r *replica) checkServed(t *clusterv1.Tenant) error {
	if err := r.check(t); err != nil || r.served.Load() {
		return err
	}
	return errors.New("its ledger is being opened")
}

func hasID(l *ledger.Ledger, id []byte) bool {
	own := l.ID()
	return bytes.Equal(own[:], id)
}

func ledgerIDOf(t *clusterv1.Tenant) chain.LedgerID { return chain.LedgerID(t.GetLedger()) }

// serveIfWhole gives the ledger to the host, if it has all that a state says.
func (r *replica) serveIfWhole(t *clusterv1.Tenant) error {
	r.fetching.Lock()
	defer r.fetching.Unlock()
	if _, err := r.open(); err != nil {
		return err
	}
	if err := r.check(t); err != nil || r.served.Load() {
		return err
	}
	if r.mustReopen {
		return errors.New("its ledger is being fetched")
	}
	if err := r.set.options.Host.Serve(r.name, r.ledger.Load()); err != nil {
		return err
	}
	r.served.Store(true)
	return nil
}

// setProblem is called with mu held.
func (r *replica) setProblem(err error) {
	switch {
	case err != nil && r.problem == nil:
		r.set.unsound.Add(1)
		r.log.Error("this member lacks part of a tenant, and neither acknowledges nor leads until it has fetched that", "error", err)
		r.wakeJanitor()
	case err == nil && r.problem != nil:
		r.set.unsound.Add(-1)
		r.log.Info("this member has all of the tenant again")
	}
	r.problem = err
}

// Apply takes in a committed command.
func (s *Set) Apply(c *clusterv1.Command, body []byte, t *clusterv1.Tenant) {
	if t == nil {
		return
	}
	r := s.getOrAdd(t.GetName())
	if c.GetCreation() != nil {
		r.reset(t)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.agreed = t
	if c.GetGroup() == nil {
		r.wakeJanitor()
	} else if r.problem == nil {
		r.setProblem(r.receive(c.GetGroup(), body))
	}
}

// receive is the step at which a committed group becomes visible, on the leader too.
func (r *replica) receive(g *clusterv1.Group, body []byte) error {
	l := r.ledger.Load()
	if uint64(l.Size()) >= g.GetNext() {
		return nil // it was flushed before a restart, or fetched
	}
	// All of this was here when the member acknowledged the entry, unless its folder has lost it since.
	if uint64(l.Keys().End()) < g.GetEndBlob() {
		return errors.New("it lacks secrets that an entry cites")
	}
	for _, number := range g.GetLarge() {
		has, err := l.Blobs().HasChunks(chain.BlobNumber(number))
		if !has && l.Blobs().HasSecret(chain.BlobNumber(number)) {
			return errors.Join(fmt.Errorf("it lacks the file of blob %d", number), err)
		}
	}
	group, ok := state.DecodeGroupAliased(body)
	if !ok {
		return errors.New("a committed group does not decode")
	}
	err := l.Receive(chain.Seq(g.GetFirst()), group)
	if l.ShreddedSince(chain.Seq(g.GetFirst())) {
		r.wakeJanitor()
	}
	return err
}

// standing returns what the cluster has agreed of the tenant, and why the ledger lacks some of it.
func (r *replica) standing() (_ *clusterv1.Tenant, problem error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.problem != nil {
		return r.agreed, fmt.Errorf("tenant %s: %w", r.name, r.problem)
	}
	return r.agreed, nil
}

// Flush makes all that was applied durable without the Raft log.
func (s *Set) Flush() error {
	if err := s.Problem(); err != nil {
		return err
	}
	for _, r := range s.all() {
		if !r.served.Load() {
			continue
		}
		if err := r.ledger.Load().Flush(); err != nil {
			return fmt.Errorf("tenant %s: %w", r.name, err)
		}
	}
	return nil
}

// MayLead reports whether the member has all that it was given.
func (s *Set) MayLead() bool { return s.unsound.Load() == 0 }

// Problem says why it has not.
func (s *Set) Problem() error {
	if s.MayLead() {
		return nil
	}
	var errs []error
	for _, r := range s.all() {
		_, problem := r.standing()
		errs = append(errs, problem)
	}
	return errors.Join(errs...)
}

// Progress returns how far each tenant's ledger has come.
func (s *Set) Progress() map[string]*clusterv1.Progress {
	all := map[string]*clusterv1.Progress{}
	for _, r := range s.all() {
		if l := r.ledger.Load(); l != nil {
			all[r.name] = &clusterv1.Progress{Size: uint64(l.Size()), Shredded: uint64(l.ShreddedBefore())}
		}
	}
	return all
}

// Incomplete returns, by tenant, the erasures that have no completion here.
func (s *Set) Incomplete() map[string][]chain.Seq {
	all := map[string][]chain.Seq{}
	for _, r := range s.all() {
		if r.served.Load() {
			all[r.name] = r.ledger.Load().Standing().Incomplete()
		}
	}
	return all
}
