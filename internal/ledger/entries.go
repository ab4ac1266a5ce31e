package ledger

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Entries are fetched this many, or this many bytes, at a time.
const (
	fetchCount = 1024
	fetchBytes = 512 << 10
)

// fetch returns the first few of the encoded entries at seqs, which must be durable.
func (f *Files) fetch(seqs []chain.Seq) ([][]byte, error) {
	h := f.head.Load()
	applied := h.applied()
	n := 1
	for n < len(seqs) && seqs[n] < applied == (seqs[0] < applied) {
		n++
	}
	entries := make([][]byte, 0, n)
	if seqs[0] < applied {
		return f.db.Entries(entries, seqs[:n], fetchBytes)
	}
	for budget := fetchBytes; len(entries) < n && budget > 0; {
		seq := seqs[len(entries)]
		if seq >= h.size {
			return nil, fmt.Errorf("entry %d: %w: the ledger ends at %d", seq, ErrNotFound, h.size-1)
		}
		entries = append(entries, h.tail[seq-applied])
		budget -= len(h.tail[seq-applied])
	}
	return entries, nil
}

// chunks yields seqs some at a time, in a slice that it uses again. The first are
// small, since many reads want only a few entries.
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

// batches yields the encoded entries at seqs, with those seqs, and checks none.
// They are the caller's to keep, and must not be changed.
func (f *Files) batches(ctx context.Context, seqs iter.Seq[chain.Seq], yield func([]chain.Seq, [][]byte) bool) error {
	for waiting := range chunks(seqs) {
		for len(waiting) > 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			entries, err := f.fetch(waiting)
			if err != nil || !yield(waiting[:len(entries)], entries) {
				return err
			}
			waiting = waiting[len(entries):]
		}
	}
	return nil
}

func between(from, to chain.Seq) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := from; seq < to && yield(seq); {
			seq++
		}
	}
}

// Encoded yields the entries from one seq up to another, as they are stored, in
// batches well under 1 MiB. One that damage hides is empty.
func (f *Files) Encoded(ctx context.Context, from, to chain.Seq) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		err := f.batches(ctx, between(from, to), func(_ []chain.Seq, entries [][]byte) bool { return yield(entries, nil) })
		if err != nil {
			yield(nil, err)
		}
	}
}

// EntriesAt yields the entries at seqs. The next overwrites each but for its Record
// and strings. It goes on after a [*DamagedEntryError] if the caller does.
func (f *Files) EntriesAt(ctx context.Context, seqs iter.Seq[chain.Seq]) iter.Seq2[*chain.Entry, error] {
	return func(yield func(*chain.Entry, error) bool) {
		for s, err := range f.checked(ctx, seqs) {
			var e *chain.Entry
			if err == nil {
				e = &s.Entry
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

// Entries is EntriesAt for the seqs from one up to another.
func (f *Files) Entries(ctx context.Context, from, to chain.Seq) iter.Seq2[*chain.Entry, error] {
	return f.EntriesAt(ctx, between(from, to))
}

// Entry returns one entry.
func (f *Files) Entry(seq chain.Seq) (*chain.Entry, error) {
	s, err := f.Stored(seq)
	if err != nil {
		return nil, err
	}
	return &s.Entry, nil
}

// citedSince yields every blob that the entries from a seq on cite.
func (f *Files) citedSince(from chain.Seq) iter.Seq2[chain.BlobNumber, error] {
	return func(yield func(chain.BlobNumber, error) bool) {
		for e, err := range f.Entries(context.Background(), from, f.Size()) {
			if _, damaged := DamagedSeq(err); damaged {
				continue // it is in bbolt, so its blobs are in the packs, which keeps them from a sweep
			}
			if err != nil {
				yield(0, err)
				return
			}
			for ref := range e.Blobs() {
				if !yield(ref.Number, nil) {
					return
				}
			}
		}
	}
}

// storedLevel is the lowest level of the Merkle tree that is stored. That takes
// 4 bytes an entry rather than 64, and a proof rehashes at most 31 entries.
const storedLevel = 4

func storedNodes(size chain.Seq) int64 { return tlog.StoredHashCount(int64(size >> storedLevel)) }

// ReadHashes makes the ledger a [tlog.HashReader], for proofs and tiles.
func (l *Ledger) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	h := l.head.Load()
	hashes := make([]tlog.Hash, len(indexes))
	var inDB []int64
	var positions []int
	for i, index := range indexes {
		level, n := tlog.SplitStoredHashIndex(index)
		if chain.Seq(n+1)<<level > h.size {
			return nil, fmt.Errorf("node %d of level %d: %w", n, level, ErrNotFound)
		}
		if level < storedLevel {
			var tree chain.Tree
			for entries, err := range l.Encoded(context.Background(), chain.Seq(n)<<level, chain.Seq(n+1)<<level) {
				if err != nil {
					return nil, err
				}
				for _, encoded := range entries {
					tree.Add(tlog.RecordHash(encoded), nil)
				}
			}
			hashes[i] = tree.Root()
		} else if stored, first := tlog.StoredHashIndex(level-storedLevel, n), storedNodes(h.applied()); stored >= first {
			hashes[i] = h.nodes[stored-first]
		} else {
			inDB, positions = append(inDB, stored), append(positions, i)
		}
	}
	nodes, err := l.db.Nodes(inDB)
	for i, position := range positions {
		hashes[position] = nodes[i]
	}
	return hashes, asDamage(err)
}
