package traces_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/trace"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	"github.com/lacuna-ledger/lacuna/internal/server/traces"
)

// A collector keeps what it is sent.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	mu  sync.Mutex
	all otlp.ExportTraceServiceRequest
}

func (c *collector) Export(_ context.Context, req *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	proto.Merge(&c.all, req)
	return new(otlp.ExportTraceServiceResponse), nil
}

// serve returns the collector's endpoint.
func (c *collector) serve(t *testing.T, protocol string) string {
	if protocol == "grpc" {
		listener := sure(net.Listen("tcp", "127.0.0.1:0"))
		server := grpc.NewServer()
		otlp.RegisterTraceServiceServer(server, c)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return "http://" + listener.Addr().String()
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		req := new(otlp.ExportTraceServiceRequest)
		if err := proto.Unmarshal(sure(io.ReadAll(r.Body)), req); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s: %v", r.URL, err)
		}
		sure(c.Export(r.Context(), req))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// spans gives each as "PARENT NAME ATTRIBUTES".
func (c *collector) spans() (lines []string) {
	for _, resource := range c.all.GetResourceSpans() {
		for _, span := range resource.GetScopeSpans()[0].GetSpans() {
			line := fmt.Sprintf("%.2s/%.2s %s", hex.EncodeToString(span.GetTraceId()), hex.EncodeToString(span.GetParentSpanId()), span.GetName())
			for _, attribute := range span.GetAttributes()[2:] {
				line += " " + attribute.GetValue().GetStringValue()
			}
			if len(span.GetParentSpanId()) > 0 {
				lines = append(lines, line)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func within(t *testing.T, id byte, flags trace.TraceFlags) context.Context {
	return trace.ContextWithSpanContext(t.Context(),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{id}, SpanID: trace.SpanID{id}, TraceFlags: flags}))
}

func TestSpansJoinTheCallersTraceAndHoldNoNames(t *testing.T) {
	for _, protocol := range []string{"", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			sink := new(collector)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.serve(t, protocol))
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_SERVICE_NAME", "ledger-7")
			d := servertest.Start(t)
			c := sure(client.Dial(d.Addr, client.Options{Token: d.AdminToken}))
			defer c.Close()
			fact := func() *client.Fact {
				return &client.Fact{Stream: "loan-zelda", Type: "noted", Subjects: []string{"zelda"}, Payload: []byte("zelda owes"), ExpectedRevision: new(uint64)}
			}

			receipt := sure(c.Append(within(t, 1, trace.FlagsSampled), fact()))
			if _, err := c.Append(within(t, 2, trace.FlagsSampled), fact()); !strings.Contains(fmt.Sprint(err), "zelda") {
				t.Fatalf("the refusal, which should name her, is %v", err)
			}
			for _, err := range c.Read(within(t, 3, trace.FlagsSampled), &client.Query{Filter: &client.Filter{Subject: "zelda"}}) {
				sure(0, err)
			}
			sure(c.Get(within(t, 4, 0), receipt.GetSeq()))
			for _, parent := range []string{"00-05000000000000000000000000000000-0500000000000000-01", "zelda", "zéldà"} {
				req := sure(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+d.HTTPAddr+"/api/v1/tenants/default/status", nil))
				req.Header = http.Header{"Authorization": {"Bearer " + d.AdminToken}, "Traceparent": {parent}, "Tracestate": {"user=zelda"}, "Baggage": {"user=zelda"}}
				response, err := http.DefaultClient.Do(req)
				if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
					t.Fatalf("with the traceparent %q: %v, %v", parent, response, err)
				}
			}
			d.Stop()

			want := []string{
				"01/01 lacuna.v1.LedgerService/Append OK",
				"02/02 lacuna.v1.LedgerService/Append ABORTED STALE_REVISION",
				"03/03 lacuna.v1.LedgerService/Read OK",
				"05/05 lacuna.v1.AdminService/GetStatus OK",
			}
			if got := sink.spans(); !slices.Equal(got, want) {
				t.Errorf("the spans with a parent are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
			}
			sent := string(sure(proto.Marshal(&sink.all)))
			for text, want := range map[string]bool{"ledger-7": true, "LedgerService/Get": false, "zelda": false, "first-admin": false, d.AdminToken: false} {
				if strings.Contains(sent, text) != want {
					t.Errorf("that the collector has %q should be %v", text, want)
				}
			}
		})
	}
}

func TestTracesAreOffUnlessAskedFor(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 "
	for environment, wrong := range map[string]string{
		"OTEL_SERVICE_NAME=lacuna":                          "",
		endpoint + "OTEL_SDK_DISABLED=TRUE":                 "",
		endpoint + "OTEL_TRACES_EXPORTER=none":              "",
		endpoint + "OTEL_TRACES_EXPORTER=zipkin":            "must be otlp or none",
		endpoint + "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=udp": "must be grpc",
	} {
		t.Run(environment, func(t *testing.T) {
			for variable := range strings.FieldsSeq(environment) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			tracer, err := traces.FromEnvironment(t.Context(), "", nil)
			if tracer != nil || (err == nil) != (wrong == "") || !strings.Contains(fmt.Sprint(err), wrong) {
				t.Errorf("got %v, %v", tracer, err)
			}
		})
	}
}

func TestACollectorThatHangsHoldsUpNeitherCallsNorAStop(t *testing.T) {
	silent := sure(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+silent.Addr().String())
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "4")
	t.Setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "2")
	d := servertest.Start(t)
	c := sure(client.Dial(d.Addr, client.Options{Token: d.AdminToken}))
	for range 100 {
		sure(c.Get(t.Context(), 0))
	}
	sure(0, c.Close())
	d.Stop()
	if !strings.Contains(d.Log(), "traces are being lost") {
		t.Error("the log does not tell of the loss")
	}
}
