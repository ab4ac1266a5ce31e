package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/cluster/replicas"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// foundingPatience is how long a new cluster takes no call while its founder alone would hold the answer.
const foundingPatience = 10 * time.Second

// A Lead is one term in which this member serves as the leader. It is a context that ends with it.
type Lead struct {
	context.Context
	cluster *Cluster
	node    *consensus.Node
	reign   *consensus.Reign
	// over is closed once nothing of it is running any more.
	over chan struct{}
	// calls counts those that it has let in. The routes' mu guards brief, which counts the ones that end by themselves.
	calls sync.WaitGroup
	brief int
	// changing is held while the members change, or the lead is handed over.
	changing sync.Mutex
	// excusing guards excusedUntil, before which no further member may give up a damaged copy.
	excusing     sync.Mutex
	excusedUntil time.Time
}

func (c *Cluster) leadEachReign(node *consensus.Node) {
	for c.ctx.Err() == nil {
		view := node.View()
		if view.Reign != nil && view.Reign.Err() == nil {
			c.lead(node, view.Reign)
		}
		select {
		case <-view.Changed:
		case <-c.ctx.Done():
		}
	}
}

// lead returns once the reign is over, and so is all work that began in it.
func (c *Cluster) lead(node *consensus.Node, reign *consensus.Reign) {
	l := &Lead{Context: reign, cluster: c, node: node, reign: reign, over: make(chan struct{})}
	c.routes.begin(l)
	defer close(l.over)
	c.workers.Go(l.watchEnd)
	var tending sync.WaitGroup
	tending.Go(l.tendMembers)
	defer tending.Wait()
	l.awaitFounders()

	err := c.replicas.Lead(reign)
	if err == nil {
		defer c.options.Host.StepDown()
		err = c.options.Host.Lead(l)
	}
	if err == nil {
		c.routes.serve(l)
	} else if reign.Err() == nil {
		c.options.Log.Error("this member cannot lead, and gives the lead up", "error", err)
		node.Abdicate()
	}
	<-reign.Done()
	c.routes.serve(nil)
	l.calls.Wait()
}

var errStuck = errors.New("what it began as the leader has not ended, as when a store does not answer; " +
	"until then it does not lead, and erasures stay incomplete")

// watchEnd keeps a member out of the lead while its last one does not end. No other could begin here, and the cluster would serve nothing.
func (l *Lead) watchEnd() {
	c := l.cluster
	<-l.Done()
	defer c.stuck.Store(false)
	for {
		select {
		case <-l.over:
			return
		case <-time.After(c.patience()):
		}
		if !c.stuck.Swap(true) {
			c.options.Log.Error("this member is held up", "error", errStuck)
		}
		if l.node.View().Leader == c.self.GetId() {
			l.node.Abdicate()
		}
	}
}

// machine is the replicas of a member that may be stuck.
type machine struct {
	*replicas.Set
	cluster *Cluster
}

func (m machine) MayLead() bool { return m.Set.MayLead() && !m.cluster.stuck.Load() }

// awaitFounders spares a new cluster the moments in which one disk holds an acknowledged fact. A long history is not waited for.
func (l *Lead) awaitFounders() {
	if l.reign.Term() != foundingTerm+1 {
		return
	}
	ctx, cancel := context.WithTimeout(l, foundingPatience)
	defer cancel()
	learning, stop := l.node.While(ctx, func(v consensus.View) bool { return len(agreed.Voters(v.Members)) < len(v.Members) })
	defer stop()
	<-learning.Done()
}

// Confirm returns once it is sure that, at a time, no later leader had committed anything.
func (l *Lead) Confirm(ctx context.Context, at time.Time) error {
	err := l.reign.Confirm(ctx, at)
	if errors.Is(err, consensus.ErrDeposed) {
		return ErrLeadLost
	}
	return err
}

// ConfirmRecently is Confirm for a stream, or a write to a store. It costs nothing most of the time, and stops a leader that was paused.
func (l *Lead) ConfirmRecently(ctx context.Context) error {
	if l.Err() != nil {
		return ErrLeadLost
	}
	return l.Confirm(ctx, time.Now().Add(-l.cluster.timeout/2))
}

// CreateTenant adds a tenant. build makes its ledger as a single daemon would, and describes it.
func (l *Lead) CreateTenant(name string, build func() (*clusterv1.Tenant, error)) error {
	return l.cluster.replicas.Create(name, build)
}

