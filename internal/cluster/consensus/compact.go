package consensus

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// The log is compacted whatever the other members have, so one that is far behind fills nobody's disk.
// It is given a snapshot, and fetches the entries that it lacks from the chains themselves.
const (
	// The log is compacted once it has grown by rebaseSize, or has had entries and been idle for restDelay.
	rebaseSize = 8 << 20
	restDelay  = 5 * time.Second
	// So much of it stays in memory then.
	busySpare = 24 << 20
	idleSpare = 256 << 10
)

type rebase struct {
	snapshot *raftpb.Snapshot
	idle     bool
}

// A pacer says when to compact. The loop owns it.
type pacer struct {
	// size is the log's as it was last seen, and last is when that changed.
	size uint64
	last time.Time
	// rebased is its size at the last compaction, and rested at the last idle one.
	rebased, rested uint64
}

// rebaseIfDue is called between two batches, when the machine has all of the state.
func (n *Node) rebaseIfDue(p *pacer) {
	if size := n.options.Raft.Size(); size != p.size {
		p.size = size
		p.last = time.Now()
	}
	isDue := p.rested != p.size || n.CompactFailure.Err() != nil
	idle := isDue && time.Since(p.last) >= restDelay
	if !idle && p.size-p.rebased < rebaseSize {
		return
	}
	snapshot := n.appliedSnapshot()
	if snapshot == nil {
		return
	}
	select {
	case n.rebases <- rebase{snapshot, idle}:
	default:
		return
	}
	p.rebased = p.size
	if idle {
		p.rested = p.size
		p.last = time.Now()
	}
}

// appliedSnapshot returns nil if the member has not been given anything yet.
func (n *Node) appliedSnapshot() *raftpb.Snapshot {
	n.mu.Lock()
	defer n.mu.Unlock()
	snapshot, err := n.snapshot()
	if err != nil || n.stateIndex == 0 {
		return nil
	}
	return snapshot
}

func (n *Node) compact(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case r := <-n.rebases:
			wasFailing := n.CompactFailure.Err() != nil
			if err := n.CompactFailure.Keep("the Raft log is not compacted", n.rebase(r)); err != nil && !wasFailing {
				n.options.Log.Warn(err.Error())
			}
		}
	}
}

func (n *Node) rebase(r rebase) error {
	if err := n.options.Machine.Flush(); err != nil {
		return err
	}
	if !r.idle {
		return n.options.Raft.Rebase(r.snapshot, busySpare)
	}
	if err := n.options.Raft.Rebase(r.snapshot, idleSpare); err != nil {
		return err
	}
	return n.options.Raft.Rest()
}

// Rest compacts the log of a node whose Run has returned, so that its next start has nothing to repeat.
func (n *Node) Rest() error {
	snapshot := n.appliedSnapshot()
	if snapshot == nil || n.Failure.Err() != nil {
		return nil
	}
	return n.rebase(rebase{snapshot, true})
}
