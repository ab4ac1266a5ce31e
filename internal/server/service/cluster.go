package service

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var errNotACluster = refusal.New(codes.FailedPrecondition, lacunav1.ReasonNotACluster,
	"this is a single daemon; docs/cluster.md says how it becomes a cluster")

type clusterService struct {
	lacunav1.UnimplementedClusterServiceServer
	*Daemon
}

func (s clusterService) GetClusterStatus(ctx context.Context, _ *lacunav1.GetClusterStatusRequest) (*lacunav1.GetClusterStatusResponse, error) {
	if s.Cluster == nil {
		return nil, errNotACluster
	}
	caller := admission.CallOf(ctx).Caller
	status := s.Cluster.Status(ctx)
	if caller.SpansTenants {
		return status, nil
	}
	// Addresses and causes name machines, and causes may name other tenants.
	for _, m := range status.GetMembers() {
		m.Addr = ""
		if m.GetProblem() != "" {
			m.Problem = "it does not answer, or does not keep up"
		}
		m.HoldsUp = slices.DeleteFunc(m.HoldsUp, func(held *lacunav1.HeldUpErasures) bool { return held.GetTenant() != caller.Tenant })
	}
	if status.GetWaiting() != "" {
		status.Waiting = "it has not been given the ledgers yet"
	}
	return status, nil
}

func (s clusterService) change(ctx context.Context, req *clusterv1.ChangeRequest) (*clusterv1.Member, error) {
	if s.Cluster == nil {
		return nil, errNotACluster
	}
	return s.Cluster.Change(ctx, req)
}

func (s clusterService) AddMember(ctx context.Context, req *lacunav1.AddMemberRequest) (*lacunav1.AddMemberResponse, error) {
	if err := config.ValidateMember(req.GetName(), req.GetAddr()); err != nil {
		return nil, &chain.FieldError{Field: "request", Problem: "is refused: " + err.Error()}
	}
	wanted := &clusterv1.Member{Name: req.GetName(), Address: req.GetAddr()}
	added, err := s.change(ctx, &clusterv1.ChangeRequest{Kind: &clusterv1.ChangeRequest_Add{Add: wanted}})
	return &lacunav1.AddMemberResponse{Member: cluster.Row(added)}, err
}

func (s clusterService) RemoveMember(ctx context.Context, req *lacunav1.RemoveMemberRequest) (*lacunav1.RemoveMemberResponse, error) {
	if err := cmp.Or(chain.ValidateText("name", req.GetName()), chain.ValidatePermanent("reason", req.GetReason())); err != nil {
		return nil, err
	}
	wanted := &clusterv1.Member{Name: req.GetName(), Reason: req.GetReason()}
	removed, err := s.change(ctx, &clusterv1.ChangeRequest{Kind: &clusterv1.ChangeRequest_Remove{Remove: wanted}})
	return &lacunav1.RemoveMemberResponse{Member: cluster.RemovedRow(removed)}, err
}

func (s clusterService) TransferLead(ctx context.Context, req *lacunav1.TransferLeadRequest) (*lacunav1.TransferLeadResponse, error) {
	if err := chain.ValidateText("name", req.GetName()); err != nil {
		return nil, err
	}
	leader, err := s.change(ctx, &clusterv1.ChangeRequest{Kind: &clusterv1.ChangeRequest_Transfer{Transfer: req.GetName()}})
	return &lacunav1.TransferLeadResponse{Leader: leader.GetName()}, err
}
