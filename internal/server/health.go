package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// livenessService is the name under which the gRPC health check answers as /healthz does.
const livenessService = "liveness"

// ready reports whether every tenant takes appends.
func (s *Server) ready() bool {
	return s.ctx.Err() == nil && !slices.ContainsFunc(s.tenants.all(), func(t *tenant) bool { return t.problem() != nil })
}

// Neither check needs a credential, so neither names a tenant.
type healthService struct {
	healthv1.UnimplementedHealthServer
	s *Server
}

func (h healthService) Check(_ context.Context, req *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	status := h.statusOf(req.GetService())
	if status == healthv1.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, refuse(codes.NotFound, lacunav1.ReasonNotFound, "no such service")
	}
	return &healthv1.HealthCheckResponse{Status: status}, nil
}

func (h healthService) Watch(req *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	for last := healthv1.HealthCheckResponse_UNKNOWN; ; {
		if status := h.statusOf(req.GetService()); status != last {
			if err := stream.Send(&healthv1.HealthCheckResponse{Status: status}); err != nil {
				return err
			}
			last = status
		}
		if err := sleep(stream.Context(), time.Second); err != nil {
			return err
		}
	}
}

func (h healthService) statusOf(service string) healthv1.HealthCheckResponse_ServingStatus {
	if service == livenessService {
		return healthv1.HealthCheckResponse_SERVING
	}
	if _, served := h.s.public.GetServiceInfo()[service]; !served && service != "" {
		return healthv1.HealthCheckResponse_SERVICE_UNKNOWN
	}
	if !h.s.ready() {
		return healthv1.HealthCheckResponse_NOT_SERVING
	}
	return healthv1.HealthCheckResponse_SERVING
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (*Server) serveLiveness(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	health, err := healthv1.NewHealthClient(s.local).Check(r.Context(), new(healthv1.HealthCheckRequest))
	if err != nil || health.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		http.Error(w, "not ready: a tenant cannot write, or the daemon is overloaded; `lacuna tenant list` says which", http.StatusServiceUnavailable)
		return
	}
	s.serveLiveness(w, r)
}
