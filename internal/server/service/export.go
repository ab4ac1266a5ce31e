package service

import (
	"github.com/lacuna-ledger/lacuna/internal/export"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (complianceService) Find(req *lacunav1.FindRequest, stream lacunav1.ComplianceService_FindServer) error {
	return search.Find(stream.Context(), tenantOf(stream.Context()).Ledger.State, req, stream.Send)
}

func (complianceService) ExportFacts(req *lacunav1.ExportFactsRequest, stream lacunav1.ComplianceService_ExportFactsServer) error {
	c := admission.CallOf(stream.Context())
	return export.Facts(stream.Context(), c.Tenant.Ledger, c.Caller.Principal, req, stream.Send)
}
