package service

import (
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type complianceService struct {
	lacunav1.UnimplementedComplianceServiceServer
}

func (complianceService) PlanErasure(ctx context.Context, req *lacunav1.PlanErasureRequest) (*lacunav1.PlanErasureResponse, error) {
	plan, err := tenantOf(ctx).Eraser.Plan(ctx, req.GetErasure())
	return &lacunav1.PlanErasureResponse{Plan: plan}, err
}

func (complianceService) ErasePayload(ctx context.Context, req *lacunav1.ErasePayloadRequest) (*lacunav1.ErasePayloadResponse, error) {
	c := admission.CallOf(ctx)
	return c.Tenant.Approvals.Erase(ctx, c.Caller.Principal, req)
}

func (complianceService) GetErasure(ctx context.Context, req *lacunav1.GetErasureRequest) (*lacunav1.GetErasureResponse, error) {
	if err := tenantOf(ctx).Ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return nil, err
	}
	e, err := tenantOf(ctx).Eraser.Erasure(ctx, chain.Seq(req.GetSeq()))
	return &lacunav1.GetErasureResponse{Erasure: e}, err
}

func (complianceService) ListErasures(ctx context.Context, req *lacunav1.ListErasuresRequest) (*lacunav1.ListErasuresResponse, error) {
	return tenantOf(ctx).Eraser.Erasures(ctx, req)
}

func (complianceService) GetCertificate(req *lacunav1.GetCertificateRequest, stream lacunav1.ComplianceService_GetCertificateServer) error {
	t := tenantOf(stream.Context())
	if err := t.Ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return err
	}
	seqs, err := t.Eraser.Certify(stream.Context(), chain.Seq(req.GetSeq()))
	if err != nil {
		return err
	}
	rotation, rotated, err := t.Rotator.Covering(chain.Seq(req.GetSeq()))
	if err != nil {
		return err
	}
	if rotated {
		seqs = append(seqs, rotation)
	}
	proof, err := t.Witnesses().Prove(stream.Context(), seqs...)
	if err != nil {
		return err
	}
	proof.Certificate = true
	return sendParts(proof.Marshal(), downloadChunk, func(part []byte) error { return stream.Send(&lacunav1.GetCertificateResponse{Data: part}) })
}
