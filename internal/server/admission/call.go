package admission

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A Call is one RPC, and the stream that its handler sees.
type Call struct {
	grpc.ServerStream
	Method *Method
	// Caller has passed the method's rule. It is nil in an open method.
	Caller *auth.Identity
	// Tenant is set, and is open to the caller, once the first request has been received.
	Tenant *tenant.Tenant

	gate     *Gate
	ctx      context.Context
	conn     *connection
	started  time.Time
	share    *share       // of its credential; nil in an open method
	held     Grant        // for the last request
	response *Reservation // of a unary call that answers with a large fact
	purpose  string       // as the caller states it
	request  any          // the first, in a method that gives content

	// In a cluster, lead is set if this member answers as the leader, and passedOn if another does.
	lead      *cluster.Lead
	passedOn  bool
	confirmed atomic.Bool // the lead, since the call began
	early     *opaque     // a request that was read to be passed on, before this member came to lead

	receiving atomic.Bool  // a request, or for a client's stream any further one, is yet to be let in
	unsent    atomic.Int64 // the bytes that it holds while it waits for the client
	ended     atomic.Pointer[status.Status]
	told      sync.Once

	// These are set only in a costly method.
	turn         atomic.Pointer[turns]
	sendingSince atomic.Pointer[time.Time]
}

type callKey struct{}

// CallOf returns the call that a handler's context belongs to.
func CallOf(ctx context.Context) *Call {
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

// Context is the one from which CallOf finds the call.
func (c *Call) Context() context.Context { return c.ctx }

func (g *Gate) handle(m *Method, stream grpc.ServerStream, service any, handler grpc.StreamHandler) error {
	c := &Call{ServerStream: stream, Method: m, gate: g, started: time.Now()}
	c.ctx = context.WithValue(stream.Context(), callKey{}, c)
	err := c.run(service, handler)
	if ended := c.ended.Load(); ended != nil {
		refusal.StatusOf(err, m.log) // the client has its status, but a failure still belongs in the log
		err = ended.Err()
	}
	outcome := c.Outcome(m, c.Tenant, err, c.started)
	c.Trace(m, "", c.started, outcome)
	c.tellReason(outcome)
	return outcome.Err()
}

// tellReason comes before a status is written. Its handler and End may both get there.
func (c *Call) tellReason(outcome *status.Status) {
	if reason := refusal.ReasonOf(outcome); reason != "" {
		c.told.Do(func() { c.SetTrailer(metadata.Pairs(lacunav1.ReasonKey, reason)) })
	}
}

func (c *Call) run(service any, handler grpc.StreamHandler) (err error) {
	defer refusal.RecoverAs(&err, c.gate.Log)
	if err := c.identify(); err != nil {
		return err
	}
	c.purpose = strings.Join(metadata.ValueFromIncomingContext(c.ctx, lacunav1.PurposeKey), ",")
	giveBack, err := c.takeCallSlot()
	if err != nil {
		return err
	}
	defer giveBack()
	c.receiving.Store(true)
	c.conn.add(c)
	defer c.leave()
	// Whoever revokes a token or stops the gate from here on finds the call, and ends it.
	if c.gate.stopping.Load() && c.endsAtStop() {
		return refusal.ErrStopping
	}
	if !c.Method.open {
		if err := c.Permit(c.Method, c.started); err != nil {
			return err
		}
	}
	if c.gate.Cluster != nil && !c.Method.open {
		return c.route(func() error { return handler(service, c) })
	}
	return handler(service, c)
}

func (c *Call) leave() {
	c.receiving.Store(false)
	c.held.Release()
	if queue := c.turn.Load(); queue != nil {
		queue.running.Release(1)
	}
	c.conn.remove(c)
}

// Permit is the one place where a role is checked.
func (c *Call) Permit(m *Method, now time.Time) error {
	if err := c.Caller.Check(now); err != nil {
		return err
	}
	return m.rule.Permit(c.Caller)
}

var errWrongTenant = refusal.New(codes.PermissionDenied, lacunav1.ReasonTenant, "permission denied: the credential is not for this tenant")

// TenantNamed is the one place where a tenant is checked. Only the first admin learns which exist.
func (c *Call) TenantNamed(name string) (*tenant.Tenant, error) {
	name = cmp.Or(name, c.Caller.Tenant)
	t := c.gate.Tenants.Get(name)
	switch {
	case !c.Caller.SpansTenants && (t == nil || name != c.Caller.Tenant):
		return nil, errWrongTenant
	case t == nil:
		return nil, refusal.New(codes.NotFound, lacunav1.ReasonNotFound,
			fmt.Sprintf("there is no tenant %.64q; `lacuna tenant list` shows them", name))
	case t.Failure != nil:
		return nil, refusal.New(codes.FailedPrecondition, lacunav1.ReasonTenantClosed, fmt.Sprintf("tenant %s did not open: %v", name, t.Failure))
	}
	if err := c.checkPurpose(t); err != nil {
		return nil, err
	}
	return t, nil
}

// RecvMsg receives a request, whose room lasts until the next one. The first decides the call's tenant.
func (c *Call) RecvMsg(request any) (err error) {
	c.held.Release()
	c.held = Grant{} // in case of a panic
	c.held, err = c.Receive(request)
	if err != nil {
		return err
	}
	named, ok := request.(interface{ GetTenant() string })
	if !ok || c.Tenant != nil || c.Method.rule.SpansTenants {
		return nil
	}
	if c.Method.asksForMembers() && c.Caller.SpansTenants {
		return nil // a member that has not joined has no tenant
	}
	c.Tenant, err = c.TenantNamed(named.GetTenant())
	if err != nil {
		return err
	}
	if c.Method.gives {
		c.request = request
	}
	return c.takeTurn()
}

// End gives the client a status at once, from any goroutine, and cancels the handler even if that waits for the client.
func (c *Call) End(err error) {
	outcome := refusal.StatusOf(err, c.Method.log)
	if c.ended.CompareAndSwap(nil, outcome) {
		c.tellReason(outcome)
		writeStatus(c.ctx, outcome)
	}
}
