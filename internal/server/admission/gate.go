// Package admission decides which calls run, and bounds the memory that they take.
// A call goes through these files:
//
//	method.go     puts the gate before its handler
//	identify.go   turns a token or a certificate into an identity
//	call.go       checks the method's rule and the tenant
//	route.go      in a cluster, finds the leader; relay.go passes the call on to it
//	weigh.go      says how much memory its request will take
//	requests.go   lets the request in, holds it back or sheds it
//	account.go    puts what a response gives, or the refusal, into the access log
//	responses.go  bounds what waits for the client
//	trace.go      records its span
package admission

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	"github.com/lacuna-ledger/lacuna/internal/server/traces"
)

// Options are what a gate needs. All but Traces and Cluster are required.
type Options struct {
	Limits  config.Limits
	Tenants *tenant.Set
	Tokens  *auth.Tokens
	Issuers *auth.Issuers
	Clients []config.Client
	Metrics prometheus.Registerer
	Log     *slog.Logger
	Traces  *traces.Tracer
	Cluster *cluster.Cluster
	// Here is what the leader is told of this member with each call.
	Here Member
}

// A Gate stands before every call. It bounds the memory that callers can claim, in these parts:
//
//	arriving    requests read from sockets and not yet let in; past the limit they are shed
//	working     requests in handlers; past the limit the next waits, and counts as arriving
//	early       batches that wait for the fact that they follow; past the limit they wait as arriving
//	responses   large facts on their way to a client; past the limit the next waits
//	unsent      pages of streams that wait for a client; past the limit those streams are ended
//	queued      pages that gRPC has taken and not written; past the limit a stream that would add to them is ended
//
// Each tenant has a [share], so that the one that causes a shortage is the one that feels it.
type Gate struct {
	Options
	slowClient             time.Duration
	maxArriving, maxUnsent int64
	meters                 meters
	stopping               atomic.Bool

	calls, uploads slots
	// anonymous counts the calls that need no credential, so that they cannot crowd out the others.
	anonymous                  slots
	arriving, unsent, reserved atomic.Int64 // bytes
	working, responses         *budget
	// bodies is like working, and relayed like responses, for what passes through the HTTP port.
	bodies, relayed *budget
	early           *semaphore.Weighted
	shares          sync.Map // by tenant

	mu          sync.Mutex
	connections map[*connection]struct{}
	spared      *Call // by the last shedding
}

// New returns a gate. Calls that take too long are ended only while Patrol runs.
func New(o Options) (*Gate, error) {
	if err := checkWriteStatus(); err != nil {
		return nil, err
	}
	third := int64(o.Limits.InFlightMiB) << 20 / 3
	return &Gate{
		Options: o, slowClient: time.Duration(o.Limits.SlowClient), maxArriving: 2 * third, maxUnsent: 2 * third,
		meters:    newMeters(o.Metrics),
		calls:     slots{what: "calls", limit: int64(o.Limits.Calls)},
		anonymous: slots{what: "calls", limit: int64(o.Limits.Calls)},
		uploads:   slots{what: "uploads", limit: int64(o.Limits.Uploads)},
		working:   newBudget(third), responses: newBudget(third), bodies: newBudget(third / 2), relayed: newBudget(third / 2),
		early: semaphore.NewWeighted(third), connections: map[*connection]struct{}{},
	}, nil
}

// Load is the calls under way, and the bytes of requests and of responses that wait.
type Load struct{ Calls, Arriving, Unsent int64 }

// Load returns the present load.
func (g *Gate) Load() Load {
	return Load{g.calls.taken.Load(), g.arriving.Load(), g.unsent.Load() + g.reserved.Load()}
}

// Stop ends streams, and refuses further ones.
func (g *Gate) Stop() {
	g.stopping.Store(true)
	g.eachCall(func(c *Call) {
		if c.endsAtStop() {
			c.End(refusal.ErrStopping)
		}
	})
}

// endsAtStop spares a member's streams that end by themselves, so that a rolling restart fails no read or upload.
func (c *Call) endsAtStop() bool {
	if c.gate.Cluster != nil {
		return c.Method.endless
	}
	return c.Method.streams()
}

// eachCall runs do, which must not wait, on every call.
func (g *Gate) eachCall(do func(*Call)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for conn := range g.connections {
		conn.eachCall(do)
	}
}

// Patrol ends what has lapsed or stalled, until ctx ends.
func (g *Gate) Patrol(ctx context.Context) {
	ticks := time.Tick(250 * time.Millisecond)
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			g.EndLapsed(now)
			g.eachCall(func(c *Call) { c.endIfSlow(now) })
			g.closeStalled(now)
		}
	}
}

// EndLapsed ends the streams whose credential has expired or was revoked.
func (g *Gate) EndLapsed(now time.Time) {
	g.eachCall(func(c *Call) {
		if c.Caller == nil || !c.Method.streams() {
			return
		}
		if err := c.Caller.Check(now); err != nil {
			c.End(err)
		}
	})
}

// endIfSlow ends a call whose request is overdue, or that stalls in a turn that others wait for.
func (c *Call) endIfSlow(now time.Time) {
	limit := c.gate.slowClient
	if !c.Method.clientStreams && c.receiving.Load() && now.Sub(c.started) > limit {
		c.turnAway(refusal.Overloaded("the request did not arrive and find room within limits.slow_client (%s)", limit))
	}
	queue := c.turn.Load()
	since := c.sendingSince.Load()
	if queue != nil && since != nil && queue.waiting.Load() > 0 && now.Sub(*since) > limit {
		c.End(refusal.Overloaded("the client took nothing for limits.slow_client (%s), and other calls wait for their turn", limit))
	}
}

func (g *Gate) closeStalled(now time.Time) {
	g.mu.Lock()
	connections := slices.Collect(maps.Keys(g.connections))
	g.mu.Unlock()
	for _, conn := range connections {
		if conn.stalled(now, g.slowClient) {
			_ = conn.Close() // only the client that is cut off could care
		}
	}
}
