package consumers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// erasuresPerEntry keeps a confirmation, which every certificate of those erasures holds, to a few KiB.
const erasuresPerEntry = 1024

// Acknowledge moves a consumer's position. If that passes erasures, or follows a restore, it first appends a confirmation.
func (b *Book) Acknowledge(ctx context.Context, who chain.Principal, req *lacunav1.AcknowledgeRequest) (*lacunav1.AcknowledgeResponse, error) {
	known, c, err := b.own(ctx, who, req.GetName())
	if err != nil {
		return nil, err
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	seq := chain.Seq(req.GetSeq())
	admitted, err := b.admit(ctx, c, req)
	if err != nil {
		return nil, err
	}
	if err := b.moveBack(ctx, known, c, admitted.reader, seq); err != nil {
		return nil, err
	}
	passed := admitted.passed
	// A long erasure is confirmed with the last of its entries that the consumer is sent.
	if n := len(passed); n > 0 {
		known, _ = b.state.Standing().Consumer(c.seq)
		more, err := isSent(ctx, b.state, known, passed[n-1], seq+1)
		if err != nil {
			return nil, err
		}
		if more {
			passed = passed[:n-1]
		}
	}
	if len(passed) > 0 || admitted.dropped {
		if err := b.recordConfirmation(ctx, known, passed, seq); err != nil {
			return nil, err
		}
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.catchUp(context.WithoutCancel(ctx)); err != nil {
		return nil, err
	}
	// Seq 0 is what a reader gives that has handled nothing yet.
	if seq != 0 && seq >= c.Position {
		c.Position = seq + 1
		b.dirty = true
	}
	return &lacunav1.AcknowledgeResponse{Position: uint64(c.Position), Confirmed: uint64(len(passed)), Origin: b.state.Origin()}, nil
}

// An admission is an acknowledgement that has passed its checks.
type admission struct {
	// reader is nil if none has had the consumer since the start, or since it was deposed.
	reader *reader
	// passed are the unconfirmed erasures that begin at or before its seq.
	passed []chain.Seq
	// dropped says that it follows a restore.
	dropped bool
}

// admit checks an acknowledgement.
//
// A reader that takes over after this is sent only markers for what those erasures took. One that took over before may hold it.
func (b *Book) admit(ctx context.Context, c *consumer, req *lacunav1.AcknowledgeRequest) (*admission, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.catchUp(ctx); err != nil {
		return nil, err
	}
	seq := chain.Seq(req.GetSeq())
	if err := b.checkOrigin(c, req.GetOrigin(), seq); err != nil {
		return nil, err
	}
	if seq >= b.size {
		return nil, fault.Invalid("seq", fmt.Sprintf("is %d, past the end of the ledger, whose last entry is %d", seq, b.size-1))
	}
	r := c.reader
	switch {
	case req.GetReader() == 0 && c.isTaken() && !r.unfenced:
		return nil, fault.Invalid("reader", "is required while the consumer is being read: only its reader knows what it has handled")
	case req.GetReader() == 0:
	case r == nil || r.number != req.GetReader():
		return nil, ErrReplaced
	case seq >= max(r.sent, c.startOf(r)):
		return nil, fault.Invalid("seq", fmt.Sprintf("is %d, and this reader has not been sent that much", seq))
	}
	if r != nil {
		r.silentSince = time.Now()
		if max(seq+1, c.startOf(r)) > r.lastEntry {
			r.silentSince = time.Time{}
		}
	}
	end, _ := slices.BinarySearch(c.unconfirmed, seq+1)
	return &admission{reader: r, passed: slices.Clone(c.unconfirmed[:end]), dropped: c.DropFrom != 0}, nil
}

// moveBack rewinds a consumer whose reader has begun at an earlier seq, and acknowledges the first of it.
// That takes an entry, since no crash may move a position on.
func (b *Book) moveBack(ctx context.Context, known chain.Consumer, c *consumer, r *reader, seq chain.Seq) error {
	b.mu.Lock()
	handled := r != nil && seq != 0 && r.lacksFrom <= seq
	behind := seq+1 < c.Position
	b.mu.Unlock()
	if !handled {
		return nil
	}
	if behind {
		rewind := &entryv1.Record_Consumer{Consumer: &entryv1.Consumer{Amends: uint64(c.seq), Rewind: uint64(seq + 1)}}
		if _, err := b.records.Record(ctx, known.Owner, records.Draft{Record: &entryv1.Record{Kind: rewind}}); err != nil {
			return err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.catchUp(context.WithoutCancel(ctx))
	if err == nil {
		r.lacksFrom = never
	}
	return err
}

// checkOrigin refuses a seq that may be another entry's now, and any from a reader that has not heard of the last restore.
func (b *Book) checkOrigin(c *consumer, origin string, seq chain.Seq) error {
	if c.DropFrom != 0 && origin != b.state.Origin() {
		return &fault.RestoredError{Origin: b.state.Origin(), Resume: c.DropFrom}
	}
	if origin == "" && c.restored {
		return fault.Invalid("origin", "is required, since this consumer has been through a restore")
	}
	return b.state.CheckSeqs(origin, uint64(seq))
}

func (b *Book) recordConfirmation(ctx context.Context, c chain.Consumer, erasures []chain.Seq, through chain.Seq) error {
	for {
		confirmation := &entryv1.Confirmation{Consumer: uint64(c.Seq)}
		n := min(len(erasures), erasuresPerEntry)
		for _, erasure := range erasures[:n] {
			confirmation.Erasures = append(confirmation.Erasures, uint64(erasure))
		}
		erasures = erasures[n:]
		// After a crash the position is no earlier than this, so it must not pass an erasure that a later entry was to confirm.
		if len(erasures) == 0 {
			confirmation.Through = uint64(through)
		}
		record := &entryv1.Record{Kind: &entryv1.Record_Confirmation{Confirmation: confirmation}}
		if _, err := b.records.Record(ctx, c.Owner, records.Draft{Record: record}); err != nil || len(erasures) == 0 {
			return err
		}
	}
}
