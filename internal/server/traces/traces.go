// Package traces sends one OpenTelemetry span for each call, as the standard OTEL_ variables say.
//
// No erasure reaches a collector. So a span is made here from a method's name, two times and a
// status's code and reason, and never by an instrumentation library, which would add the status's message.
package traces

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	rpccode "google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// lastExport is how long a daemon that stops waits for its collector.
const lastExport = 2 * time.Second

// A Tracer exports spans in the background, and drops those that the collector does not take.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// FromEnvironment returns nil unless the environment asks for traces.
func FromEnvironment(ctx context.Context, version string, log *slog.Logger) (*Tracer, error) {
	exporter, err := newExporter(ctx)
	if exporter == nil || err != nil {
		return nil, err
	}
	self, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "lacuna"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("traces are being lost", "error", err) }))
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self))
	return &Tracer{provider, provider.Tracer("github.com/lacuna-ledger/lacuna")}, nil
}

func newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch kind := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER")); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && setting("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", kind)
	}
	switch protocol := strings.ToLower(setting("PROTOCOL")); protocol {
	case "grpc":
		return otlptracegrpc.New(ctx)
	case "", "http/protobuf", "http/json":
		return otlptracehttp.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, and must be grpc, http/protobuf or http/json", protocol)
	}
}

// Record makes the span of a call that has just ended. traceparent is the caller's, and is ignored unless it is well formed.
func (t *Tracer) Record(method, traceparent string, started time.Time, outcome *status.Status) {
	caller := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{lacunav1.TraceKey: traceparent})
	_, span := t.tracer.Start(caller, method, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(started))
	defer span.End()
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("rpc.system.name", "grpc"), attribute.String("rpc.method", method),
		attribute.String("rpc.status_code", rpccode.Code(outcome.Code()).String()))
	for _, detail := range outcome.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			span.SetAttributes(attribute.String("lacuna.reason", info.GetReason()))
		}
	}
	switch outcome.Code() {
	case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
		span.SetStatus(otelcodes.Error, "")
	default: // the caller's doing
	}
}

// Close sends what is left. A nil t has nothing.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastExport)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
