package index

import (
	"cmp"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// tableSize is the number of postings at which a table is frozen: about 65,000 facts.
const tableSize = 320_000

// A table holds the postings of a span in the order that they came, chained
// into buckets by the top bits of their terms. It holds no pointers.
type table struct {
	Span
	postings []chained
	buckets  []uint32 // 1 + the index of the bucket's newest posting
	shift    uint
}

type chained struct {
	term   Term
	offset uint32 // from the start of the span
	older  uint32 // as in buckets
}

func newTable(from chain.Seq, busy bool) *table {
	t := &table{Span: Span{from, from}}
	if busy {
		t.postings = make([]chained, 0, tableSize+tableSize/8)
		t.rehash(18)
	} else {
		t.rehash(4)
	}
	return t
}

func (t *table) rehash(bits uint) {
	t.buckets, t.shift = make([]uint32, 1<<bits), 64-bits
	for i := range t.postings {
		t.link(i)
	}
}

func (t *table) link(i int) {
	bucket := &t.buckets[t.postings[i].term>>t.shift]
	t.postings[i].older, *bucket = *bucket, uint32(i+1)
}

func (t *table) add(postings []Posting, next chain.Seq) {
	for len(t.postings)+len(postings) > 2*len(t.buckets) {
		t.postings = slices.Clone(t.postings) // an audit may be reading the old links
		t.rehash(64 - t.shift + 2)
	}
	for _, p := range postings {
		t.postings = append(t.postings, chained{term: p.Term, offset: uint32(p.Seq - t.From)})
		t.link(len(t.postings) - 1)
	}
	t.To = next
}

// backward yields the seqs in a span that have the term, newest first.
func (t *table) backward(term Term, in Span) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for i := t.buckets[term>>t.shift]; i != 0; i = t.postings[i-1].older {
			p := t.postings[i-1]
			seq := t.From + chain.Seq(p.offset)
			if seq < in.From || p.term == term && seq < in.To && !yield(seq) {
				return
			}
		}
	}
}

func (t *table) find(seqs []chain.Seq, term Term, in Span, reverse bool, limit int) []chain.Seq {
	start := len(seqs)
	for seq := range t.backward(term, in) {
		if seqs = append(seqs, seq); reverse && len(seqs) == limit {
			break
		}
	}
	if !reverse {
		slices.Reverse(seqs[start:])
	}
	return seqs[:min(len(seqs), limit)]
}

// writeTo gives the postings by term and then seq. Buckets are in order already.
func (t *table) writeTo(w *runWriter) error {
	var bucket []chained
	for _, i := range t.buckets {
		for bucket = bucket[:0]; i != 0; i = t.postings[i-1].older {
			bucket = append(bucket, t.postings[i-1])
		}
		slices.SortFunc(bucket, func(a, b chained) int {
			return cmp.Or(cmp.Compare(a.term, b.term), cmp.Compare(a.offset, b.offset))
		})
		for _, p := range bucket {
			w.add(p.term, p.offset)
		}
	}
	return nil
}
