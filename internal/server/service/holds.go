package service

import (
	"context"

	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (complianceService) PlaceHold(ctx context.Context, req *lacunav1.PlaceHoldRequest) (*lacunav1.PlaceHoldResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Holds.PlaceHold(ctx, c.Caller.Principal, req)
}

func (complianceService) ReleaseHold(ctx context.Context, req *lacunav1.ReleaseHoldRequest) (*lacunav1.ReleaseHoldResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Holds.ReleaseHold(ctx, c.Caller.Principal, req)
}

func (complianceService) ListHolds(ctx context.Context, req *lacunav1.ListHoldsRequest) (*lacunav1.ListHoldsResponse, error) {
	if err := tenantOf(ctx).Ledger.CheckSeqs(req.GetOrigin(), req.GetAfter()); err != nil {
		return nil, err
	}
	return tenantOf(ctx).Holds.Holds(req.GetAfter())
}

func (complianceService) SetRetention(ctx context.Context, req *lacunav1.SetRetentionRequest) (*lacunav1.SetRetentionResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Holds.SetRetention(ctx, c.Caller.Principal, req)
}

func (complianceService) RemoveRetention(ctx context.Context, req *lacunav1.RemoveRetentionRequest) (*lacunav1.RemoveRetentionResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Holds.RemoveRetention(ctx, c.Caller.Principal, req)
}

func (complianceService) ListRetentions(ctx context.Context, req *lacunav1.ListRetentionsRequest) (*lacunav1.ListRetentionsResponse, error) {
	if err := tenantOf(ctx).Ledger.CheckSeqs(req.GetOrigin(), req.GetAfter()); err != nil {
		return nil, err
	}
	return tenantOf(ctx).Holds.Retentions(req.GetAfter())
}
