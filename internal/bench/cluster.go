package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/internal/bench/daemon"
	"github.com/lacuna-ledger/lacuna/internal/bench/etcd"
	"github.com/lacuna-ledger/lacuna/internal/bench/report"
)

const (
	clusterSize = 3
	// electionTimeout is the daemon's default.
	electionTimeout = 800 * time.Millisecond
)

// A cluster is a ledger on three daemons, of which the first founded it. The ledger's own daemon is the one that is being called.
type cluster struct {
	*ledger
	members []*daemon.Daemon
}

func (b *bench) newCluster(ctx context.Context, after *cleanups) (*cluster, error) {
	l, err := b.blankLedger()
	if err != nil {
		return nil, err
	}
	after.add(l.close)
	c, err := l.foundCluster(ctx, after)
	if err != nil {
		return nil, err
	}
	return c, c.fill(ctx, b.scratchFacts(), nil)
}

// foundCluster gives a stopped ledger two more members, with its settings. They are gone after the cleanups, and it cannot serve again.
func (l *ledger) foundCluster(ctx context.Context, after *cleanups) (*cluster, error) {
	c := &cluster{ledger: l, members: []*daemon.Daemon{l.Daemon}}
	after.add(c.disband)
	for len(c.members) < clusterSize {
		other, err := l.bench.blankLedger()
		if err != nil {
			return nil, err
		}
		other.TLS = l.TLS
		other.Snapshots = l.Snapshots
		other.DeletionLedger = l.DeletionLedger
		c.members = append(c.members, other.Daemon)
	}
	if err := daemon.Join(ctx, c.members); err != nil {
		return nil, err
	}
	starts, starting := errgroup.WithContext(ctx)
	for _, d := range c.members {
		starts.Go(func() error { return d.Start(starting) })
	}
	if err := starts.Wait(); err != nil {
		return nil, err
	}
	if err := c.findLeader(ctx); err != nil {
		return nil, err
	}
	after.add(c.check)
	return c, nil
}

// findLeader waits until the cluster is whole.
func (c *cluster) findLeader(ctx context.Context) error {
	name, err := c.AwaitCluster(ctx)
	if err == nil {
		c.Daemon = c.members[slices.IndexFunc(c.members, func(d *daemon.Daemon) bool { return d.Member.Name == name })]
	}
	return err
}

// callFollower turns from the leader to the last member that is not it.
func (c *cluster) callFollower() {
	leader := c.Daemon
	for _, d := range c.members {
		if d != leader {
			c.Daemon = d
		}
	}
}

// check stops the cluster, which must hold what it acknowledged, and deep-verifies the members that joined.
// The founder is verified when its ledger is closed.
func (c *cluster) check(ctx context.Context) error {
	if ctx.Err() != nil || slices.ContainsFunc(c.members, func(d *daemon.Daemon) bool { return !d.Serving() }) {
		return nil // the row has failed already
	}
	if err := c.findLeader(ctx); err != nil {
		return err
	}
	err := c.stop(ctx)
	for _, d := range c.members {
		if d.Serving() {
			err = errors.Join(err, d.Stop(ctx))
		}
	}
	for _, c.Daemon = range c.members[1:] {
		err = errors.Join(err, c.verify(ctx, "--deep"))
	}
	return err
}

// disband removes the members that joined, and leaves the ledger with its founder.
func (c *cluster) disband(context.Context) (err error) {
	for _, c.Daemon = range c.members[1:] {
		err = errors.Join(err, c.discard())
	}
	c.Daemon = c.members[0]
	c.Kill()
	return err
}

// contestant runs a trial on the leader. Its cost is that of the leader alone.
func (c *cluster) contestant(t trial[*ledger]) contestant {
	return contestant{name: report.Lacuna, run: func(ctx context.Context) (sample, error) {
		if err := c.findLeader(ctx); err != nil {
			return sample{}, err
		}
		s, err := c.bench.onLedger(report.Lacuna, t, c.ledger, false).run(ctx)
		for _, d := range c.members {
			d.Settle(ctx)
		}
		return s, err
	}}
}

// clusterRow holds a load on the leader of a cluster against the same on etcd's.
func clusterRow(name string, a appends, must, goal *report.Target) *row {
	return &row{name: name, composed: func(b *bench, ctx context.Context) (_ report.Result, err error) {
		var after cleanups
		defer func() { err = errors.Join(err, after.close(ctx)) }()
		result := report.Result{Row: name, Unit: "facts/s", PeerName: report.BestPeer, Must: must, Goal: goal}
		c, err := b.newCluster(ctx, &after)
		if err != nil {
			return result, err
		}
		contestants := []contestant{c.contestant(a.toLedger)}
		if !b.onlyLacuna {
			peer, err := b.etcdContestant(ctx, a, &after)
			if err != nil {
				return result, err
			}
			contestants = append(contestants, peer)
		}
		if err := b.contest(ctx, &result, nil, contestants); err != nil {
			return result, err
		}
		return result, b.takeProfiles(ctx, name, contestants[0], c.ledger)
	}}
}

func (b *bench) etcdContestant(ctx context.Context, a appends, after *cleanups) (contestant, error) {
	peer, err := etcd.Start(ctx, b.etcd, b.newPath("etcd"), clusterSize)
	if err != nil {
		return contestant{}, err
	}
	after.add(func(ctx context.Context) error { return errors.Join(peer.Verify(ctx), peer.Close()) })
	b.progress.Printf("etcd %s", peer.Version)
	feed := b.source.Feed(0)
	return contestant{name: report.Etcd, run: func(ctx context.Context) (sample, error) {
		if err := peer.FindLeader(ctx); err != nil {
			return sample{}, err
		}
		return b.load(ctx, a.calls(b, feed, peer.Appender), unlimited)
	}}, nil
}

// failover times the longest call of a lone appender that knows every member, while the leader is killed.
func (b *bench) failover(ctx context.Context) (_ report.Result, err error) {
	var after cleanups
	defer func() { err = errors.Join(err, after.close(ctx)) }()
	const allowance = "two election timeouts"
	result := report.Result{Row: "failover", Unit: "s", LowerIsBetter: true, Own: true, PeerName: allowance, Must: times(1, allowance)}
	c, err := b.newCluster(ctx, &after)
	if err != nil {
		return result, err
	}
	allowed := func(context.Context) (sample, error) { return sample{value: 2 * electionTimeout.Seconds()}, nil }
	contestants := []contestant{{name: report.Lacuna, run: c.killLeader}, {name: allowance, run: allowed, once: true}}
	err = b.contest(ctx, &result, nil, contestants)
	return result, err
}

func (c *cluster) killLeader(ctx context.Context) (sample, error) {
	if err := c.findLeader(ctx); err != nil {
		return sample{}, err
	}
	everyMember, err := daemon.DialAll(ctx, c.members)
	if err != nil {
		return sample{}, err
	}
	defer everyMember.Close()
	var longest time.Duration
	var killed atomic.Bool
	var appending errgroup.Group
	appending.Go(func() error {
		for last := false; !last; {
			last = killed.Load()
			fact := c.nextFact()
			began := time.Now()
			if _, err := everyMember.Append(ctx, fact); err != nil {
				return fmt.Errorf("an append failed after %v: %w", time.Since(began), err)
			}
			longest = max(longest, time.Since(began))
			c.acknowledged.Add(1)
		}
		return nil
	})
	time.Sleep(c.bench.duration / 3)
	c.Kill()
	killed.Store(true)
	if err := appending.Wait(); err != nil {
		return sample{}, err
	}
	return sample{value: longest.Seconds()}, c.Start(ctx)
}
