package server

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type complianceService struct {
	lacunav1.UnimplementedComplianceServiceServer
}

func (complianceService) PlanErasure(ctx context.Context, req *lacunav1.PlanErasureRequest) (*lacunav1.PlanErasureResponse, error) {
	plan, err := callOf(ctx).tenant.eraser.Plan(ctx, req.GetErasure())
	return &lacunav1.PlanErasureResponse{Plan: plan}, err
}

func (complianceService) ErasePayload(ctx context.Context, req *lacunav1.ErasePayloadRequest) (*lacunav1.ErasePayloadResponse, error) {
	c := callOf(ctx)
	return c.tenant.eraser.Erase(ctx, c.Principal, req.GetErasure(), req.GetPlanToken())
}

func (complianceService) GetErasure(ctx context.Context, req *lacunav1.GetErasureRequest) (*lacunav1.GetErasureResponse, error) {
	if err := callOf(ctx).tenant.ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return nil, err
	}
	e, err := callOf(ctx).tenant.eraser.Erasure(ctx, chain.Seq(req.GetSeq()))
	return &lacunav1.GetErasureResponse{Erasure: e}, err
}

func (complianceService) ListErasures(ctx context.Context, req *lacunav1.ListErasuresRequest) (*lacunav1.ListErasuresResponse, error) {
	return callOf(ctx).tenant.eraser.Erasures(ctx, req)
}

func (complianceService) GetCertificate(req *lacunav1.GetCertificateRequest, stream lacunav1.ComplianceService_GetCertificateServer) error {
	t := callOf(stream.Context()).tenant
	if err := t.ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return err
	}
	seqs, err := t.eraser.Certify(stream.Context(), chain.Seq(req.GetSeq()))
	if err != nil {
		return err
	}
	proof, err := t.witnesses.Prove(stream.Context(), seqs...)
	if err != nil {
		return err
	}
	proof.Certificate = true
	for data := range slices.Chunk(proof.Marshal(), downloadChunk) {
		if err := stream.Send(&lacunav1.GetCertificateResponse{Data: data}); err != nil {
			return err
		}
	}
	return nil
}

func (complianceService) PlaceHold(ctx context.Context, req *lacunav1.PlaceHoldRequest) (*lacunav1.PlaceHoldResponse, error) {
	c := callOf(ctx)
	defer c.tenant.follow(ctx)
	return c.tenant.eraser.PlaceHold(ctx, c.Principal, req)
}

func (complianceService) ReleaseHold(ctx context.Context, req *lacunav1.ReleaseHoldRequest) (*lacunav1.ReleaseHoldResponse, error) {
	c := callOf(ctx)
	defer c.tenant.follow(ctx)
	return c.tenant.eraser.ReleaseHold(ctx, c.Principal, req)
}

func (complianceService) ListHolds(ctx context.Context, req *lacunav1.ListHoldsRequest) (*lacunav1.ListHoldsResponse, error) {
	if err := callOf(ctx).tenant.ledger.CheckSeqs(req.GetOrigin(), req.GetAfter()); err != nil {
		return nil, err
	}
	return callOf(ctx).tenant.eraser.Holds(req.GetAfter())
}

func (complianceService) SetRetention(ctx context.Context, req *lacunav1.SetRetentionRequest) (*lacunav1.SetRetentionResponse, error) {
	c := callOf(ctx)
	defer c.tenant.follow(ctx)
	return c.tenant.eraser.SetRetention(ctx, c.Principal, req.GetRule())
}

func (complianceService) ListRetentions(ctx context.Context, req *lacunav1.ListRetentionsRequest) (*lacunav1.ListRetentionsResponse, error) {
	if err := callOf(ctx).tenant.ledger.CheckSeqs(req.GetOrigin(), req.GetAfter()); err != nil {
		return nil, err
	}
	return callOf(ctx).tenant.eraser.Retentions(req.GetAfter())
}
