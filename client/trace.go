package client

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// traceparent names the OpenTelemetry span of a context, or is empty. Baggage, which may hold names, is not passed on.
func traceparent(ctx context.Context) string {
	span := trace.SpanContextFromContext(ctx)
	if !span.IsValid() {
		return ""
	}
	return "00-" + span.TraceID().String() + "-" + span.SpanID().String() + "-" + span.TraceFlags().String()
}

// callersTrace adds the traceparent to each call. gRPC's hook for credentials serves calls and streams alike.
type callersTrace struct{}

func (callersTrace) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if parent := traceparent(ctx); parent != "" {
		return map[string]string{lacunav1.TraceKey: parent}, nil
	}
	return nil, nil
}

func (callersTrace) RequireTransportSecurity() bool { return false }
