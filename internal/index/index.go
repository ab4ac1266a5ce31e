// Package index maps terms to the seqs of the entries that have them.
//
// The newest postings are in a hash table in memory. Older ones are in runs:
// immutable files that each cover a range of seqs, sorted by term and merged
// in the background. Adding a posting therefore costs the same whether terms
// come in order or at random, which a B-tree cannot offer.
//
// Everything here is derived from the entries. What is missing or damaged at
// start is added again, so nothing waits for these files to be synced.
package index

import (
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// Term is a key. Its bits must be evenly spread.
type Term uint64

// Posting says that an entry has a term. An entry may have one several times.
type Posting struct {
	Term Term
	Seq  chain.Seq
}

// Span is the seqs from From up to To.
type Span struct{ From, To chain.Seq }

// Index is safe for any number of readers, beside one goroutine each that
// calls Add and Freeze, Persist, and Merge.
type Index struct {
	disk   durable.Disk
	dir    string
	ledger chain.LedgerID

	// mu is held briefly. Runs and then tables cover the chain without a gap;
	// the last table takes new postings, and the others wait for Persist.
	mu     sync.RWMutex
	runs   []*run
	tables []*table

	// retire keeps runs mapped through an audit, which is too long to hold mu.
	retire sync.RWMutex

	// Damaged lists the runs that Open had to leave out.
	Damaged []Span
}

// Next returns the seq of the first entry that is not indexed.
func (x *Index) Next() chain.Seq {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.live().To
}

func (x *Index) live() *table { return x.tables[len(x.tables)-1] }

// Add takes the postings, in order of seq, of the entries from Next up to next.
func (x *Index) Add(postings []Posting, next chain.Seq) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.live().add(postings, next)
}

// Freeze hands the newest postings to Persist, if there are enough of them or
// force is set. Every entry added so far must be durable.
func (x *Index) Freeze(force bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if t := x.live(); len(t.postings) >= tableSize || force && t.To > t.From {
		x.tables = append(x.tables, newTable(t.To, len(t.postings) >= tableSize))
	}
}

// Find appends to seqs up to limit of those in a span that have the term: the
// first ones ascending, or in reverse the last ones descending.
func (x *Index) Find(seqs []chain.Seq, term Term, in Span, reverse bool, limit int) []chain.Seq {
	x.mu.RLock()
	defer x.mu.RUnlock()
	limit += len(seqs)
	for n, parts := 0, len(x.runs)+len(x.tables); n < parts && len(seqs) < limit; n++ {
		i := n
		if reverse {
			i = parts - 1 - n
		}
		if i >= len(x.runs) {
			if t := x.tables[i-len(x.runs)]; t.overlaps(in) {
				seqs = t.find(seqs, term, in, reverse, limit)
			}
		} else if r := x.runs[i]; r.overlaps(in) && r.mayHave(term) {
			seqs = r.find(seqs, term, in, reverse, limit)
		}
	}
	return seqs
}

// Each yields the seqs in a span that have the term, each once, and holds no lock meanwhile.
func (x *Index) Each(term Term, in Span, reverse bool) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		var first [4]chain.Seq
		seqs := first[:0]
		rest := in
		for limit := len(first); rest.From < rest.To; limit = min(8*limit, 4096) {
			seqs = x.Find(seqs[:0], term, rest, reverse, limit)
			for i, seq := range seqs {
				if (i == 0 || seq != seqs[i-1]) && !yield(seq) {
					return
				}
			}
			if len(seqs) < limit {
				return
			}
			if reverse {
				rest.To = seqs[limit-1]
			} else {
				rest.From = seqs[limit-1] + 1
			}
		}
	}
}

// Count returns the number of postings in a span that have the term.
func (x *Index) Count(term Term, in Span) (count uint64) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, r := range x.runs {
		if r.overlaps(in) && r.mayHave(term) {
			count += uint64(r.search(Posting{term, in.To}) - r.search(Posting{term, in.From}))
		}
	}
	for _, t := range x.tables {
		for range t.backward(term, in) {
			count++
		}
	}
	return count
}

// Last returns the last seq in a span that has the term.
func (x *Index) Last(term Term, in Span) (chain.Seq, bool) {
	var one [1]chain.Seq
	found := x.Find(one[:0], term, in, true, 1)
	return one[0], len(found) > 0
}

func (s Span) overlaps(other Span) bool { return s.From < other.To && other.From < s.To }

// Audit calls use with every posting that Find can reach, and returns the
// runs whose files no longer match their checksums.
func (x *Index) Audit(use func(Posting)) (damaged []Span) {
	x.retire.RLock()
	defer x.retire.RUnlock()
	x.mu.RLock()
	runs := slices.Clone(x.runs)
	tables := make([]table, len(x.tables))
	for i, t := range x.tables {
		tables[i] = *t // its postings are only ever appended to
	}
	x.mu.RUnlock()

	for _, r := range runs {
		if !r.intact() || !r.audit(use) {
			damaged = append(damaged, r.Span)
		}
	}
	for _, t := range tables {
		for _, p := range t.postings {
			use(Posting{p.term, t.From + chain.Seq(p.offset)})
		}
	}
	return damaged
}

// Close unmaps the runs. No other call may be under way or follow.
func (x *Index) Close() (err error) {
	for _, r := range x.runs {
		err = errors.Join(err, r.file.Close())
	}
	return err
}
