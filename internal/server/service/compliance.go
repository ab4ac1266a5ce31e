package service

import (
	"cmp"
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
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
	return c.Tenant.Eraser.Erase(ctx, c.Caller.Principal, req.GetErasure(), req.GetPlanToken())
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
	proof, err := t.Witnesses().Prove(stream.Context(), seqs...)
	if err != nil {
		return err
	}
	proof.Certificate = true
	return sendParts(proof.Marshal(), downloadChunk, func(part []byte) error { return stream.Send(&lacunav1.GetCertificateResponse{Data: part}) })
}

func (complianceService) PlaceHold(ctx context.Context, req *lacunav1.PlaceHoldRequest) (*lacunav1.PlaceHoldResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Eraser.PlaceHold(ctx, c.Caller.Principal, req)
}

func (complianceService) ReleaseHold(ctx context.Context, req *lacunav1.ReleaseHoldRequest) (*lacunav1.ReleaseHoldResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Eraser.ReleaseHold(ctx, c.Caller.Principal, req)
}

func (complianceService) ListHolds(ctx context.Context, req *lacunav1.ListHoldsRequest) (*lacunav1.ListHoldsResponse, error) {
	if err := tenantOf(ctx).Ledger.CheckSeqs(req.GetOrigin(), req.GetAfter()); err != nil {
		return nil, err
	}
	return tenantOf(ctx).Eraser.Holds(req.GetAfter())
}

func (complianceService) SetRetention(ctx context.Context, req *lacunav1.SetRetentionRequest) (*lacunav1.SetRetentionResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Eraser.SetRetention(ctx, c.Caller.Principal, req.GetRule())
}

func (complianceService) ListRetentions(ctx context.Context, req *lacunav1.ListRetentionsRequest) (*lacunav1.ListRetentionsResponse, error) {
	if err := tenantOf(ctx).Ledger.CheckSeqs(req.GetOrigin(), req.GetAfter()); err != nil {
		return nil, err
	}
	return tenantOf(ctx).Eraser.Retentions(req.GetAfter())
}

func (complianceService) Find(req *lacunav1.FindRequest, stream lacunav1.ComplianceService_FindServer) error {
	return search.Find(stream.Context(), tenantOf(stream.Context()).Ledger.State, req, stream.Send)
}

func (complianceService) ExportFacts(req *lacunav1.ExportFactsRequest, stream lacunav1.ComplianceService_ExportFactsServer) error {
	ctx := stream.Context()
	c := admission.CallOf(ctx)
	l := c.Tenant.Ledger
	selection, err := erasure.SelectExport(l.State, req)
	if err != nil {
		return err
	}
	var first chain.Seq
	for _, export := range erasure.ExportRecords(selection) {
		record, err := l.Record(ctx, c.Caller.Principal, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Export{Export: export}}})
		if err != nil {
			return err
		}
		first = cmp.Or(first, record.Seq)
	}
	return l.ReadSelection(ctx, selection, &lacunav1.ReadRequest{Payloads: true, Context: true}, func(page *lacunav1.ReadResponse) error {
		return stream.Send(&lacunav1.ExportFactsResponse{Export: uint64(first), Entries: page.GetEntries(), Origin: page.GetOrigin()})
	})
}
