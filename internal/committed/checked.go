package committed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"sort"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// Stored is an entry that has passed its check, and the bytes that its strings share.
type Stored struct {
	chain.Entry
	Encoded []byte
	Hash    chain.Hash
}

// A vouched is an entry's bytes, and what vouches for them.
type vouched struct {
	encoded []byte
	// inTail is set for an entry that has not left memory since it was committed.
	inTail bool
	// next holds the entry's hash: it is the following entry, or for the last one the head's copy.
	next []byte
}

// fetchVouched is fetch, and also brings the entry after each one that comes from bbolt.
func (c *Chain) fetchVouched(seqs []chain.Seq) ([]vouched, error) {
	head := c.Head()
	seqs = head.samePlace(seqs)
	fetched := make([]vouched, 0, len(seqs))
	if seqs[0] >= head.Flushed() {
		entries, err := c.fetch(head, seqs)
		for _, encoded := range entries {
			fetched = append(fetched, vouched{encoded: encoded, inTail: true})
		}
		return fetched, err
	}

	wanted := make([]chain.Seq, 0, len(seqs)+1)
	places := make([]int, len(seqs))
	for i, seq := range seqs {
		if len(wanted) == 0 || wanted[len(wanted)-1] != seq {
			wanted = append(wanted, seq)
		}
		places[i] = len(wanted) - 1
		if seq+1 < head.Flushed() {
			wanted = append(wanted, seq+1)
		}
	}
	entries, err := c.fetch(head, wanted)
	for i, place := range places {
		switch {
		case seqs[i]+1 == head.Flushed() && place < len(entries):
			fetched = append(fetched, vouched{encoded: entries[place], next: head.afterFlushed()})
		case place+1 < len(entries):
			fetched = append(fetched, vouched{encoded: entries[place], next: entries[place+1]})
		default:
			return fetched, err
		}
	}
	return fetched, err
}

// afterFlushed returns what holds the hash of the last entry in bbolt.
func (h *Head) afterFlushed() []byte {
	if len(h.tail) > 0 {
		return h.tail[0]
	}
	return h.Last[:]
}

// check decodes an entry into s and returns s, unless the chain does not vouch for it.
func (c *Chain) check(s *Stored, seq chain.Seq, v vouched) (*Stored, error) {
	s.Encoded = v.encoded
	s.Hash = chain.HashEntry(v.encoded)
	if !v.inTail && !bytes.Contains(v.next, s.Hash[:]) && !c.onlyNextIsDamaged(seq, s.Hash, v.next) {
		return nil, &fault.DamagedEntryError{Seq: seq, Cause: errors.New("the next entry does not hold its hash")}
	}
	if err := DecodeAliased(&s.Entry, seq, v.encoded); err != nil {
		return nil, err
	}
	return s, nil
}

// onlyNextIsDamaged reports whether the next entry, with this hash put back in it, is sound.
func (c *Chain) onlyNextIsDamaged(seq chain.Seq, hash chain.Hash, next []byte) bool {
	e, err := chain.Decode(next)
	if err != nil {
		return false
	}
	e.Previous = hash
	mended, err := e.Append(nil)
	if err != nil {
		return false
	}
	fetched, err := c.fetchVouched([]chain.Seq{seq + 1})
	mendedHash := chain.HashEntry(mended)
	return err == nil && bytes.Contains(fetched[0].next, mendedHash[:])
}

// DecodeAliased overwrites e with the entry that belongs at seq. Its strings share memory with encoded.
func DecodeAliased(e *chain.Entry, seq chain.Seq, encoded []byte) error {
	err := e.DecodeAliased(encoded)
	if err == nil && e.Seq != seq {
		err = errors.New("it has another seq")
	}
	if err == nil || errors.Is(err, chain.ErrUnsupported) {
		return err
	}
	return &fault.DamagedEntryError{Seq: seq, Cause: err}
}

// StoredAt yields the entries at seqs. The next overwrites each, but for its Record, strings
// and bytes. It goes on after a [*fault.DamagedEntryError] if the caller does.
func (c *Chain) StoredAt(ctx context.Context, seqs iter.Seq[chain.Seq]) iter.Seq2[*Stored, error] {
	return func(yield func(*Stored, error) bool) {
		var s Stored
		for waiting := range chunks(seqs) {
			for len(waiting) > 0 {
				fetched, err := c.fetchVouched(waiting)
				if err := cmp.Or(ctx.Err(), err); err != nil {
					yield(nil, err)
					return
				}
				for i, v := range fetched {
					if !yield(c.check(&s, waiting[i], v)) {
						return
					}
				}
				waiting = waiting[len(fetched):]
			}
		}
	}
}

// SeqOf returns the seq of an entry from StoredAt, though it be damaged.
func SeqOf(e *Stored, failure error) (chain.Seq, error) {
	if failure == nil {
		return e.Seq, nil
	}
	if seq, damaged := fault.DamagedSeq(failure); damaged {
		return seq, nil
	}
	return 0, failure
}

// EntriesAt is StoredAt without the bytes.
func (c *Chain) EntriesAt(ctx context.Context, seqs iter.Seq[chain.Seq]) iter.Seq2[*chain.Entry, error] {
	return func(yield func(*chain.Entry, error) bool) {
		for s, err := range c.StoredAt(ctx, seqs) {
			if !yield(s.entry(), err) {
				return
			}
		}
	}
}

func (s *Stored) entry() *chain.Entry {
	if s == nil {
		return nil
	}
	return &s.Entry
}

// Entries is EntriesAt for the seqs from one up to another.
func (c *Chain) Entries(ctx context.Context, from, to chain.Seq) iter.Seq2[*chain.Entry, error] {
	return c.EntriesAt(ctx, Between(from, to))
}

// Stored returns one entry with its bytes.
func (c *Chain) Stored(seq chain.Seq) (*Stored, error) {
	fetched, err := c.fetchVouched([]chain.Seq{seq})
	if err != nil {
		return nil, err
	}
	return c.check(new(Stored), seq, fetched[0])
}

// Entry returns one entry.
func (c *Chain) Entry(seq chain.Seq) (*chain.Entry, error) {
	s, err := c.Stored(seq)
	return s.entry(), err
}

// SizeAt returns the number of entries that were recorded by a time, inclusive.
func (c *Chain) SizeAt(t time.Time) (_ chain.Seq, failure error) {
	size := sort.Search(int(c.Size()), func(seq int) bool {
		e, err := c.Entry(chain.Seq(seq))
		failure = cmp.Or(failure, err)
		return err != nil || e.Time().After(t)
	})
	return chain.Seq(size), failure
}
