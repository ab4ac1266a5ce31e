package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// Receive applies committed entries that begin at a seq, but for those that the ledger has.
// It fails with [state.ErrNotNext] if they do not follow its own.
func (l *Ledger) Receive(first chain.Seq, g state.Group) error {
	l.flusher.applying.Lock()
	defer l.flusher.applying.Unlock()
	size := l.Size()
	if first > size {
		return fmt.Errorf("%w: it begins at %d, and the ledger has %d entries", state.ErrNotNext, first, size)
	}
	if first+chain.Seq(len(g.Entries)) <= size {
		return nil
	}
	g.Entries = g.Entries[size-first:]
	return l.Apply(g)
}

// AwaitRoom makes a member that is given entries wait while too many are not flushed.
func (l *Ledger) AwaitRoom(ctx context.Context) error { return l.flusher.awaitRoom(ctx) }

// Lead prepares a member to link entries, with secrets from a slot on.
func (l *Ledger) Lead(first chain.BlobNumber) {
	l.Keys().AbandonLeases(first)
	l.ResetExpiries()
}

// Closure is what a cluster has given up for good.
type Closure struct {
	// Size is that of the chain, whose erasures and expiries count.
	Size chain.Seq
	// Slots before Closed that no entry cites never will be. No entry before Since cites a later one.
	Closed chain.BlobNumber
	Since  chain.Seq
	// Withdrawn are later slots that no entry will cite.
	Withdrawn []chain.BlobNumber
}

// ShreddedBefore returns a seq before which this member has shredded every erasure and expiry.
func (l *Ledger) ShreddedBefore() chain.Seq { return chain.Seq(l.shredded.Load()) }

// GiveUp destroys all that a closure gives up. The ledger has its entries. One call ends before the next begins.
func (l *Ledger) GiveUp(ctx context.Context, c Closure) error {
	return errors.Join(l.shredBefore(ctx, c.Size), l.sweep(c))
}

func (l *Ledger) shredBefore(ctx context.Context, size chain.Seq) error {
	from := l.ShreddedBefore()
	if from >= size {
		return nil
	}
	var due []chain.Seq
	var unread error
	for e, err := range l.RecordsOf(ctx, []chain.Kind{chain.KindErasure, chain.KindExpiry}, from, size) {
		if _, damaged := fault.DamagedSeq(err); damaged {
			unread = err
			continue
		}
		if err != nil {
			return err
		}
		if e.ErasureSeq() == e.Seq && !l.isBeforeRestore(e) {
			due = append(due, e.Seq)
		}
	}
	if len(due) == 0 && unread == nil {
		l.shredded.Store(uint64(size))
		return nil
	}
	if err := errors.Join(l.ShredEach(ctx, due), unread); err != nil {
		return err
	}
	l.shredded.Store(uint64(size))
	marked := l.files.member
	marked.Shredded = size
	return marked.write(l.files.options)
}

// IsFetched reports whether this member was given the ledger by another.
func (l *Ledger) IsFetched() bool { return l.files.member.Tier != "" }

// Exposed returns the first blob whose secret was not in an earlier copy of the ledger, which this member lost.
func (l *Ledger) Exposed() chain.BlobNumber { return l.files.member.Exposed }

// isBeforeRestore reports an expiry whose uploads have no slots, since a restore makes none for them.
func (l *Ledger) isBeforeRestore(e *chain.Entry) bool {
	return e.Kind() == chain.KindExpiry && e.Seq < l.Lineage().Current().First
}

func (l *Ledger) sweep(c Closure) error {
	blobs := l.files.blobs
	end := l.Keys().End()
	withdrawn := slices.DeleteFunc(slices.Clone(c.Withdrawn), func(number chain.BlobNumber) bool { return number >= end })
	if err := blobs.Abandon(withdrawn); err != nil {
		return err
	}
	if l.Keys().Floor() >= c.Closed {
		return nil
	}
	// The keys refuse data that is older than a position which they know. On a full disk an earlier one costs only time.
	_ = l.Flush()
	since := min(c.Since, l.Head().Flushed())
	return l.files.options.Reserve.Retry(func() error { return blobs.SweepClosed(c.Closed, uint64(since), l.citedSince) })
}
