package consumers

import (
	"context"
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// List returns the consumers in force, oldest first: all, or those of one principal.
func (b *Book) List(ctx context.Context, of *chain.Principal) (list []*lacunav1.Consumer, _ error) {
	for _, known := range b.state.Standing().ConsumersAt(b.state.Size()) {
		if of != nil && known.Owner != *of {
			continue
		}
		described, err := b.describe(ctx, known)
		if err != nil {
			return nil, err
		}
		if described != nil {
			list = append(list, described)
		}
	}
	return list, nil
}

// describe returns nil for a consumer that has just been removed.
func (b *Book) describe(ctx context.Context, known chain.Consumer) (*lacunav1.Consumer, error) {
	d := &lacunav1.Consumer{
		Name: known.Name, Seq: uint64(known.Seq), CreatedAt: timestamppb.New(known.CreatedAt), Owner: known.Owner.Proto(),
		Filter: known.Filter, NameErased: isNameErased(b.state, known),
	}
	c, err := b.addProgress(ctx, d)
	if c == nil {
		return nil, err
	}
	if d.GetOldestUnconfirmed() != 0 {
		// A damaged erasure has no time, and so counts as older than any.
		d.OldestUnconfirmedAt = new(timestamppb.Timestamp)
		e, err := b.state.Entry(chain.Seq(d.GetOldestUnconfirmed()))
		if _, damaged := fault.DamagedSeq(err); err != nil && !damaged {
			return nil, err
		}
		if err == nil {
			d.OldestUnconfirmedAt = timestamppb.New(e.FirstTime())
		}
	}
	facts, err := c.backlog.count(ctx, b.state, known.Filter, chain.Seq(d.GetPosition()))
	d.Lag = facts + d.GetUnconfirmed()
	return d, err
}

func (b *Book) addProgress(ctx context.Context, d *lacunav1.Consumer) (*consumer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.catchUp(ctx)
	c := b.consumers[chain.Seq(d.GetSeq())]
	if err != nil || c == nil {
		return nil, err
	}
	d.Position = uint64(c.Position)
	d.Reading = c.isTaken()
	d.Waiting = c.waiting
	d.Unconfirmed = uint64(len(c.unconfirmed))
	if len(c.unconfirmed) > 0 {
		d.OldestUnconfirmed = uint64(c.unconfirmed[0])
	}
	if c.DropFrom != 0 {
		d.DropFrom = new(uint64(c.DropFrom))
	}
	return c, nil
}

// A backlog remembers how many facts a filter matches between two seqs, so that a scrape counts only what has changed at either end.
type backlog struct {
	mu       sync.Mutex
	filter   *entryv1.ConsumerFilter
	from, to chain.Seq
	facts    uint64
}

// count returns how many facts match from a position on.
func (l *backlog) count(ctx context.Context, s *state.State, filter *entryv1.ConsumerFilter, position chain.Seq) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := s.Size()
	if filter != l.filter || position < l.from || position >= l.to {
		l.filter = filter
		l.from, l.to = position, position
		l.facts = 0
	}
	handled, err := s.CountMatching(ctx, between(filter, l.from, position))
	if err != nil {
		return 0, err
	}
	added, err := s.CountMatching(ctx, between(filter, l.to, size))
	if err != nil {
		return 0, err
	}
	l.from, l.to = position, size
	l.facts += added
	l.facts -= min(handled, l.facts)
	return l.facts, nil
}

func between(filter *entryv1.ConsumerFilter, from, to chain.Seq) state.Selection {
	sel := selectionOf(filter)
	sel.From, sel.To = from, to
	return sel
}
