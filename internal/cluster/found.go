package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// The founder's log begins with a snapshot above index 1, so that every other member is sent one, and fetches the history.
const (
	foundingTerm  = 1
	foundingIndex = 2
)

func (c *Cluster) names() []string { return slices.Sorted(maps.Keys(c.options.Config.Members)) }

func (c *Cluster) isFounder() bool {
	return c.options.Bootstrap && c.names()[0] == c.options.Config.Name
}

// foundOnceAllAnswer touches the folder only once every other member would join. So
// a founder whose folder was emptied waits to be added, since the others have a cluster.
func (c *Cluster) foundOnceAllAnswer() {
	if _, ok := c.inviteUntilAllAgree(true); !ok {
		return
	}
	tenants, err := c.prepareTenants()
	if err != nil {
		c.fail(fmt.Errorf("found the cluster: %w", err))
		return
	}
	others, ok := c.inviteUntilAllAgree(false)
	if !ok {
		return
	}
	if err := c.found(others, tenants); err != nil && c.ctx.Err() == nil {
		c.fail(fmt.Errorf("found the cluster: %w", err))
	}
}

func (c *Cluster) prepareTenants() ([]*clusterv1.Tenant, error) {
	c.joining.Lock()
	defer c.joining.Unlock()
	if c.joined.Load() != nil {
		return nil, nil
	}
	return c.options.Host.Found()
}

// inviteUntilAllAgree reports false if the daemon stops, or has been added to a cluster.
func (c *Cluster) inviteUntilAllAgree(dryRun bool) ([]*clusterv1.Member, bool) {
	var logged string
	for c.joined.Load() == nil {
		others, err := c.inviteAll(dryRun)
		err = c.foundFailure.Keep("it founds the cluster once every other member has answered", err)
		if err == nil {
			return others, true
		}
		if err.Error() != logged && c.ctx.Err() == nil {
			logged = err.Error()
			c.options.Log.Info("waiting", "error", err)
		}
		select {
		case <-time.After(c.timeout / 4):
		case <-c.ctx.Done():
			return nil, false
		}
	}
	return nil, false
}

func (c *Cluster) inviteAll(dryRun bool) (others []*clusterv1.Member, _ error) {
	for _, name := range c.names()[1:] {
		address := c.options.Config.Members[name]
		id, err := c.network.Invite(c.ctx, c.self.GetId(), name, address, dryRun)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		others = append(others, &clusterv1.Member{Id: id, Name: name, Address: address})
	}
	return others, nil
}

// found makes the founder the only voter. The others get their votes once they hold all data and secrets.
func (c *Cluster) found(others []*clusterv1.Member, tenants []*clusterv1.Tenant) error {
	c.joining.Lock()
	defer c.joining.Unlock()
	if c.joined.Load() != nil {
		return nil
	}
	founder := &clusterv1.Member{Id: c.self.GetId(), Name: c.self.GetName(), Address: c.self.GetAddress(), Voter: true}
	state := &clusterv1.State{Term: foundingTerm, Members: append(others, founder), Tenants: map[string]*clusterv1.Tenant{}}
	for _, t := range tenants {
		state.Tenants[t.GetName()] = t
	}
	conf := &raftpb.ConfState{Voters: []uint64{founder.GetId()}}
	for _, m := range others {
		conf.Learners = append(conf.Learners, m.GetId())
	}
	if err := raftlog.Create(c.logOptions(), consensus.Snapshot(state, conf, foundingIndex, foundingTerm)); err != nil {
		return err
	}
	return c.promise(founder.GetId())
}
