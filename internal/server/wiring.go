package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	gateway "github.com/lacuna-ledger/lacuna/internal/server/gateway/lacuna/v1"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// parts is what a tenant has beside its ledger.
type parts struct {
	eraser    *erasure.Eraser
	snapshots *snapshot.Keeper
	witnesses witnesses
	// recordsDeletions is set if the eraser has a deletion ledger.
	recordsDeletions bool
	verification     *verificationRecord
	verifying        *semaphore.Weighted
}

// equip builds the parts of a tenant whose ledger has opened, and starts their
// workers. After an error the tenant stays closed.
func (s *Server) equip(t *tenant) error {
	s.readMarker(t)
	t.verifying = semaphore.NewWeighted(1)
	t.verification = loadVerificationRecord(s.options.Disk, s.dir.VerificationPath(t.name))
	if err := t.startWitnesses(); err != nil {
		return err
	}
	if err := errors.Join(s.startTiering(t), s.startPublishing(t), s.startSnapshots(t)); err != nil {
		return err
	}
	s.startEraser(t, t.snapshots)
	return nil
}

// prove returns the proof that goes into a receipt.
func (t *tenant) prove(seq chain.Seq) ([]byte, error) {
	proof, err := t.ledger.Prove(nil, seq)
	if err != nil {
		return nil, err
	}
	return proof.Marshal(), nil
}

// register lists the gRPC services.
func (s *Server) register(r grpc.ServiceRegistrar) {
	lacunav1.RegisterLedgerServiceServer(r, ledgerService{s: s})
	lacunav1.RegisterAdminServiceServer(r, adminService{s: s})
	lacunav1.RegisterAuditServiceServer(r, auditService{})
	lacunav1.RegisterComplianceServiceServer(r, complianceService{})
	lacunav1.RegisterConsoleServiceServer(r, consoleService{s: s})
}

// gateways lists the services whose methods have routes in proto/lacuna/v1/http.yaml.
var gateways = []func(context.Context, *runtime.ServeMux, *grpc.ClientConn) error{
	gateway.RegisterLedgerServiceHandler,
	gateway.RegisterAuditServiceHandler,
	gateway.RegisterComplianceServiceHandler,
	gateway.RegisterConsoleServiceHandler,
	gateway.RegisterAdminServiceHandler,
}

// route lists what the HTTP port serves beside the JSON API.
func (s *Server) route(mux *http.ServeMux) {
	mux.HandleFunc("GET /healthz", s.serveLiveness)
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	s.routeConsole(mux)
	s.routeLog(mux)
	s.routeProfiles(mux)
}
