package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// Run takes part in the cluster until ctx ends. It fails only if this build cannot read a committed command.
func (n *Node) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var compacting sync.WaitGroup
	compacting.Go(func() { n.compact(ctx) })
	err := n.loop(ctx)
	// None of this is deferred: Raft panics with mu held, and that must end the process rather than hang it.
	n.update(true)
	stop()
	compacting.Wait()
	return err
}

func (n *Node) loop(ctx context.Context) error {
	ticks := time.Tick(n.options.ElectionTimeout / electionTicks)
	pace := pacer{last: time.Now()}
	n.campaignIfAlone()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-n.wake:
		case <-ticks:
			n.tick()
			n.rebaseIfDue(&pace)
		}
		err := n.step(ctx)
		if err == nil && n.abdicating.Swap(false) {
			err = n.restartRaft()
		}
		if ctx.Err() != nil {
			return nil // the batch may not be saved, and Raft gives no other until it is
		}
		if err != nil {
			return err
		}
	}
}

// Abdicate makes this member a follower, as a restart would. The others then elect a leader.
func (n *Node) Abdicate() {
	n.abdicating.Store(true)
	n.signal()
}

func (n *Node) restartRaft() error {
	if err := n.startRaft(); err != nil {
		return err
	}
	n.update(false)
	return nil
}

// campaignIfAlone spares a founder the wait for an election that nobody else can win.
func (n *Node) campaignIfAlone() {
	if slices.Equal(n.conf.GetVoters(), []uint64{n.options.ID}) {
		_ = n.drive((*raft.RawNode).Campaign) // a timeout does the same
	}
}

func (n *Node) tick() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.raw.Tick()
	n.reads.tick(n)
}

// step deals with one batch of what Raft has ready.
func (n *Node) step(ctx context.Context) error {
	n.mu.Lock()
	n.unanswered = 0
	if !n.raw.HasReady() {
		n.mu.Unlock()
		return nil
	}
	ready := n.raw.Ready()
	status := n.raw.BasicStatus()
	reign := n.view.Reign
	moved := status.Lead != n.view.Leader || status.GetTerm() != n.view.Term
	n.mu.Unlock()
	if moved {
		n.update(false)
	}

	// A leader writes its own log while the others write theirs. Its term and vote are durable by then.
	leads := reign != nil && reign.Err() == nil
	if leads {
		n.send(ready.Messages)
	}
	if err := n.save(ctx, ready); err != nil {
		return err
	}
	if !leads {
		n.send(ready.Messages)
	}
	outcomes, err := n.applyAll(ready)
	if err != nil {
		return err
	}

	n.mu.Lock()
	n.raw.Advance(ready)
	n.noteApplied()
	n.reads.answer(n, ready.ReadStates)
	// Only now does Raft take a further change of the members.
	for _, o := range outcomes {
		n.view.Reign.answer(o)
	}
	more := n.raw.HasReady()
	n.mu.Unlock()
	if n.View().Reign == nil || ready.Snapshot != nil || slices.ContainsFunc(ready.CommittedEntries, changesMembers) {
		n.update(false)
	}
	if more {
		n.signal()
	}
	return nil
}

func changesMembers(e *raftpb.Entry) bool { return e.GetType() == raftpb.EntryConfChange }

// noteApplied is called with mu held.
func (n *Node) noteApplied() {
	if n.applied != n.stateIndex && n.advanced != nil {
		close(n.advanced)
		n.advanced = nil
	}
	n.applied = n.stateIndex
}

