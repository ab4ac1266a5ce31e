package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxHeldUp keeps a status in one message.
const maxHeldUp = 1000

// described is a member, and what it says of itself.
type described struct {
	*clusterv1.Member
	state *clusterv1.DescribeResponse
	err   error
}

func (d *described) canLead() error {
	if problem := d.state.GetProblem(); problem != "" {
		return errors.New(problem)
	}
	return d.err
}

func (s memberService) Describe(context.Context, *clusterv1.DescribeRequest) (*clusterv1.DescribeResponse, error) {
	c := s.cluster
	state := &clusterv1.DescribeResponse{
		Applied: c.joined.Load().node.Applied(), Tenants: c.replicas.Progress(), Troubles: c.options.Host.Troubles(), Version: c.options.Version,
		Damaged: len(c.replicas.Damaged()) > 0,
	}
	if problem := c.Problem(); problem != nil {
		state.Problem = oneLine(problem.Error())
	}
	return state, nil
}

func oneLine(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\n", "; ")
}

// Problem says why this member does not keep up with the leader, or cannot lead.
func (c *Cluster) Problem() error {
	m := c.joined.Load()
	if m == nil {
		return nil
	}
	var behind error
	if m.node.View().Reign == nil {
		behind = c.stepFailure.Err()
	}
	var stuck error
	if c.stuck.Load() {
		stuck = errStuck
	}
	return cmp.Or(m.node.Failure.Err(), c.replicas.Problem(), behind, stuck)
}

// Upkeep says why secrets remain here that should be gone, or why the Raft log grows.
func (c *Cluster) Upkeep() error {
	m := c.joined.Load()
	if m == nil {
		return nil
	}
	return errors.Join(c.replicas.ForgetFailure(), m.node.CompactFailure.Err())
}

func (c *Cluster) describe(ctx context.Context, m *clusterv1.Member) *described {
	d := &described{Member: m}
	if m.GetId() == c.self.GetId() {
		d.state, d.err = memberService{cluster: c}.Describe(ctx, nil)
		return d
	}
	ctx, cancel := context.WithTimeout(ctx, c.patience()/2)
	defer cancel()
	conn, err := c.Dial(m.GetId())
	if err == nil {
		d.state, err = clusterv1.NewMemberServiceClient(conn).Describe(ctx, new(clusterv1.DescribeRequest))
	}
	if err != nil {
		d.err = errors.New(status.Convert(err).Message())
		d.err = cmp.Or(c.network.Failure(m.GetId()), d.err)
	}
	return d
}

// describeAll returns the members in the order of their names.
func (c *Cluster) describeAll(ctx context.Context, members []*clusterv1.Member) []*described {
	all := make([]*described, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() { all[i] = c.describe(ctx, m) })
	}
	asking.Wait()
	slices.SortFunc(all, func(a, b *described) int { return strings.Compare(a.GetName(), b.GetName()) })
	return all
}

// A survey is all members at about one moment.
type survey struct {
	members []*described
	// incomplete has each tenant's erasures from before they were asked.
	incomplete map[string][]chain.Seq
}

func (c *Cluster) surveyOf(ctx context.Context, members []*clusterv1.Member) *survey {
	incomplete := c.replicas.Incomplete()
	return &survey{members: c.describeAll(ctx, members), incomplete: incomplete}
}

func (c *Cluster) rowsOf(s *survey) (rows []*lacunav1.ClusterMember) {
	longest := map[string]uint64{}
	for _, d := range s.members {
		for tenant, progress := range d.state.GetTenants() {
			longest[tenant] = max(longest[tenant], progress.GetSize())
		}
	}
	for _, d := range s.members {
		row := Row(d.Member)
		row.Addr = c.network.AddressOf(d.Member)
		row.Reachable = d.err == nil
		row.Version = d.state.GetVersion()
		row.Troubles = d.state.GetTroubles()
		row.HoldsUp = heldUpBy(d, s.incomplete)
		if problem := d.canLead(); problem != nil {
			row.Problem = oneLine(problem.Error())
		}
		for tenant, size := range longest {
			if row.GetReachable() {
				row.Lag += size - d.state.GetTenants()[tenant].GetSize()
			}
		}
		rows = append(rows, row)
	}
	return rows
}

