package service

import (
	"context"

	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (adminService) GetKeyStatus(ctx context.Context, _ *lacunav1.GetKeyStatusRequest) (*lacunav1.GetKeyStatusResponse, error) {
	return tenantOf(ctx).KeyStatus()
}

func (adminService) RotateKeys(ctx context.Context, _ *lacunav1.RotateKeysRequest) (*lacunav1.RotateKeysResponse, error) {
	c := admission.CallOf(ctx)
	return c.Tenant.RotateKeys(ctx, c.Caller.Principal)
}

func (adminService) MoveKeys(ctx context.Context, _ *lacunav1.MoveKeysRequest) (*lacunav1.MoveKeysResponse, error) {
	c := admission.CallOf(ctx)
	return c.Tenant.MoveKeys(ctx, c.Caller.Principal)
}
