package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/config"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// ErrMembers refuses a change of the members.
var ErrMembers = errors.New("the members stay as they are")

// Change has the leader add or remove a member, or hand the lead over. It returns that member.
func (c *Cluster) Change(ctx context.Context, req *clusterv1.ChangeRequest) (*clusterv1.Member, error) {
	if name := c.self.GetName(); req.GetRemove().GetName() == name {
		return nil, fmt.Errorf("%w: this is %s, which would be cut off before it heard the outcome; remove it on another member", ErrMembers, name)
	}
	call := Caller{Began: time.Now()}
	for {
		changed, err := c.askLeader(ctx, req, call)
		switch message := status.Convert(err).Message(); status.Code(err) {
		case codes.FailedPrecondition:
			return nil, fmt.Errorf("%w: %s", ErrMembers, message)
		case codes.Unavailable:
			return nil, ErrLeadLost
		case codes.Aborted:
			if err := c.Retry(ctx, call); err != nil {
				return nil, err
			}
		default:
			if err == nil && changed.GetMember().GetId() != c.self.GetId() {
				c.awaitChange(ctx, req, changed.GetMember().GetId())
			}
			return changed.GetMember(), err
		}
	}
}

// awaitChange waits a while for this member's status to show a change, which stands either way.
func (c *Cluster) awaitChange(ctx context.Context, req *clusterv1.ChangeRequest, id uint64) {
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	unaware, stop := c.joined.Load().node.While(ctx, func(v consensus.View) bool {
		switch {
		case req.GetAdd() != nil:
			return agreed.WithID(v.Members, id) == nil
		case req.GetRemove() != nil:
			return agreed.WithID(v.Members, id) != nil
		}
		return v.Leader != id
	})
	defer stop()
	<-unaware.Done()
}

func (c *Cluster) askLeader(ctx context.Context, req *clusterv1.ChangeRequest, call Caller) (*clusterv1.ChangeResponse, error) {
	route, err := c.Route(ctx, call)
	if err != nil {
		return nil, err
	}
	if route.Lead != nil {
		route.Leave()
		return memberService{cluster: c}.Change(ctx, req)
	}
	conn, err := c.Dial(c.joined.Load().node.View().Leader)
	if err != nil {
		return nil, status.Error(codes.Aborted, err.Error())
	}
	return clusterv1.NewMemberServiceClient(conn).Change(ctx, req)
}

// memberService answers the other members.
type memberService struct {
	clusterv1.UnimplementedMemberServiceServer
	cluster *Cluster
}

// Change answers ABORTED if the caller should ask the leader again.
func (s memberService) Change(ctx context.Context, req *clusterv1.ChangeRequest) (*clusterv1.ChangeResponse, error) {
	l := s.cluster.routes.current()
	if l == nil || l.Confirm(ctx, time.Now()) != nil {
		return nil, status.Error(codes.Aborted, ErrNotLeader.Error())
	}
	var changed *clusterv1.Member
	var err error
	switch kind := req.GetKind().(type) {
	case *clusterv1.ChangeRequest_Add:
		changed, err = l.add(ctx, kind.Add)
	case *clusterv1.ChangeRequest_Remove:
		changed, err = l.remove(ctx, kind.Remove)
	default:
		changed, err = l.transferTo(ctx, req.GetTransfer())
	}
	switch {
	case errors.Is(err, ErrNotLeader):
		return nil, status.Error(codes.Aborted, err.Error())
	case errors.Is(err, consensus.ErrDeposed):
		return nil, status.Error(codes.Unavailable, err.Error())
	case err != nil:
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return &clusterv1.ChangeResponse{Member: changed}, nil
}

// add can be repeated.
func (l *Lead) add(ctx context.Context, wanted *clusterv1.Member) (*clusterv1.Member, error) {
	c := l.cluster
	l.changing.Lock()
	defer l.changing.Unlock()
	members, _ := l.Members()
	known := agreed.Named(members, wanted.GetName())
	if known == nil && len(members) >= config.MaxMembers {
		return nil, fmt.Errorf("a cluster has at most %d members", config.MaxMembers)
	}
	if address := c.network.AddressOf(wanted); address != wanted.GetAddress() {
		return nil, fmt.Errorf("cluster.members of %s has %s at %s, and that is where it would be called; change it on each member first",
			c.self.GetName(), wanted.GetName(), address)
	}
	id, err := c.network.Invite(ctx, member{c}.ClusterID(), wanted.GetName(), wanted.GetAddress(), known != nil)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s must be running with this cluster's key, on an empty folder: %w", wanted.GetName(), err)
	case known != nil && known.GetId() == id:
		return known, nil
	case known != nil:
		return nil, fmt.Errorf("the cluster has a member %s with another folder; `lacuna cluster remove %[1]s` gives that one up", known.GetName())
	}
	added := &clusterv1.Member{Id: id, Name: wanted.GetName(), Address: wanted.GetAddress()}
	if err := l.reign.PutMember(added); err != nil {
		return nil, err
	}
	c.options.Log.Info("added a member", "member", added.GetName(), "id", hexOf(id))
	return added, nil
}