func heldUpBy(d *described, incomplete map[string][]chain.Seq) (all []*lacunav1.HeldUpErasures) {
	for _, tenant := range slices.Sorted(maps.Keys(incomplete)) {
		held := &lacunav1.HeldUpErasures{Tenant: tenant}
		for _, seq := range incomplete[tenant] {
			if uint64(seq) >= d.state.GetTenants()[tenant].GetShredded() && len(held.GetErasures()) < maxHeldUp {
				held.Erasures = append(held.Erasures, uint64(seq))
			}
		}
		if len(held.GetErasures()) > 0 {
			all = append(all, held)
		}
	}
	return all
}

// Row returns what the cluster's own state says of a member.
func Row(m *clusterv1.Member) *lacunav1.ClusterMember {
	return &lacunav1.ClusterMember{Name: m.GetName(), Id: hexOf(m.GetId()), Addr: m.GetAddress(), Voter: m.GetVoter()}
}

// VoterIDs returns the ids of the members that vote, as far as this one knows, sorted.
func (c *Cluster) VoterIDs() (ids []string) {
	if m := c.joined.Load(); m != nil {
		for _, voter := range agreed.Voters(m.node.View().Members) {
			ids = append(ids, hexOf(voter.GetId()))
		}
	}
	slices.Sort(ids)
	return ids
}

// RemovedRow is Row for a member that was removed.
func RemovedRow(m *clusterv1.Member) *lacunav1.RemovedMember {
	return &lacunav1.RemovedMember{
		Name: m.GetName(), Id: hexOf(m.GetId()), Reason: m.GetReason(), RemovedAt: timestamppb.New(time.Unix(0, m.GetRemovedAt())),
	}
}

// Status asks every member how it is. It needs no leader.
func (c *Cluster) Status(ctx context.Context) *lacunav1.GetClusterStatusResponse {
	response := &lacunav1.GetClusterStatusResponse{Member: c.self.GetName(), Leader: c.Leader()}
	m := c.joined.Load()
	if m == nil {
		response.Waiting = cmp.Or(c.network.LastRefusal(), c.waitingFor())
		return response
	}
	view := m.node.View()
	response.Cluster = hexOf(m.cluster)
	response.Term = view.Term
	response.Members = c.rowsOf(c.surveyOf(ctx, view.Members))
	for _, removed := range view.Removed {
		response.Removed = append(response.Removed, RemovedRow(removed))
	}
	if len(view.Members) == 0 {
		response.Waiting = "it has promised itself to this cluster, and has not been given the ledgers yet"
		if problem := c.Problem(); problem != nil {
			response.Waiting += ": " + oneLine(problem.Error())
		}
	}
	return response
}

func (c *Cluster) waitingFor() string {
	if err := c.foundFailure.Err(); err != nil {
		return oneLine(err.Error())
	}
	return "it waits for " + c.names()[0] + " to found the cluster by `lacuna serve --bootstrap`, or for `lacuna cluster add`"
}

// LastSurvey returns the members as the leader last saw them. It is nil on any other member.
func (c *Cluster) LastSurvey() []*lacunav1.ClusterMember {
	if s := c.survey.Load(); s != nil {
		return c.rowsOf(s)
	}
	return nil
}

// OthersTroubles names the other members that were not well when the leader last asked.
func (l *Lead) OthersTroubles() error {
	var names []string
	for _, m := range l.cluster.LastSurvey() {
		if m.GetName() != l.cluster.self.GetName() && (m.GetProblem() != "" || len(m.GetTroubles()) > 0) {
			names = append(names, m.GetName())
		}
	}
	if len(names) == 0 {
		return nil
	}
	return errors.New(strings.Join(names, ", "))
}
