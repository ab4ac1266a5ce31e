package admission

import (
	"strings"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Trace records the span of a call that has ended, if traces are on. Without a traceparent of its own, a call in a pipe has the pipe's.
func (c *Call) Trace(m *Method, traceparent string, started time.Time, outcome *status.Status) {
	if c.gate.Traces == nil || m.open {
		return
	}
	if given := metadata.ValueFromIncomingContext(c.ctx, lacunav1.TraceKey); traceparent == "" && len(given) > 0 {
		traceparent = given[0]
	}
	c.gate.Traces.Record(strings.TrimPrefix(m.name, "/"), traceparent, started, outcome)
}
