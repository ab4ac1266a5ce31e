package web

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A ClusterState is the members as the one that serves the page sees them.
type ClusterState struct {
	*lacunav1.GetClusterStatusResponse
	Rows []Member
	// Problem is why the members are not known. It takes no page away.
	Problem string
}

// A Member is one daemon of a cluster.
type Member struct {
	*lacunav1.ClusterMember
	// Erasures are those of the page's tenant that wait for it. Elsewhere has the other tenants', whose numbers lead to no page here.
	Erasures  []uint64
	Elsewhere []*lacunav1.HeldUpErasures
}

// ClusterState returns nil on a single daemon.
func (r *Request) ClusterState() *ClusterState {
	// Without a status, which only a leader gives, it is not known whether this is a cluster.
	if r.Status != nil && r.Status.GetMember() == "" {
		return nil
	}
	cluster, err := r.Cluster.GetClusterStatus(r.Ctx, new(lacunav1.GetClusterStatusRequest))
	if err != nil {
		return &ClusterState{Problem: words.Problem(err)}
	}
	state := &ClusterState{GetClusterStatusResponse: cluster}
	for _, m := range cluster.GetMembers() {
		row := Member{ClusterMember: m}
		for _, held := range m.GetHoldsUp() {
			if held.GetTenant() == r.Status.GetTenant() {
				row.Erasures = held.GetErasures()
			} else {
				row.Elsewhere = append(row.Elsewhere, held)
			}
		}
		state.Rows = append(state.Rows, row)
	}
	return state
}

// HoldingUp returns the members that an erasure waits for.
func (c *ClusterState) HoldingUp(erasure uint64) []Member {
	return slices.DeleteFunc(slices.Clone(c.Rows), func(m Member) bool { return !slices.Contains(m.Erasures, erasure) })
}
