package service

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// livenessService is the name under which the gRPC health check answers as /healthz does.
const livenessService = "liveness"

// Neither check needs a credential, so neither names a tenant.
type healthService struct {
	healthv1.UnimplementedHealthServer
	ready    func() bool
	services func() map[string]grpc.ServiceInfo
}

func (h healthService) Check(ctx context.Context, req *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	status := h.statusOf(req.GetService())
	if status == healthv1.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, refusal.New(codes.NotFound, lacunav1.ReasonNotFound, "no such service")
	}
	admission.CallOf(ctx).TellStanding()
	return &healthv1.HealthCheckResponse{Status: status}, nil
}

func (h healthService) Watch(req *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	last := healthv1.HealthCheckResponse_UNKNOWN
	for {
		if status := h.statusOf(req.GetService()); status != last {
			if err := stream.Send(&healthv1.HealthCheckResponse{Status: status}); err != nil {
				return err
			}
			last = status
		}
		select {
		case <-time.After(time.Second):
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

func (h healthService) statusOf(service string) healthv1.HealthCheckResponse_ServingStatus {
	if service == livenessService {
		return healthv1.HealthCheckResponse_SERVING
	}
	if _, served := h.services()[service]; !served && service != "" {
		return healthv1.HealthCheckResponse_SERVICE_UNKNOWN
	}
	if !h.ready() {
		return healthv1.HealthCheckResponse_NOT_SERVING
	}
	return healthv1.HealthCheckResponse_SERVING
}
