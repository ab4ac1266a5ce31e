package committed

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// Entries are fetched this many, or this many bytes, at a time.
const (
	fetchCount = 1024
	fetchBytes = 512 << 10
)

// Between yields the seqs from one up to another.
func Between(from, to chain.Seq) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := from; seq < to && yield(seq); {
			seq++
		}
	}
}

// chunks yields seqs some at a time, in a slice that it uses again. The first
// chunks are small, since many reads want only a few entries.
func chunks(seqs iter.Seq[chain.Seq]) iter.Seq[[]chain.Seq] {
	return func(yield func([]chain.Seq) bool) {
		chunk := make([]chain.Seq, 0, 32)
		for seq := range seqs {
			chunk = append(chunk, seq)
			if len(chunk) < cap(chunk) {
				continue
			}
			if !yield(chunk) {
				return
			}
			chunk = slices.Grow(chunk[:0], min(4*len(chunk), fetchCount))
		}
		if len(chunk) > 0 {
			yield(chunk)
		}
	}
}

// samePlace returns the first of seqs for as long as they are all in bbolt, or all in the tail.
func (h *Head) samePlace(seqs []chain.Seq) []chain.Seq {
	flushed := h.Flushed()
	for i, seq := range seqs {
		if (seq < flushed) != (seqs[0] < flushed) {
			return seqs[:i]
		}
	}
	return seqs
}

// fetch returns the first few of the entries at seqs, and at least one.
func (c *Chain) fetch(head *Head, seqs []chain.Seq) ([][]byte, error) {
	seqs = head.samePlace(seqs)
	if seqs[0] < head.Flushed() {
		return c.db.Entries(make([][]byte, 0, len(seqs)), seqs, fetchBytes)
	}
	var entries [][]byte
	for size := 0; len(entries) < len(seqs) && size < fetchBytes; {
		seq := seqs[len(entries)]
		if seq >= head.Size {
			return nil, fmt.Errorf("entry %d: %w: the ledger ends at %d", seq, fault.ErrNotFound, head.Size-1)
		}
		encoded := head.tail[seq-head.Flushed()]
		entries = append(entries, encoded)
		size += len(encoded)
	}
	return entries, nil
}

// Encoded is EncodedAt for the seqs from one up to another.
func (c *Chain) Encoded(ctx context.Context, from, to chain.Seq) iter.Seq2[[][]byte, error] {
	return c.EncodedAt(ctx, Between(from, to))
}

// EncodedAt yields the entries at seqs as they are stored, unchecked, in batches
// well under 1 MiB. One that damage hides is empty. They must not be changed.
func (c *Chain) EncodedAt(ctx context.Context, seqs iter.Seq[chain.Seq]) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		for waiting := range chunks(seqs) {
			for len(waiting) > 0 {
				entries, err := c.fetch(c.Head(), waiting)
				err = cmp.Or(ctx.Err(), err)
				if !yield(entries, err) || err != nil {
					return
				}
				waiting = waiting[len(entries):]
			}
		}
	}
}
