// Package httpport serves the HTTP port: the JSON API, raw content, the log's tiles, the console and the metrics.
// It is a gRPC client inside the process, so its requests pass the same checks as any call.
package httpport

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/console"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Options are what the port serves. All are required.
type Options struct {
	Config config.Config
	// Local reaches the daemon's services.
	Local   *grpc.ClientConn
	Gate    *admission.Gate
	Console *console.Console
	Metrics prometheus.Gatherer
}

type port struct {
	Options
	slowClient time.Duration
	ledger     lacunav1.LedgerServiceClient
	audit      lacunav1.AuditServiceClient
	admin      lacunav1.AdminServiceClient
	compliance lacunav1.ComplianceServiceClient
}

var errCrossSite = refusal.New(codes.PermissionDenied, lacunav1.ReasonCrossSite, "a browser sent this request for a page of another site")

// New returns the handler of every route.
func New(ctx context.Context, o Options) (http.Handler, error) {
	p := &port{
		Options: o, slowClient: time.Duration(o.Config.Limits.SlowClient),
		ledger: lacunav1.NewLedgerServiceClient(o.Local), audit: lacunav1.NewAuditServiceClient(o.Local),
		admin: lacunav1.NewAdminServiceClient(o.Local), compliance: lacunav1.NewComplianceServiceClient(o.Local),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", serveLiveness)
	mux.HandleFunc("GET /readyz", p.serveReadiness)
	mux.HandleFunc("GET /metrics", p.serveMetrics)
	mux.Handle(console.Path, o.Console)
	mux.Handle("GET /{$}", http.RedirectHandler(console.Path, http.StatusSeeOther))
	p.routeProfiles(mux)
	p.routeRaw(mux)
	if err := p.routeAPI(ctx, mux); err != nil {
		return nil, err
	}
	sameSite := http.NewCrossOriginProtection()
	sameSite.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeError(w, errCrossSite) }))
	return p.impatient(inert(sameSite.Handler(mux))), nil
}

// forward returns the context in which to call the services for an HTTP
// request: it carries the request's credential, purpose and trace, and nothing else of it.
func forward(r *http.Request) context.Context {
	return metadata.NewOutgoingContext(r.Context(), credentialOf(r))
}

func credentialOf(r *http.Request) metadata.MD {
	md := metadata.MD{}
	for _, value := range r.Header.Values("Authorization") {
		if !fitsMetadata(value) {
			value = "malformed"
		}
		md.Append(admission.AuthorizationKey, value)
	}
	for _, value := range r.Header.Values(lacunav1.PurposeKey) {
		if value != "" && lacunav1.CheckPurpose(value) != nil {
			value = "?" // which gRPC can carry, and no list has
		}
		md.Append(lacunav1.PurposeKey, value)
	}
	if parent := r.Header.Get(lacunav1.TraceKey); parent != "" && fitsMetadata(parent) {
		md.Set(lacunav1.TraceKey, parent)
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		md.Set(admission.CertificateKey, string(r.TLS.VerifiedChains[0][0].Raw))
	}
	return md
}

// fitsMetadata is false of a header for which gRPC would fail the call as its own fault.
func fitsMetadata(value string) bool {
	return !strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' })
}

// inert keeps every response out of caches and frames, and from running in a
// browser. A handler of pages sets a policy of its own.
func inert(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Accel-Buffering", "no") // or nginx holds streams back, and spools content to its disk
		h.Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(w, r)
	})
}

// writeError answers with a call's status as JSON.
func writeError(w http.ResponseWriter, err error) {
	failure := status.Convert(err)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpStatus(failure))
	body, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(failure.Proto()) // every detail is of a known type
	_, _ = w.Write(append(body, '\n'))
}

func httpStatus(failure *status.Status) int {
	switch refusal.ReasonOf(failure) {
	case lacunav1.ReasonErased:
		return http.StatusGone
	case lacunav1.ReasonDiskFull:
		return http.StatusInsufficientStorage
	}
	return runtime.HTTPStatusFromCode(failure.Code())
}

// admitFirstAdmin answers the request itself unless it comes with the first admin token.
func (p *port) admitFirstAdmin(w http.ResponseWriter, r *http.Request) bool {
	_, err := p.admin.ListTenants(forward(r), new(lacunav1.ListTenantsRequest))
	if err != nil {
		writeError(w, err)
	}
	return err == nil
}

// routeProfiles serves the profiles that hold only code addresses and counts.
// Their text forms, which print the values of arguments, are left out.
func (p *port) routeProfiles(mux *http.ServeMux) {
	profiles := map[string]http.Handler{
		"profile": http.HandlerFunc(pprof.Profile),
		"heap":    pprof.Handler("heap"), "allocs": pprof.Handler("allocs"), "goroutine": pprof.Handler("goroutine"),
	}
	for name, profile := range profiles {
		mux.HandleFunc("GET /debug/pprof/"+name, func(w http.ResponseWriter, r *http.Request) {
			if p.admitFirstAdmin(w, r) {
				query := r.URL.Query()
				query.Del("debug")
				r.URL.RawQuery = query.Encode()
				profile.ServeHTTP(w, r)
			}
		})
	}
}

func serveLiveness(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }

func (p *port) serveReadiness(w http.ResponseWriter, r *http.Request) {
	health, err := healthv1.NewHealthClient(p.Local).Check(r.Context(), new(healthv1.HealthCheckRequest))
	if err != nil || health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		const reason = "not ready: a tenant cannot write, or the daemon is overloaded; `lacuna tenant list` says which"
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	serveLiveness(w, r)
}

// serveMetrics shows every tenant's name and size, so beyond this machine it needs the scraper's token or the first admin's.
func (p *port) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if !p.Config.Metrics.Public && !p.isLocal(r) && !p.isScraper(r) && !p.admitFirstAdmin(w, r) {
		return
	}
	promhttp.HandlerFor(p.Metrics, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// isScraper reads the token's file each time, so that it can be replaced.
func (p *port) isScraper(r *http.Request) bool {
	token, err := p.Config.Metrics.Token()
	if err != nil {
		p.Gate.Log.Warn("only the first admin token opens the metrics", "error", err)
	}
	return token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
}

// isLocal reports whether a request can only have come from this machine. The
// Host header tells a page whose name was made to resolve to loopback.
func (p *port) isLocal(r *http.Request) bool {
	bound, _, _ := net.SplitHostPort(p.Config.HTTP)
	asked, _, _ := net.SplitHostPort(r.Host)
	return config.IsLoopback(bound) && config.IsLoopback(asked) && !p.Config.TLS.EndedByProxy
}
