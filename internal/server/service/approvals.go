package service

import (
	"context"

	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type approvalService struct {
	lacunav1.UnimplementedApprovalServiceServer
}

func (approvalService) ListApprovals(ctx context.Context, req *lacunav1.ListApprovalsRequest) (*lacunav1.ListApprovalsResponse, error) {
	return tenantOf(ctx).Approvals.List(req)
}

func (approvalService) GetApproval(ctx context.Context, req *lacunav1.GetApprovalRequest) (*lacunav1.GetApprovalResponse, error) {
	return tenantOf(ctx).Approvals.Get(ctx, req)
}

func (approvalService) Approve(ctx context.Context, req *lacunav1.ApproveRequest) (*lacunav1.ApproveResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Approvals.Approve(ctx, c.Caller.Principal, req)
}

func (approvalService) Reject(ctx context.Context, req *lacunav1.RejectRequest) (*lacunav1.RejectResponse, error) {
	c := admission.CallOf(ctx)
	defer c.Tenant.Follow(ctx)
	return c.Tenant.Approvals.Reject(ctx, c.Caller.Principal, req)
}