// save tries until the disk takes the write, since Raft can do nothing else first. The others elect a leader meanwhile.
func (n *Node) save(ctx context.Context, ready raft.Ready) error {
	installed := raft.IsEmptySnap(ready.Snapshot)
	// A member that forgot who votes could wait for ever for one whose disk is lost.
	mustSync := ready.MustSync || slices.ContainsFunc(ready.CommittedEntries, changesMembers)
	for {
		var err error
		if !installed {
			err = n.options.Raft.Install(ready.Snapshot, ready.HardState)
			installed = err == nil
		}
		if err == nil {
			err = n.options.Raft.Save(ready.HardState, ready.Entries, mustSync)
		}
		wasFailing := n.Failure.Err() != nil
		if err == nil && !wasFailing {
			return nil
		}
		if n.Failure.Keep("the Raft log cannot be written", err) == nil {
			return nil
		}
		if !wasFailing {
			n.options.Log.Error("the Raft log failed; this member stands still until it works again", "error", err)
			n.update(true)
			n.Abdicate() // the reign has ended, and another needs a new term
		}
		select {
		case <-time.After(n.options.ElectionTimeout):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (n *Node) send(messages []*raftpb.Message) {
	for _, m := range messages {
		isCampaign := m.GetType() == raftpb.MsgPreVote || m.GetType() == raftpb.MsgVote
		if isCampaign && !n.options.Machine.MayLead() {
			continue
		}
		sent := n.options.Send(m)
		if sent && m.GetType() != raftpb.MsgSnap {
			continue
		}
		n.mu.Lock()
		if m.GetType() == raftpb.MsgSnap {
			// Raft goes back to probing, which offers a snapshot again if this one is lost.
			n.raw.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
		}
		if !sent {
			n.raw.ReportUnreachable(m.GetTo())
		}
		n.mu.Unlock()
	}
}

// An outcome is what became of the proposal that has a number in a term.
type outcome struct {
	term, number uint64
	err          error
}

func (n *Node) applyAll(ready raft.Ready) (outcomes []outcome, _ error) {
	if !raft.IsEmptySnap(ready.Snapshot) {
		if err := n.restore(ready.Snapshot); err != nil {
			return nil, err
		}
	}
	for _, e := range ready.CommittedEntries {
		n.enterTerm(e)
		o, err := n.apply(e)
		if err != nil {
			return nil, fmt.Errorf("apply Raft entry %d: %w", e.GetIndex(), err)
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

func (n *Node) restore(snapshot *raftpb.Snapshot) error {
	state, err := StateOf(snapshot)
	if err != nil {
		return err
	}
	n.mu.Lock()
	n.state = state
	n.conf = snapshot.GetMetadata().GetConfState()
	n.stateIndex = snapshot.GetMetadata().GetIndex()
	tenants := n.tenants()
	n.mu.Unlock()
	n.options.Machine.Reset(tenants)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noteApplied()
	return nil
}

// enterTerm moves the state's index too, since the first entry of a term is the empty one that its leader begins with.
func (n *Node) enterTerm(e *raftpb.Entry) {
	n.mu.Lock()
	if !agreed.EnterTerm(n.state, e.GetTerm()) {
		n.mu.Unlock()
		return
	}
	n.stateIndex = e.GetIndex()
	tenants := n.tenants()
	n.mu.Unlock()
	n.options.Machine.Reset(tenants)
}

// CommandOf returns the command in an entry, and its body. The command is nil in the empty entry that a leader begins with.
func CommandOf(e *raftpb.Entry) (_ *clusterv1.Command, body []byte, change *raftpb.ConfChange, _ error) {
	data := e.GetData()
	if changesMembers(e) {
		change = new(raftpb.ConfChange)
		if err := proto.Unmarshal(data, change); err != nil {
			return nil, nil, nil, err
		}
		data = change.GetContext()
	}
	if len(data) == 0 {
		return nil, nil, nil, nil
	}
	command, body, err := agreed.DecodeAliased(data)
	return command, body, change, err
}

func (n *Node) apply(e *raftpb.Entry) (outcome, error) {
	command, body, change, err := CommandOf(e)
	if err != nil {
		return outcome{}, err
	}
	o := outcome{term: e.GetTerm(), number: command.GetNumber()}
	n.mu.Lock()
	n.stateIndex = e.GetIndex()
	if command != nil {
		o.err = agreed.Apply(n.state, command)
	}
	if change != nil {
		if errors.Is(o.err, agreed.ErrRejected) {
			change.NodeId = nil // which cancels it
		}
		n.conf = n.raw.ApplyConfChange(change)
	}
	tenant := copyOf(n.state.GetTenants()[command.GetTenant()])
	n.mu.Unlock()
	if command != nil && o.err == nil {
		n.options.Machine.Apply(command, body, tenant)
	}
	return o, nil
}

// update replaces the view if it is out of date. A node that is halted follows nobody.
func (n *Node) update(halted bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	status := n.raw.BasicStatus()
	old := n.view
	next := View{Term: status.GetTerm(), Leader: status.Lead, Reign: old.Reign, Since: old.Since, Members: n.state.GetMembers(), Removed: n.state.GetRemoved()}
	if halted {
		next.Leader = raft.None
	}
	leads := next.Leader == n.options.ID
	if next.Reign != nil && (!leads || next.Term != old.Term) {
		next.Reign.end()
		next.Reign = nil
	}
	// A reign that a failing disk has ended does not begin again in its term: the leases of that one are still open.
	if next.Reign == nil && leads && n.state.GetTerm() == next.Term && n.lastReign < next.Term {
		next.Reign = newReign(n, next.Term)
		n.lastReign = next.Term
	}
	if next.Leader != old.Leader {
		next.Since = time.Now()
	}
	if next.Term == old.Term && next.Leader == old.Leader && next.Reign == old.Reign && slices.Equal(next.Members, old.Members) {
		return
	}
	close(n.changed)
	n.changed = make(chan struct{})
	next.Changed = n.changed
	n.view = next
}
