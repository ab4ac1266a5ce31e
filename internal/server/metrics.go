package server

import (
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// metrics is what concerns the whole daemon. Each tenant's are in tenant_metrics.go.
type metrics struct {
	registry *prometheus.Registry
	calls    *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	meters   sync.Map // by method
}

func newMetrics(s *Server) *metrics {
	m := &metrics{
		registry: prometheus.NewRegistry(),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "lacuna_calls_total", Help: "Calls that have ended, over gRPC, over HTTP or inside a pipe.",
		}, []string{"method", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "lacuna_call_seconds", Help: "How long calls that succeeded took.", Buckets: prometheus.ExponentialBuckets(100e-6, 3, 12),
		}, []string{"method"}),
	}
	m.registry.MustRegister(m.calls, m.seconds, tenantMetrics{&s.tenants},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.gauge("build_info", "Always 1.", prometheus.Labels{"version": Version()}, func() float64 { return 1 })
	m.gauge("calls_open", "Calls and streams under way.", nil, func() float64 { return float64(s.bounds.calls.taken.Load()) })
	m.gauge("arriving_bytes", "Requests that were read and are not yet worked on.", nil, func() float64 { return float64(s.bounds.arriving.Load()) })
	m.gauge("unsent_bytes", "Responses that wait for slow clients.", nil, func() float64 { return float64(s.bounds.unsent.Load() + s.bounds.parcelled.Load()) })
	for folder, path := range map[string]string{"data": s.dir.Path, "keys": s.dir.KeysRoot()} {
		labels := prometheus.Labels{"folder": folder}
		m.gauge("disk_free_bytes", "Room left on the folder's file system.", labels, func() float64 { free, _ := diskRoom(path); return free })
		m.gauge("disk_size_bytes", "Size of the folder's file system.", labels, func() float64 { _, size := diskRoom(path); return size })
	}
	if s.config.TLS.Cert != "" {
		m.gauge("tls_expiry_timestamp_seconds", "When the daemon's certificate expires.", nil, func() float64 {
			return float64(s.tls.latest().Certificates[0].Leaf.NotAfter.Unix())
		})
	}
	return m
}

func (m *metrics) gauge(name, help string, labels prometheus.Labels, value func() float64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "lacuna_" + name, Help: help, ConstLabels: labels}, value))
}

// diskRoom gives zeros for a file system that does not answer, which sets off the alert for a full one.
func diskRoom(path string) (free, size float64) {
	freeBytes, sizeBytes, err := durable.Room(path)
	if err != nil {
		return 0, 0
	}
	return float64(freeBytes), float64(sizeBytes)
}

// A meter counts one method's calls. Its series appear with the first.
type meter struct {
	name      string
	calls     *prometheus.CounterVec
	succeeded func() (prometheus.Counter, prometheus.Observer)
}

func (m *metrics) meter(fullName string) *meter {
	name := strings.TrimPrefix(fullName[1:], "lacuna.v1.")
	stored, _ := m.meters.LoadOrStore(name, &meter{name, m.calls, sync.OnceValues(func() (prometheus.Counter, prometheus.Observer) {
		return m.calls.WithLabelValues(name, codes.OK.String()), m.seconds.WithLabelValues(name)
	})})
	found, _ := stored.(*meter)
	return found
}

func (m *meter) observe(code codes.Code, started time.Time) {
	if code != codes.OK {
		m.calls.WithLabelValues(m.name, code.String()).Inc()
		return
	}
	count, seconds := m.succeeded()
	count.Inc()
	seconds.Observe(time.Since(started).Seconds())
}

// serveMetrics shows every tenant's name and size, so beyond this machine it needs the first admin token.
func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if !s.config.Metrics.Public && !s.isLocal(r) && !s.admitFirstAdmin(w, r) {
		return
	}
	promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// isLocal reports whether a request can only have come from this machine. The
// Host header tells a page whose name was made to resolve to loopback.
func (s *Server) isLocal(r *http.Request) bool {
	bound, _, _ := net.SplitHostPort(s.config.HTTP)
	asked, _, _ := net.SplitHostPort(r.Host)
	return config.IsLoopback(bound) && config.IsLoopback(asked) && !s.config.TLS.EndedByProxy
}
