package consensus

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// ErrDeposed reports a reign that has ended. The next leader may yet commit what was proposed in it.
var ErrDeposed = errors.New("this member has lost the lead of the cluster")

// A Reign is one term in which this member leads. It is a context that ends with it.
type Reign struct {
	context.Context
	end  context.CancelFunc
	node *Node
	term uint64

	// changing lets one change of the members be under way, as Raft requires.
	changing sync.Mutex

	// The node's mu guards the rest.
	lastNumber uint64
	waiting    map[uint64]proposal
	// confirmed is a time at which no later leader had committed anything.
	confirmed time.Time
}

type proposal struct {
	made time.Time
	done chan error
}

func newReign(n *Node, term uint64) *Reign {
	r := &Reign{node: n, term: term, waiting: map[uint64]proposal{}}
	r.Context, r.end = context.WithCancel(context.Background())
	return r
}

// answer is called with the node's mu held. r may be nil.
func (r *Reign) answer(o outcome) {
	if r == nil || o.term != r.term {
		return
	}
	if p, waits := r.waiting[o.number]; waits {
		delete(r.waiting, o.number)
		r.confirm(p.made)
		p.done <- o.err
	}
}

// confirm is called with the node's mu held, for a question that a majority has answered.
func (r *Reign) confirm(asked time.Time) {
	if asked.After(r.confirmed) {
		r.confirmed = asked
	}
}

// A Body is what follows a command in its entry.
type Body interface {
	EncodedSize() int
	Append([]byte) []byte
}

// Propose returns once a command is committed and applied here. body may be nil.
// It fails with [agreed.ErrRejected], or with ErrDeposed.
func (r *Reign) Propose(c *clusterv1.Command, body Body) error {
	c.Number = r.nextNumber()
	if body == nil {
		data := agreed.Encode(c, 0)
		return r.propose(c.GetNumber(), func(raw *raft.RawNode) error { return raw.Propose(data) })
	}
	data := body.Append(agreed.Encode(c, body.EncodedSize()))
	return r.propose(c.GetNumber(), func(raw *raft.RawNode) error { return raw.Propose(data) })
}

// PutMember adds a member as a learner, or gives it its vote.
func (r *Reign) PutMember(m *clusterv1.Member) error {
	kind := raftpb.ConfChangeAddLearnerNode
	if m.GetVoter() {
		kind = raftpb.ConfChangeAddNode
	}
	return r.changeMembers(kind, m.GetId(), &clusterv1.Command{Kind: &clusterv1.Command_Member{Member: m}})
}

// RemoveMember removes a member for good.
func (r *Reign) RemoveMember(m *clusterv1.Member) error {
	return r.changeMembers(raftpb.ConfChangeRemoveNode, m.GetId(), &clusterv1.Command{Kind: &clusterv1.Command_Removal{Removal: m}})
}

func (r *Reign) changeMembers(kind raftpb.ConfChangeType, id uint64, c *clusterv1.Command) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	c.Number = r.nextNumber()
	change := &raftpb.ConfChange{Type: kind.Enum(), NodeId: new(id), Context: agreed.Encode(c, 0)}
	if err := r.propose(c.GetNumber(), func(raw *raft.RawNode) error { return raw.ProposeConfChange(change) }); err != nil {
		return err
	}
	r.node.update(false) // so that the caller sees the change
	return nil
}

func (r *Reign) nextNumber() uint64 {
	r.node.mu.Lock()
	defer r.node.mu.Unlock()
	r.lastNumber++
	return r.lastNumber
}

// propose waits while Raft drops proposals, as it does during a transfer of the lead that may yet fail.
func (r *Reign) propose(number uint64, submit func(*raft.RawNode) error) error {
	p := proposal{made: time.Now(), done: make(chan error, 1)}
	for {
		err := r.node.drive(func(raw *raft.RawNode) error {
			if r.Err() != nil || raw.BasicStatus().GetTerm() != r.term {
				return ErrDeposed
			}
			r.waiting[number] = p
			return submit(raw)
		})
		if err == nil {
			break
		}
		select {
		case <-time.After(r.node.options.ElectionTimeout / electionTicks):
		case <-r.Done():
			return ErrDeposed
		}
	}
	select {
	case err := <-p.done:
		return err
	case <-r.Done():
		return ErrDeposed
	}
}

// Confirm returns once it is sure that, at a time, no later leader had committed anything. What this member has read
// since then is as new as any answer that was given before. It costs nothing if a later proposal has been committed.
func (r *Reign) Confirm(ctx context.Context, at time.Time) error {
	n := r.node
	n.mu.Lock()
	if !r.confirmed.Before(at) {
		n.mu.Unlock()
		return nil
	}
	round := n.reads.join(n, at)
	n.mu.Unlock()
	select {
	case <-round.done:
	case <-r.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	// A member that has lost the lead passes the question on, so the answer alone proves nothing.
	if r.Err() != nil {
		return ErrDeposed
	}
	return nil
}

// Transfer asks Raft to hand the lead to a member. It gives up by itself after an election timeout.
func (r *Reign) Transfer(to uint64) {
	_ = r.node.drive(func(raw *raft.RawNode) error {
		if r.Err() == nil {
			raw.TransferLeader(to)
		}
		return nil
	})
}

// Term returns the reign's.
func (r *Reign) Term() uint64 { return r.term }
