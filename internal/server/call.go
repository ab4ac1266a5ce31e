package server

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A method is what each of its calls would otherwise look up.
type method struct {
	name string // "/package.Service/Method"
	rule auth.Rule
	// open is set for the health check, which needs no credential.
	open                         bool
	clientStreams, serverStreams bool
	costly                       bool // its calls take turns
	meter                        *meter
}

func (s *Server) newMethod(fullName string) *method {
	m := &method{name: fullName, meter: s.metrics.meter(fullName)}
	name := protoreflect.FullName(strings.ReplaceAll(fullName[1:], "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if described, ok := found.(protoreflect.MethodDescriptor); ok {
		m.rule, m.clientStreams, m.serverStreams = auth.RuleOf(described), described.IsStreamingClient(), described.IsStreamingServer()
	}
	_, m.costly = costlyMethods[fullName]
	m.open = strings.HasPrefix(fullName, "/grpc.health.")
	if strings.HasPrefix(fullName, "/grpc.reflection.") {
		m.rule.Roles = auth.AnyRole
	}
	return m
}

// A registrar puts [Server.handle] in front of every method. It registers unary
// methods as streams, which is the same on the wire, so that no request is read
// before its caller is known.
type registrar struct {
	*grpc.Server
	s *Server
}

func (r registrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	guarded := grpc.ServiceDesc{ServiceName: desc.ServiceName, HandlerType: desc.HandlerType, Metadata: desc.Metadata}
	streams := append([]grpc.StreamDesc(nil), desc.Streams...)
	for _, unary := range desc.Methods {
		var intercept grpc.UnaryServerInterceptor
		if "/"+desc.ServiceName+"/"+unary.MethodName == lacunav1.LedgerService_Get_FullMethodName {
			intercept = getWithRoom
		}
		streams = append(streams, grpc.StreamDesc{StreamName: unary.MethodName, Handler: func(service any, stream grpc.ServerStream) error {
			response, err := unary.Handler(service, stream.Context(), stream.RecvMsg, intercept)
			if err != nil {
				return err
			}
			return stream.SendMsg(response)
		}})
	}
	for _, stream := range streams {
		m, handler := r.s.newMethod("/"+desc.ServiceName+"/"+stream.StreamName), stream.Handler
		stream.Handler = func(service any, stream grpc.ServerStream) error { return r.s.handle(m, stream, service, handler) }
		guarded.Streams = append(guarded.Streams, stream)
	}
	r.Server.RegisterService(&guarded, service)
}

// A call is one RPC, and the stream that its handler sees.
type call struct {
	grpc.ServerStream
	// Identity is the caller, who has passed the method's rule. It is nil in an open method.
	*auth.Identity
	// tenant is set, and is open to the caller, once the first request has been received.
	tenant *tenant

	s       *Server
	method  *method
	ctx     context.Context
	conn    *connection
	started time.Time
	share   *share // of its credential; nil in an open method
	held    grant  // for the last request

	receiving atomic.Bool  // a request, or for a client's stream any further one, is yet to be let in
	unsent    atomic.Int64 // the bytes that it holds while it waits for the client
	ended     atomic.Pointer[status.Status]

	// These are set only in a costly method.
	turn         atomic.Pointer[turns]
	sendingSince atomic.Pointer[time.Time]
}

type callKey struct{}

// callOf returns the call that a handler's context belongs to.
func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

func (s *Server) handle(m *method, stream grpc.ServerStream, service any, handler grpc.StreamHandler) error {
	c := &call{ServerStream: stream, s: s, method: m, started: time.Now()}
	c.ctx = context.WithValue(stream.Context(), callKey{}, c)
	outcome := s.statusOf(m, c.run(service, handler))
	if ended := c.ended.Load(); ended != nil {
		outcome = ended
	}
	m.meter.observe(outcome.Code(), c.started)
	return outcome.Err()
}

func (c *call) run(service any, handler grpc.StreamHandler) (err error) {
	defer recoverAs(&err, c.s.log)
	if err := c.identify(); err != nil {
		return err
	}
	if err := c.s.bounds.enter(c); err != nil {
		return err
	}
	defer c.s.bounds.leave(c)
	// Whoever revokes a token or stops the server from here on finds the call, and ends it.
	if c.s.ctx.Err() != nil && c.method.streams() {
		return errStopping
	}
	if !c.method.open {
		if err := c.permit(c.method, c.started); err != nil {
			return err
		}
	}
	return handler(service, c)
}

func (m *method) streams() bool { return m.clientStreams || m.serverStreams }

// permit is the one place where a role is checked.
func (c *call) permit(m *method, now time.Time) error {
	if err := c.Check(now); err != nil {
		return err
	}
	return m.rule.Permit(c.Identity)
}

var errWrongTenant = refuse(codes.PermissionDenied, lacunav1.ReasonTenant, "permission denied: the credential is not for this tenant")

// tenantNamed is the one place where a tenant is checked. Only the first admin learns which exist.
func (c *call) tenantNamed(name string) (*tenant, error) {
	if name == "" {
		name = c.Tenant
	} else if name != c.Tenant && !c.SpansTenants {
		return nil, errWrongTenant
	}
	switch t := c.s.tenants.get(name); {
	case t == nil && c.SpansTenants:
		return nil, refuse(codes.NotFound, lacunav1.ReasonNotFound, fmt.Sprintf("there is no tenant %.64q; `lacuna tenant list` shows them", name))
	case t == nil:
		return nil, errWrongTenant
	case t.failure != nil:
		return nil, refuse(codes.FailedPrecondition, lacunav1.ReasonTenantClosed, fmt.Sprintf("tenant %s did not open: %v", name, t.failure))
	default:
		return t, nil
	}
}

func (c *call) Context() context.Context { return c.ctx }

func (c *call) RecvMsg(request any) (err error) {
	c.held.release()
	c.held = grant{}
	c.held, err = c.receive(request)
	if err != nil {
		return err
	}
	named, ok := request.(interface{ GetTenant() string })
	if !ok || c.tenant != nil || c.method.rule.SpansTenants {
		return nil
	}
	c.tenant, err = c.tenantNamed(named.GetTenant())
	if err != nil {
		return err
	}
	return c.takeTurn()
}

// receive returns the room that the request holds, which the caller must release even after an error.
func (c *call) receive(request any) (grant, error) {
	in := inbound{message: request}
	if err := c.ServerStream.RecvMsg(&in); err != nil {
		return grant{}, err
	}
	c.conn.took(in.size)
	if in.err != nil {
		return grant{}, in.err
	}
	if in.tenant == "" && c.tenant != nil {
		in.tenant = c.tenant.name // only the first message of an upload names it
	}
	held, err := c.s.bounds.admit(c, &in)
	if err != nil {
		return grant{}, err
	}
	if !c.method.clientStreams && !c.receiving.Swap(false) {
		return held, overloaded(c.s.bounds.tooManyArriving()) // turnAway came first
	}
	return held, in.finishDecoding()
}

// turnAway ends a call unless its one request has been let in: a client that is
// told of an overload relies on nothing having been done.
func (c *call) turnAway(err error) {
	if c.receiving.Swap(false) {
		c.end(err)
	}
}

func (c *call) SendMsg(response any) error {
	if _, hasRoom := response.(parcelled); hasRoom || !c.method.serverStreams {
		return c.ServerStream.SendMsg(response)
	}
	if c.method.costly {
		c.sendingSince.Store(new(time.Now()))
		defer c.sendingSince.Store(nil)
	}
	out := &outbound{message: response, call: c}
	err := c.ServerStream.SendMsg(out)
	c.s.bounds.dropUnsent(c, out.size)
	return err
}

// end gives the client a status at once, from any goroutine, and cancels the
// handler even if that waits for the client. gRPC has no public way to do both.
func (c *call) end(err error) {
	outcome := c.s.statusOf(c.method, err)
	stream, _ := grpc.ServerTransportStreamFromContext(c.ctx).(interface{ WriteStatus(*status.Status) error })
	if c.ended.CompareAndSwap(nil, outcome) {
		_ = stream.WriteStatus(outcome) // it fails only if the client has gone
	}
}