// Positions returns what KeepPositions was last given for a tenant, by any leader.
func (l *Lead) Positions(tenant string) []byte { return l.node.Tenant(tenant).GetPositions() }

// KeepPositions commits the positions of a tenant's consumers.
func (l *Lead) KeepPositions(tenant string, positions []byte) error {
	return l.reign.Propose(&clusterv1.Command{Tenant: tenant, Kind: &clusterv1.Command_Positions{Positions: positions}}, nil)
}

// Members returns who the cluster has, learners too, and whom it has removed. They must not be changed.
func (l *Lead) Members() (members, removed []*clusterv1.Member) { return l.cluster.Members() }

// Announce commits that this member answers calls from a time on. It comes before the first.
func (l *Lead) Announce(at time.Time) error {
	self := l.cluster.self
	lead := &clusterv1.Lead{Member: self.GetId(), Name: self.GetName(), From: at.UnixNano()}
	return l.reign.Propose(&clusterv1.Command{Kind: &clusterv1.Command_Lead{Lead: lead}}, nil)
}

// EachOther calls do for every other member at once, and names each for which it fails.
func (l *Lead) EachOther(do func(*clusterv1.Member, *grpc.ClientConn) error) error {
	members, _ := l.Members()
	failures := make([]error, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		if m.GetId() == l.cluster.self.GetId() {
			continue
		}
		calls.Go(func() {
			conn, err := l.cluster.Dial(m.GetId())
			if err == nil {
				err = do(m, conn)
			}
			if status.Code(err) == codes.Unavailable {
				// The cause has the member's address, which is not for a tenant to see.
				failures[i] = fmt.Errorf("member %s does not answer", m.GetName())
			} else if err != nil {
				failures[i] = fmt.Errorf("member %s: %s", m.GetName(), status.Convert(err).Message())
			}
		})
	}
	calls.Wait()
	return errors.Join(failures...)
}

// AwaitShredded returns once every member has destroyed all that a tenant's chain now orders
// shredded, and has ended what it began as an earlier leader. It fails if one cannot say so.
func (l *Lead) AwaitShredded(ctx context.Context, tenant string) error {
	others := l.EachOther(func(_ *clusterv1.Member, conn *grpc.ClientConn) error { return l.AwaitShreddedBy(ctx, conn, tenant) })
	return errors.Join(l.cluster.replicas.Forget(ctx, tenant), others)
}

// AwaitShreddedBy is AwaitShredded for one other member.
func (l *Lead) AwaitShreddedBy(ctx context.Context, member *grpc.ClientConn, tenant string) error {
	_, err := clusterv1.NewMemberServiceClient(member).AwaitShredded(ctx, &clusterv1.AwaitShreddedRequest{Tenant: tenant, Index: l.node.Reached()})
	return err
}

// HandOver gives the lead to the member that is furthest along, if this one has it. It fails no call that ends in time.
func (c *Cluster) HandOver() {
	l := c.routes.current()
	if l == nil || l.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(l, 2*c.patience())
	defer cancel()
	l.handOver(ctx, c.describeAll(ctx, l.node.View().Members))
}

func (l *Lead) handOver(ctx context.Context, candidates []*described) {
	c := l.cluster
	var best *described
	for _, d := range candidates {
		if d.GetId() != c.self.GetId() && d.GetVoter() && d.canLead() == nil && (best == nil || d.state.GetApplied() > best.state.GetApplied()) {
			best = d
		}
	}
	if best == nil {
		return
	}
	if err := l.transfer(ctx, best.Member); err != nil {
		c.options.Log.Warn("the lead was not handed over", "error", err)
	}
}

// transfer holds new calls back, and lets those under way end, so that none is left in doubt.
func (l *Lead) transfer(ctx context.Context, to *clusterv1.Member) error {
	c := l.cluster
	l.changing.Lock()
	defer l.changing.Unlock()
	resume := c.routes.drain(l, c.timeout)
	defer resume()
	c.options.Host.BeforeHandOver()
	l.reign.Transfer(to.GetId())
	select {
	case <-l.Done():
	case <-time.After(c.patience() / 2):
		return fmt.Errorf("%s did not take the lead in time", to.GetName())
	}
	electing, stop := l.node.While(context.WithoutCancel(ctx), func(v consensus.View) bool { return v.Leader == 0 })
	defer stop()
	select {
	case <-electing.Done():
	case <-time.After(c.patience() / 2):
	}
	if l.node.View().Leader != to.GetId() {
		return fmt.Errorf("this member gave the lead up, but %s has not got it", to.GetName())
	}
	return nil
}
