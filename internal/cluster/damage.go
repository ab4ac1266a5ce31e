package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// A member whose deep verification finds damage goes on as it was, until it is safe to give its copy up:
//
//  1. If it leads, it hands the lead to a member without damage. If there is none, it keeps the lead.
//  2. The leader verifies its own copy, and finds nothing. The member verifies its own again.
//  3. The leader excuses it: the others are a majority that has everything.
//  4. The daemon starts again. In between, the copy is destroyed, and a member that lacks a tenant fetches it.

// ErrRestart is the one reason from Failed after which the daemon is to be closed and started again at once.
var ErrRestart = errors.New("this member starts again, to replace a damaged copy of a tenant")

const (
	// excusePeriods is for how many times the patience an excused member counts as away, though it may still answer.
	excusePeriods = 3
	// maxReplacePause is the longest time between two tries.
	maxReplacePause = time.Minute
)

// NoteVerification takes in whether a deep verification has found damage in this member's copy of a tenant.
func (c *Cluster) NoteVerification(tenant string, isDamaged bool) {
	c.replicas.NoteVerification(tenant, isDamaged)
}

// Damage says which tenants this member serves with damage, and why it has not replaced them.
func (c *Cluster) Damage() error {
	tenants := c.replicas.Damaged()
	if len(tenants) == 0 {
		return nil
	}
	return errors.Join(fmt.Errorf("tenants %q", tenants), c.replaceFailure.Err())
}

// replaceDamaged runs for as long as the member does.
func (c *Cluster) replaceDamaged() {
	for pause := c.timeout; ; {
		select {
		case <-time.After(pause):
		case <-c.ctx.Done():
			return
		}
		err := c.condemnDamaged()
		if errors.Is(err, ErrRestart) {
			c.fail(err)
			return
		}
		if c.replaceFailure.Keep("it keeps its copy", err) == nil {
			pause = c.timeout
			continue
		}
		c.options.Log.Warn("this member keeps a damaged copy for now", "error", err)
		pause = min(2*pause, maxReplacePause)
	}
}

// condemnDamaged returns ErrRestart once a copy may go.
func (c *Cluster) condemnDamaged() error {
	damaged := c.replicas.Damaged()
	leader := c.joined.Load().node.View().Leader
	if len(damaged) == 0 || leader == 0 || leader == c.self.GetId() {
		return nil
	}
	conn, err := c.Dial(leader)
	if err != nil {
		return err
	}
	members := clusterv1.NewMemberServiceClient(conn)
	excuse := func(dryRun bool) error {
		if _, err := members.Excuse(c.ctx, &clusterv1.ExcuseRequest{Member: c.self.GetId(), DryRun: dryRun}); err != nil {
			return errors.New(status.Convert(err).Message())
		}
		return nil
	}
	// This spares the leader a verification that could lead to nothing.
	if err := excuse(true); err != nil {
		return err
	}
	var refusals []error
	replaceable := slices.DeleteFunc(damaged, func(tenant string) bool {
		should, err := c.replicas.ShouldReplace(c.ctx, leader, tenant)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("tenant %s: %w", tenant, err))
		}
		return err != nil || !should
	})
	if len(replaceable) == 0 {
		return errors.Join(refusals...)
	}
	if err := excuse(false); err != nil {
		return err
	}
	for _, tenant := range replaceable {
		c.replicas.Condemn(tenant)
	}
	return ErrRestart
}

// Excuse lets one member at a time give up a copy.
func (s memberService) Excuse(ctx context.Context, req *clusterv1.ExcuseRequest) (*clusterv1.ExcuseResponse, error) {
	c := s.cluster
	l := c.routes.current()
	if l == nil || l.Confirm(ctx, time.Now()) != nil {
		return nil, ErrNotLeader
	}
	l.excusing.Lock()
	defer l.excusing.Unlock()
	if time.Now().Before(l.excusedUntil) {
		return nil, errors.New("another member is replacing a copy")
	}
	// The others have until they are asked to apply what the member may have acknowledged.
	applied := l.node.Applied()
	select {
	case <-time.After(c.timeout / 2):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	members, _ := l.Members()
	voters := agreed.Voters(members)
	level := slices.DeleteFunc(c.describeAll(ctx, voters), func(d *described) bool {
		return d.GetId() == req.GetMember() || d.canLead() != nil || d.state.GetApplied() < applied
	})
	if len(level) <= len(voters)/2 {
		return nil, fmt.Errorf("without it, %d of %d voting members would have everything, which is no majority", len(level), len(voters))
	}
	if !req.GetDryRun() {
		l.excusedUntil = time.Now().Add(excusePeriods * c.patience())
	}
	return new(clusterv1.ExcuseResponse), nil
}

// leaveIfUnfit hands the lead to a member that is fitter. So the lead never goes back and forth.
func (l *Lead) leaveIfUnfit(members []*described) {
	self := slices.IndexFunc(members, func(d *described) bool { return d.GetId() == l.cluster.self.GetId() })
	if self < 0 {
		return
	}
	own := members[self].unfitness()
	l.handOver(l, slices.DeleteFunc(slices.Clone(members), func(d *described) bool { return d.unfitness() >= own }))
}

// unfitness ranks a member that would refuse all facts after one that cannot read some.
func (d *described) unfitness() int {
	switch {
	case slices.Contains(d.state.GetTroubles(), Unwritable):
		return 2
	case d.state.GetDamaged():
		return 1
	}
	return 0
}
