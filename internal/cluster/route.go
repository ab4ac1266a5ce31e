package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

var (
	// ErrNoLeader reports a call that was not carried out. ErrLeadLost wraps it too.
	ErrNoLeader = errors.New("the cluster has no leader")
	// ErrLeadLost reports a call that may have been.
	ErrLeadLost = fmt.Errorf("%w, or another than when this call began; what it wrote may or may not have landed", ErrNoLeader)
	// ErrNotLeader refuses a call that another member has passed on. Nothing was done, and that one tries again.
	ErrNotLeader = errors.New("this member does not lead")
)

// routes knows where a call goes now.
type routes struct {
	mu sync.Mutex
	// changed is closed, and replaced, whenever a waiting call should look again.
	changed chan struct{}

	term, leader uint64
	since        time.Time
	// reign ends a little after the leader has changed, when its last answers have had time to arrive.
	reign    context.Context //nolint:containedctx // the relayed calls' lifetime
	endReign context.CancelFunc

	// lead is this member's last. It takes calls while serving is set and draining is not.
	lead              *Lead
	serving, draining bool
}

func (r *routes) start() {
	r.changed = make(chan struct{})
	r.since = time.Now()
	r.reign, r.endReign = context.WithCancel(context.Background())
}

// announce is called with mu held.
func (r *routes) announce() {
	close(r.changed)
	r.changed = make(chan struct{})
}

// setLeader reports whether there is a new one.
func (r *routes) setLeader(view consensus.View, grace time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if view.Leader == r.leader && (view.Term == r.term || view.Leader == 0) {
		return false
	}
	time.AfterFunc(grace, r.endReign)
	r.reign, r.endReign = context.WithCancel(context.Background())
	r.term = view.Term
	r.leader = view.Leader
	r.since = time.Now()
	r.announce()
	return view.Leader != 0
}

func (r *routes) begin(l *Lead) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lead = l
}

func (r *routes) current() *Lead {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lead
}

// serve lets calls into a lead, or with nil into none.
func (r *routes) serve(l *Lead) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serving = l != nil
	r.announce()
}

// drain holds new calls back until resume, and waits a while for the brief ones that a lead has let in.
func (r *routes) drain(l *Lead, patience time.Duration) (resume func()) {
	impatient := time.After(patience)
	r.mu.Lock()
	r.draining = true
	for waiting := true; waiting && l.brief > 0; {
		changed := r.changed
		r.mu.Unlock()
		select {
		case <-changed:
		case <-impatient:
			waiting = false
		}
		r.mu.Lock()
	}
	r.mu.Unlock()
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.draining = false
		r.announce()
	}
}

// A Route says who answers a call: this member, or the leader at the end of a connection.
type Route struct {
	// Lead is set if this member does. Leave must follow.
	Lead  *Lead
	brief bool

	Leader *grpc.ClientConn
	// Reign ends once that one no longer leads.
	Reign context.Context //nolint:containedctx // the call's lifetime
}

// Leave says that a call which this member answered is over.
func (route Route) Leave() {
	l := route.Lead
	defer l.calls.Done()
	if !route.brief {
		return
	}
	r := &l.cluster.routes
	r.mu.Lock()
	defer r.mu.Unlock()
	l.brief--
	if l.brief == 0 && r.draining {
		r.announce()
	}
}

// A Caller describes a call that needs the leader.
type Caller struct {
	Began time.Time
	// Brief is set for a call that ends by itself, and so is waited for before the lead is handed over.
	Brief bool
	// Relayed is set if another member has passed it on. It is never passed on again.
	Relayed bool
}

// Route waits for about as long as an election takes, and not at all once that has failed.
func (c *Cluster) Route(ctx context.Context, call Caller) (Route, error) {
	r := &c.routes
	for {
		r.mu.Lock()
		if r.serving && !r.draining && r.lead.Err() == nil {
			defer r.mu.Unlock()
			r.lead.calls.Add(1)
			if call.Brief {
				r.lead.brief++
			}
			return Route{Lead: r.lead, brief: call.Brief}, nil
		}
		leader, reign, since, changed := r.leader, r.reign, r.since, r.changed
		r.mu.Unlock()

		deadline := call.Began.Add(c.patience())
		switch {
		case leader == c.self.GetId():
			// It is about to serve or to hand over. A majority follows it, or it would have stepped down.
			deadline = deadline.Add(foundingPatience)
		case call.Relayed:
			return Route{}, ErrNotLeader
		case leader != 0:
			conn, err := c.network.Client(leader, clusterv1.Lane_LANE_CALLS)
			if err == nil {
				return Route{Leader: conn, Reign: reign}, nil
			}
		case since.Before(call.Began):
			deadline = since.Add(c.patience())
		}
		select {
		case <-changed:
		case <-time.After(time.Until(deadline)):
			return Route{}, c.noLeader()
		case <-ctx.Done():
			return Route{}, ctx.Err()
		}
	}
}

// Retry pauses before a call that reached no leader is routed again. It fails once the call has waited long enough.
func (c *Cluster) Retry(ctx context.Context, call Caller) error {
	if time.Since(call.Began) > c.patience() {
		return c.noLeader()
	}
	select {
	case <-time.After(c.timeout / 64):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Cluster) noLeader() error {
	if c.joined.Load() == nil {
		return fmt.Errorf("%w: member %s belongs to none yet; `lacuna cluster status` says why", ErrNoLeader, c.self.GetName())
	}
	return fmt.Errorf("%w that member %s can reach, so it may have lost its majority; `lacuna cluster status` shows who answers",
		ErrNoLeader, c.self.GetName())
}

// Leader returns the leader's name, or "" while this member knows of none.
func (c *Cluster) Leader() string {
	r := &c.routes
	r.mu.Lock()
	leader := r.leader
	r.mu.Unlock()
	return c.network.Name(leader)
}

// TermAsLeader returns the term in which this member leads, as far as it knows, or 0.
func (c *Cluster) TermAsLeader() uint64 {
	r := &c.routes
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leader != c.self.GetId() {
		return 0
	}
	return r.term
}

// CatchUp returns once this member's ledgers have all that was committed when it was called.
func (c *Cluster) CatchUp(ctx context.Context) error {
	call := Caller{Began: time.Now()}
	route, err := c.Route(ctx, call)
	if err != nil {
		return err
	}
	if route.Lead != nil {
		defer route.Leave()
		return route.Lead.Confirm(ctx, call.Began)
	}
	waiting, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	if c.joined.Load().node.CatchUp(waiting) != nil || !c.replicas.MayLead() {
		return errors.Join(ctx.Err(), fmt.Errorf("%w that member %s has caught up with; try another member", ErrNoLeader, c.self.GetName()))
	}
	return nil
}