func (l *Lead) named(name string) (*clusterv1.Member, error) {
	members, _ := l.Members()
	if m := agreed.Named(members, name); m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("no member is named %.64q; `lacuna cluster status` lists them", name)
}

// remove refuses to leave a cluster without a majority that answers.
func (l *Lead) remove(ctx context.Context, wanted *clusterv1.Member) (*clusterv1.Member, error) {
	c := l.cluster
	m, err := l.named(wanted.GetName())
	if err != nil {
		return nil, err
	}
	if err := l.checkMajorityWithout(ctx, m); err != nil {
		return nil, err
	}
	if m.GetId() == c.self.GetId() {
		c.HandOver()
		return nil, ErrNotLeader
	}
	c.options.Host.BeforeRemoval(ctx)
	l.changing.Lock()
	defer l.changing.Unlock()
	// Another removal may have come first.
	if err := l.checkMajorityWithout(ctx, m); err != nil {
		return nil, err
	}
	removed := &clusterv1.Member{Id: m.GetId(), Name: m.GetName(), Reason: wanted.GetReason(), RemovedAt: time.Now().UnixNano()}
	if err := l.reign.RemoveMember(removed); err != nil {
		return nil, err
	}
	c.options.Log.Warn("removed a member, with whatever secrets it holds", "member", m.GetName(), "id", hexOf(m.GetId()))
	return removed, nil
}

func (l *Lead) checkMajorityWithout(ctx context.Context, m *clusterv1.Member) error {
	members, _ := l.Members()
	var left int
	var absences []string
	for _, d := range l.cluster.describeAll(ctx, agreed.Voters(members)) {
		if d.GetId() == m.GetId() {
			continue
		}
		left++
		if err := d.canLead(); err != nil {
			absences = append(absences, fmt.Sprintf("; %s: %v", d.GetName(), err))
		}
	}
	if answering := left - len(absences); answering <= left/2 {
		return fmt.Errorf("without %s, %d of %d voting members would answer, which is no majority%s", m.GetName(), answering, left, strings.Join(absences, ""))
	}
	return nil
}

func (l *Lead) transferTo(ctx context.Context, name string) (*clusterv1.Member, error) {
	m, err := l.named(name)
	switch {
	case err != nil || m.GetId() == l.cluster.self.GetId():
		return m, err
	case !m.GetVoter():
		return nil, fmt.Errorf("%s has not caught up yet", name)
	}
	if err := l.cluster.describe(ctx, m).canLead(); err != nil {
		return nil, fmt.Errorf("%s cannot lead: %w", name, err)
	}
	return m, l.transfer(ctx, m)
}

// tendMembers gives each learner its vote once it has caught up, and gives the lead up if this member has lost part of a tenant.
func (l *Lead) tendMembers() {
	c := l.cluster
	defer c.survey.Store(nil)
	for {
		applied := l.node.Applied()
		members, _ := l.Members()
		pause := c.timeout
		if len(agreed.Voters(members)) < len(members) {
			pause = c.timeout / 16
		}
		select {
		case <-time.After(pause):
		case <-l.Done():
			return
		}
		if err := c.replicas.Problem(); err != nil {
			c.options.Log.Error("this member gives the lead up", "error", err)
			l.node.Abdicate()
		}
		found := c.surveyOf(l, members)
		c.survey.Store(found)
		for _, d := range found.members {
			if !d.GetVoter() && d.canLead() == nil && d.state.GetApplied() >= applied {
				l.promote(d.Member)
			}
		}
		l.leaveIfUnfit(found.members)
	}
}

func (l *Lead) promote(m *clusterv1.Member) {
	voter := &clusterv1.Member{Id: m.GetId(), Name: m.GetName(), Address: m.GetAddress(), Voter: true}
	// It fails if the member was removed meanwhile, or the reign is over.
	if l.reign.PutMember(voter) == nil {
		l.cluster.options.Log.Info("a member has caught up, and votes", "member", m.GetName())
	}
}

func (s memberService) AwaitShredded(ctx context.Context, req *clusterv1.AwaitShreddedRequest) (*clusterv1.AwaitShreddedResponse, error) {
	c := s.cluster
	waiting, cancel := context.WithTimeout(ctx, 4*c.patience())
	defer cancel()
	if c.joined.Load().node.AwaitApplied(waiting, req.GetIndex()) != nil {
		return nil, errors.New("it has not caught up with the erasure")
	}
	// That index is of the caller's term, so a lead that began before it is over.
	if l := c.routes.current(); l != nil {
		select {
		case <-l.over:
		case <-waiting.Done():
			return nil, errors.New("what it began as the leader has not ended")
		}
	}
	return new(clusterv1.AwaitShreddedResponse), c.replicas.Forget(ctx, req.GetTenant())
}
