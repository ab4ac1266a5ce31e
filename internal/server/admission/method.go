package admission

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/server/given"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A Method is what each of its calls would otherwise look up.
type Method struct {
	name string // "/package.Service/Method"
	rule auth.Rule
	// open is set for the health check, which needs no credential.
	open                         bool
	clientStreams, serverStreams bool
	// endless is set for a stream that lasts until its client ends it.
	endless bool
	// gives is set if a response can hold content or a name.
	gives bool
	// needsLeader is set unless every member of a cluster answers the method itself.
	needsLeader bool

	log    *slog.Logger
	meters meters
	// succeeded finds its series once. They appear with the first call.
	succeeded func() (prometheus.Counter, prometheus.Observer)
}

// following has the methods that wait for what happens next.
var following = []string{
	lacunav1.LedgerService_Subscribe_FullMethodName, lacunav1.ConsumerService_ReadConsumer_FullMethodName, healthv1.Health_Watch_FullMethodName,
}

// NewMethod looks a method up by its full name.
func (g *Gate) NewMethod(fullName string) *Method {
	m := &Method{name: fullName, open: strings.HasPrefix(fullName, "/grpc.health."), log: g.Log.With("method", fullName), meters: g.meters}
	m.succeeded = sync.OnceValues(func() (prometheus.Counter, prometheus.Observer) {
		return m.meters.calls.WithLabelValues(m.label(), codes.OK.String()), m.meters.seconds.WithLabelValues(m.label())
	})
	name := protoreflect.FullName(strings.ReplaceAll(fullName[1:], "/", "."))
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(name)
	if described, ok := found.(protoreflect.MethodDescriptor); ok {
		m.rule = auth.RuleOf(described)
		m.clientStreams = described.IsStreamingClient()
		m.serverStreams = described.IsStreamingServer()
		m.endless = m.clientStreams && m.serverStreams || slices.Contains(following, fullName)
		m.gives = given.CanBeIn(described.Output())
		onEachMember, _ := proto.GetExtension(described.Options(), lacunav1.E_OnEachMember).(bool)
		m.needsLeader = !onEachMember && described.ParentFile().Package() == "lacuna.v1"
	}
	if strings.HasPrefix(fullName, "/grpc.reflection.") {
		m.rule.Roles = auth.AnyRole
	}
	return m
}

func (m *Method) streams() bool { return m.clientStreams || m.serverStreams }
func (m *Method) label() string { return strings.TrimPrefix(m.name[1:], "lacuna.v1.") }

func (m *Method) asksForMembers() bool {
	return m.name == lacunav1.ClusterService_GetClusterStatus_FullMethodName
}

// outcome returns the status of a call that has ended, and counts the call.
func (m *Method) outcome(err error, started time.Time) *status.Status {
	outcome := refusal.StatusOf(err, m.log)
	if err != nil {
		m.meters.calls.WithLabelValues(m.label(), outcome.Code().String()).Inc()
		return outcome
	}
	count, seconds := m.succeeded()
	count.Inc()
	seconds.Observe(time.Since(started).Seconds())
	return outcome
}

type meters struct {
	calls   *prometheus.CounterVec
	seconds *prometheus.HistogramVec
}

func newMeters(registry prometheus.Registerer) meters {
	return meters{
		calls: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "lacuna_calls_total", Help: "Calls that have ended, over gRPC, over HTTP or inside a pipe.",
		}, []string{"method", "code"}),
		seconds: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name: "lacuna_call_seconds", Help: "How long calls that succeeded took.", Buckets: prometheus.ExponentialBuckets(100e-6, 3, 12),
		}, []string{"method"}),
	}
}

const (
	// maxRequestSize leaves room above a full batch, so that one just past
	// the limit gets the ledger's refusal, which names the field.
	maxRequestSize = lacunav1.MaxBatchSize + 1<<20
	// MaxHeaderSize bounds the metadata of a call.
	MaxHeaderSize = 32 << 10
)

// A Server is a gRPC server whose every method is behind the gate. It must serve a [Gate.Listener].
type Server struct {
	*grpc.Server
	gate *Gate
}

// NewServer returns a server with no services.
func (g *Gate) NewServer(options ...grpc.ServerOption) Server {
	options = append(options, grpc.ForceServerCodecV2(codec{}), grpc.WaitForHandlers(true),
		grpc.MaxRecvMsgSize(maxRequestSize), grpc.MaxHeaderListSize(MaxHeaderSize))
	return Server{grpc.NewServer(options...), g}
}

// RegisterService registers unary methods as streams, which is the same on the
// wire, so that no request is read before its caller is known.
func (s Server) RegisterService(desc *grpc.ServiceDesc, service any) {
	streams := slices.Clone(desc.Streams)
	for _, unary := range desc.Methods {
		streams = append(streams, grpc.StreamDesc{StreamName: unary.MethodName, Handler: func(service any, stream grpc.ServerStream) error {
			response, err := unary.Handler(service, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(response)
		}})
	}
	for i, plain := range streams {
		m := s.gate.NewMethod("/" + desc.ServiceName + "/" + plain.StreamName)
		streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			return s.gate.handle(m, stream, service, plain.Handler)
		}
	}
	guarded := grpc.ServiceDesc{ServiceName: desc.ServiceName, HandlerType: desc.HandlerType, Metadata: desc.Metadata, Streams: streams}
	s.Server.RegisterService(&guarded, service)
}
