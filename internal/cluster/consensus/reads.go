package consensus

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"go.etcd.io/raft/v3"
)

// askAgainTicks is how long a question may go unanswered. Raft drops one while there is no leader.
const askAgainTicks = 4

// reads has Raft ask a majority for the commit index, one round at a time. The callers that
// come meanwhile share the next. The node's mu guards it.
type reads struct {
	// run and count make each question unlike every other, of any member at any time.
	run, count    uint64
	current, next *round
}

type round struct {
	began time.Time
	// prefix begins each asking of the round's question.
	prefix []byte
	ticks  uint64
	index  uint64 // set before done is closed
	done   chan struct{}
}

// join returns a round that began, or will begin, no earlier than a time.
func (r *reads) join(n *Node, at time.Time) *round {
	if r.current != nil && !r.current.began.Before(at) {
		return r.current
	}
	if r.next == nil {
		r.next = &round{done: make(chan struct{})}
	}
	joined := r.next
	if r.current == nil {
		r.begin(n)
	}
	return joined
}

func (r *reads) begin(n *Node) {
	r.count++
	r.current, r.next = r.next, nil
	r.current.began = time.Now()
	r.current.prefix = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.run), r.count)
	r.ask(n)
}

func (r *reads) ask(n *Node) {
	n.raw.ReadIndex(binary.BigEndian.AppendUint64(bytes.Clone(r.current.prefix), r.current.ticks))
	n.signal()
}

func (r *reads) tick(n *Node) {
	if r.current == nil {
		return
	}
	r.current.ticks++
	if r.current.ticks%askAgainTicks == 0 {
		r.ask(n)
	}
}

func (r *reads) answer(n *Node, states []raft.ReadState) {
	for _, state := range states {
		if r.current == nil || !bytes.HasPrefix(state.RequestCtx, r.current.prefix) {
			continue
		}
		if n.view.Reign != nil {
			n.view.Reign.confirm(r.current.began)
		}
		r.current.index = state.Index
		close(r.current.done)
		r.current = nil
		if r.next != nil {
			r.begin(n)
		}
	}
}

// CatchUp returns once this member has applied all that was committed when it was called.
func (n *Node) CatchUp(ctx context.Context) error {
	n.mu.Lock()
	round := n.reads.join(n, time.Now())
	n.mu.Unlock()
	select {
	case <-round.done:
		return n.AwaitApplied(ctx, round.index)
	case <-ctx.Done():
		return ctx.Err()
	}
}
