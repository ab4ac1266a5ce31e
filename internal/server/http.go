package server

import (
	"log/slog"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var errCrossSite = refuse(codes.PermissionDenied, lacunav1.ReasonCrossSite, "a browser sent this request for a page of another site")

func (s *Server) newHTTP() (*http.Server, error) {
	mux := http.NewServeMux()
	s.route(mux)
	if err := s.routeAPI(mux); err != nil {
		return nil, err
	}
	sameSite := http.NewCrossOriginProtection()
	sameSite.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { writeError(w, errCrossSite) }))
	return &http.Server{
		Handler:           s.impatient(inert(sameSite.Handler(mux))),
		ReadHeaderTimeout: min(handshakeTimeout, time.Duration(s.config.Limits.SlowClient)),
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderSize / 2,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}, nil
}

// inert keeps every response out of caches and frames, and from running in a
// browser. A handler of pages sets a policy of its own.
func inert(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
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
	for _, detail := range failure.Details() {
		switch info, _ := detail.(*errdetails.ErrorInfo); info.GetReason() {
		case lacunav1.ReasonErased:
			return http.StatusGone
		case lacunav1.ReasonDiskFull:
			return http.StatusInsufficientStorage
		}
	}
	return runtime.HTTPStatusFromCode(failure.Code())
}

// admitFirstAdmin answers the request itself unless it comes with the first admin token.
func (s *Server) admitFirstAdmin(w http.ResponseWriter, r *http.Request) bool {
	_, err := lacunav1.NewAdminServiceClient(s.local).ListTenants(forward(r), new(lacunav1.ListTenantsRequest))
	if err != nil {
		writeError(w, err)
	}
	return err == nil
}

// routeProfiles serves the profiles that hold only code addresses and counts.
// Their text forms, which print the values of arguments, are left out.
func (s *Server) routeProfiles(mux *http.ServeMux) {
	profiles := map[string]http.Handler{
		"profile": http.HandlerFunc(pprof.Profile),
		"heap":    pprof.Handler("heap"), "allocs": pprof.Handler("allocs"), "goroutine": pprof.Handler("goroutine"),
	}
	for name, profile := range profiles {
		mux.HandleFunc("GET /debug/pprof/"+name, func(w http.ResponseWriter, r *http.Request) {
			if s.admitFirstAdmin(w, r) {
				query := r.URL.Query()
				query.Del("debug")
				r.URL.RawQuery = query.Encode()
				profile.ServeHTTP(w, r)
			}
		})
	}
}
