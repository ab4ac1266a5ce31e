package state

import (
	"context"
	"iter"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

const (
	// blockSize is the number of entries whose valid times are summed up together.
	blockSize = 1024
	// maxBlocks covers 256M entries, in about 30 MiB.
	maxBlocks = 1 << 18
)

// mayHoldIn yields the seqs of a span, but for the blocks in which no fact holds at any instant of an interval.
// Facts mostly come near the order in which they became valid, so that leaves few to read.
func (s *State) mayHoldIn(ctx context.Context, in Interval, span index.Span, reverse bool) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		if span.From >= span.To {
			return
		}
		for block := range inOrder(index.Span{From: span.From / blockSize, To: (span.To-1)/blockSize + 1}, reverse) {
			whole := index.Span{From: block * blockSize, To: (block + 1) * blockSize}
			if whole.To <= s.Size() && !in.overlaps(s.validityOf(ctx, whole)) {
				continue
			}
			for seq := range inOrder(index.Span{From: max(whole.From, span.From), To: min(whole.To, span.To)}, reverse) {
				if !yield(seq) {
					return
				}
			}
		}
	}
}

// validityOf returns an interval outside which no fact of a block holds. It reads the block the first time.
// If that fails the interval is endless, so the caller reads the block too and meets the failure.
func (s *State) validityOf(ctx context.Context, block index.Span) Interval {
	hull, err := s.validities.Get(block.From, func() (Interval, error) {
		hull := Interval{From: new(time.Time), To: new(time.Time)}
		first := true
		for e, err := range s.Entries(ctx, block.From, block.To) {
			if err != nil {
				return hull, err
			}
			if !e.IsFact() {
				continue
			}
			if first {
				hull = validity(e)
			}
			hull = hull.widenedBy(validity(e))
			first = false
		}
		return hull, nil
	})
	if err != nil {
		return Interval{}
	}
	return hull
}

// widenedBy takes two intervals that have a beginning.
func (in Interval) widenedBy(other Interval) Interval {
	if other.From.Before(*in.From) {
		in.From = other.From
	}
	if in.To != nil && (other.To == nil || other.To.After(*in.To)) {
		in.To = other.To
	}
	return in
}
