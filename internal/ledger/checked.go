package ledger

import (
	"bytes"
	"context"
	"errors"
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Stored is an entry that has passed its check, with the bytes that it was decoded from.
type Stored struct {
	chain.Entry
	Encoded []byte
	Hash    chain.Hash
}

// A linked is an entry's bytes, and what vouches for them.
type linked struct {
	encoded []byte
	// inMemory is set for an entry of the journal's tail, which was checked when it was read.
	inMemory bool
	// next is the following entry, or the hash that the head keeps of the last one.
	next []byte
}

// fetchLinked is fetch, and also brings the entry after each one that comes from bbolt.
func (f *Files) fetchLinked(seqs []chain.Seq) ([]linked, error) {
	h := f.head.Load()
	applied := h.applied()
	if seqs[0] >= applied {
		entries, err := f.fetch(seqs[:1+countWhile(seqs[1:], func(seq chain.Seq) bool { return seq >= applied })])
		links := make([]linked, len(entries))
		for i, encoded := range entries {
			links[i] = linked{encoded: encoded, inMemory: true}
		}
		return links, err
	}
	seqs = seqs[:countWhile(seqs, func(seq chain.Seq) bool { return seq < applied })]
	wanted := make([]chain.Seq, 0, len(seqs)+1)
	places := make([]int, len(seqs))
	for i, seq := range seqs {
		if len(wanted) == 0 || wanted[len(wanted)-1] != seq {
			wanted = append(wanted, seq)
		}
		places[i] = len(wanted) - 1
		if seq+1 < applied {
			wanted = append(wanted, seq+1)
		}
	}
	entries, err := f.db.Entries(make([][]byte, 0, len(wanted)), wanted, fetchBytes)
	if err != nil {
		return nil, err
	}
	links := make([]linked, 0, len(seqs))
	for i, place := range places {
		switch {
		case seqs[i]+1 == applied && place < len(entries):
			links = append(links, linked{encoded: entries[place], next: h.afterApplied()})
		case place+1 < len(entries):
			links = append(links, linked{encoded: entries[place], next: entries[place+1]})
		default:
			return links, nil
		}
	}
	return links, nil
}

func countWhile(seqs []chain.Seq, is func(chain.Seq) bool) int {
	for i, seq := range seqs {
		if !is(seq) {
			return i
		}
	}
	return len(seqs)
}

// check decodes an entry into s, unless the chain does not vouch for it.
func (f *Files) check(s *Stored, seq chain.Seq, link linked) error {
	s.Encoded = link.encoded
	s.Hash = chain.HashEntry(link.encoded)
	if !link.inMemory && !bytes.Contains(link.next, s.Hash[:]) && !f.onlyNextIsDamaged(seq, s.Hash, link.next) {
		return &DamagedEntryError{seq, errors.New("the next entry does not hold its hash")}
	}
	return s.decode(seq, link.encoded)
}

// onlyNextIsDamaged reports whether the next entry, with this hash put back in it, is sound.
func (f *Files) onlyNextIsDamaged(seq chain.Seq, hash chain.Hash, next []byte) bool {
	e, err := chain.Decode(next)
	if err != nil {
		return false
	}
	e.Previous = hash
	mended, err := e.Append(nil)
	if err != nil {
		return false
	}
	links, err := f.fetchLinked([]chain.Seq{seq + 1})
	mendedHash := chain.HashEntry(mended)
	return err == nil && bytes.Contains(links[0].next, mendedHash[:])
}

func (s *Stored) decode(seq chain.Seq, encoded []byte) error {
	s.Encoded = encoded
	err := s.Decode(encoded)
	switch {
	case errors.Is(err, chain.ErrUnsupported):
		return err
	case err != nil:
		return &DamagedEntryError{seq, err}
	case s.Seq != seq:
		return &DamagedEntryError{seq, errors.New("it has another seq")}
	}
	return nil
}

// checked yields the entries at seqs, each valid until the next. It goes on
// after a [*DamagedEntryError] if the caller does.
func (f *Files) checked(ctx context.Context, seqs iter.Seq[chain.Seq]) iter.Seq2[*Stored, error] {
	return func(yield func(*Stored, error) bool) {
		var s Stored
		for waiting := range chunks(seqs) {
			for len(waiting) > 0 {
				links, err := f.fetchLinked(waiting)
				if err := firstError(ctx.Err(), err); err != nil {
					yield(nil, err)
					return
				}
				for i, link := range links {
					entry := &s
					err := f.check(entry, waiting[i], link)
					if err != nil {
						entry = nil
					}
					if !yield(entry, err) {
						return
					}
				}
				waiting = waiting[len(links):]
			}
		}
	}
}

// Stored returns one entry with its bytes.
func (f *Files) Stored(seq chain.Seq) (*Stored, error) {
	links, err := f.fetchLinked([]chain.Seq{seq})
	if err != nil {
		return nil, err
	}
	s := new(Stored)
	if err := f.check(s, seq, links[0]); err != nil {
		return nil, err
	}
	return s, nil
}
