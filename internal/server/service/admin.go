package service

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	snapshotsPage = 100
	// maxStores keeps their list in one message.
	maxStores = 1000
)

type adminService struct {
	lacunav1.UnimplementedAdminServiceServer
	*Daemon
}

func (a adminService) GetStatus(ctx context.Context, _ *lacunav1.GetStatusRequest) (*lacunav1.GetStatusResponse, error) {
	c := admission.CallOf(ctx)
	status := c.Tenant.Status()
	called := c.Called()
	status.Addr = called.Addr
	status.HttpAddr = called.HTTPAddr
	status.Member = called.Name
	status.Leader = a.Gate.Here.Name
	status.Version = a.Version
	status.Caller = &lacunav1.Caller{Principal: c.Caller.Principal.Proto(), Roles: c.Caller.Roles.List(), SpansTenants: c.Caller.SpansTenants}
	status.Consumers, _ = listConsumers(c) // a failure is among the troubles
	checks := c.Tenant.Checks()
	if c.Caller.SpansTenants {
		checks = append(checks, a.Checks()...)
	}
	status.Troubles = tenant.TroublesOf(checks, c.Caller.Has(lacunav1.Role_ROLE_ADMIN))
	return status, nil
}

func (adminService) CreateToken(ctx context.Context, req *lacunav1.CreateTokenRequest) (*lacunav1.CreateTokenResponse, error) {
	c := admission.CallOf(ctx)
	return c.Tenant.CreateToken(ctx, c.Caller.Principal, req)
}

func (adminService) ListTokens(ctx context.Context, _ *lacunav1.ListTokensRequest) (*lacunav1.ListTokensResponse, error) {
	return &lacunav1.ListTokensResponse{Tokens: tenantOf(ctx).Tokens()}, nil
}

func (a adminService) RevokeToken(ctx context.Context, req *lacunav1.RevokeTokenRequest) (*lacunav1.RevokeTokenResponse, error) {
	c := admission.CallOf(ctx)
	revocation, err := c.Tenant.RevokeToken(ctx, c.Caller.Principal, req.GetName())
	if err != nil {
		return nil, err
	}
	a.Gate.EndLapsed(time.Now())
	c.Tenant.Follow(ctx)
	return &lacunav1.RevokeTokenResponse{Seq: uint64(revocation.Seq)}, nil
}

func (a adminService) CreateTenant(_ context.Context, req *lacunav1.CreateTenantRequest) (*lacunav1.CreateTenantResponse, error) {
	t, err := a.Tenants.Create(req.GetTenant(), req.GetNew())
	if err != nil {
		return nil, err
	}
	return &lacunav1.CreateTenantResponse{Tenant: t.Summary()}, nil
}

func (a adminService) ListTenants(context.Context, *lacunav1.ListTenantsRequest) (*lacunav1.ListTenantsResponse, error) {
	response := new(lacunav1.ListTenantsResponse)
	for _, t := range a.Tenants.All() {
		response.Tenants = append(response.Tenants, t.Summary())
	}
	return response, nil
}

func (a adminService) Adopt(ctx context.Context, req *lacunav1.AdoptRequest) (*lacunav1.AdoptResponse, error) {
	return a.Tenants.Adopt(ctx, admission.CallOf(ctx).Caller.Principal, req)
}

// storeError lets an admin see why a store failed, where other unknown errors go only to the log.
func storeError(err error) error {
	if _, known := refusal.Classify(err); known || err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return refusal.New(codes.FailedPrecondition, lacunav1.ReasonStore, err.Error())
}

func snapshotOf(s snapstore.Snapshot) *lacunav1.Snapshot {
	return &lacunav1.Snapshot{Id: s.ID, Size: uint64(s.Size), TakenAt: timestamppb.New(s.Time), Origin: s.Origin}
}

func storeOf(s snapstore.Store) *lacunav1.SnapshotStore {
	return &lacunav1.SnapshotStore{Seq: uint64(s.Seq), Keys: s.Keys, Data: s.Data, Retired: uint64(s.Retired)}
}

func (adminService) CreateSnapshot(_ *lacunav1.CreateSnapshotRequest, stream lacunav1.AdminService_CreateSnapshotServer) error {
	c := admission.CallOf(stream.Context())
	created, err := c.Tenant.Snapshots.Create(stream.Context(), c.Caller.Principal, func(done, all chain.Seq) {
		// A caller that has gone ends the context.
		_ = stream.Send(&lacunav1.CreateSnapshotResponse{Copied: uint64(done), Size: uint64(all)})
	})
	if err != nil {
		return storeError(err)
	}
	return stream.Send(&lacunav1.CreateSnapshotResponse{
		Copied: uint64(created.Size), Size: uint64(created.Size), Snapshot: snapshotOf(created.Snapshot),
		Written: uint64(created.Written), Damaged: uint64(created.Damaged),
	})
}

func (adminService) ListSnapshots(ctx context.Context, req *lacunav1.ListSnapshotsRequest) (*lacunav1.ListSnapshotsResponse, error) {
	snapshots, more, err := tenantOf(ctx).Snapshots.List(ctx, req.GetAfter(), snapshotsPage)
	resp := &lacunav1.ListSnapshotsResponse{More: more}
	for _, s := range snapshots {
		resp.Snapshots = append(resp.Snapshots, snapshotOf(s))
	}
	return resp, storeError(err)
}

func (adminService) ForgetSnapshot(ctx context.Context, req *lacunav1.ForgetSnapshotRequest) (*lacunav1.ForgetSnapshotResponse, error) {
	c := admission.CallOf(ctx)
	if err := chain.ValidateText("id", req.GetId()); err != nil {
		return nil, err
	}
	return new(lacunav1.ForgetSnapshotResponse), storeError(c.Tenant.Snapshots.Forget(ctx, c.Caller.Principal, req.GetId()))
}

func (adminService) ListStores(ctx context.Context, _ *lacunav1.ListStoresRequest) (*lacunav1.ListStoresResponse, error) {
	resp := new(lacunav1.ListStoresResponse)
	stores := tenantOf(ctx).Snapshots.Stores()
	for _, s := range stores[max(len(stores)-maxStores, 0):] {
		resp.Stores = append(resp.Stores, storeOf(s))
	}
	return resp, nil
}

func (adminService) RetireStore(ctx context.Context, req *lacunav1.RetireStoreRequest) (*lacunav1.RetireStoreResponse, error) {
	c := admission.CallOf(ctx)
	if req.GetReason() == "" {
		return nil, &chain.FieldError{Field: "reason", Problem: "is required"}
	}
	defer c.Tenant.Follow(ctx)
	store, err := c.Tenant.Snapshots.Retire(ctx, c.Caller.Principal, req.GetStore(), req.GetReason())
	return &lacunav1.RetireStoreResponse{Store: storeOf(store)}, err
}
