// Package service has the gRPC handlers. By the time that one runs, admission has
// checked its caller's role and tenant. It asks that tenant's parts, and words the answer.
package service

import (
	"context"
	"slices"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/console"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Daemon is what the handlers need beside their call's tenant.
type Daemon struct {
	Version string
	// Cluster is nil in a single daemon.
	Cluster *cluster.Cluster
	// ConsoleURL is the HTTP port with its scheme.
	ConsoleURL string
	Console    *console.Console
	Tenants    *tenant.Set
	Gate       *admission.Gate
	// Checks lists the troubles that belong to no tenant.
	Checks func() []tenant.Check
	// Ready reports whether the daemon serves, and every tenant takes appends.
	Ready func() bool
}

// Register adds every service to a server.
func Register(s admission.Server, d *Daemon) {
	lacunav1.RegisterLedgerServiceServer(s, ledgerService{Daemon: d})
	lacunav1.RegisterAdminServiceServer(s, adminService{Daemon: d})
	lacunav1.RegisterAuditServiceServer(s, auditService{})
	lacunav1.RegisterComplianceServiceServer(s, complianceService{})
	lacunav1.RegisterApprovalServiceServer(s, approvalService{})
	lacunav1.RegisterConsumerServiceServer(s, consumerService{})
	lacunav1.RegisterAccessServiceServer(s, accessService{})
	lacunav1.RegisterConsoleServiceServer(s, consoleService{Daemon: d})
	lacunav1.RegisterClusterServiceServer(s, clusterService{Daemon: d})
	healthv1.RegisterHealthServer(s, healthService{ready: d.Ready, services: s.GetServiceInfo})
	reflection.Register(s)
}

func tenantOf(ctx context.Context) *tenant.Tenant { return admission.CallOf(ctx).Tenant }

// sendParts sends a file in parts of at most size bytes.
func sendParts(file []byte, size int, send func([]byte) error) error {
	for part := range slices.Chunk(file, size) {
		if err := send(part); err != nil {
			return err
		}
	}
	return nil
}
