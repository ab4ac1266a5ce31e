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
	buckets  []bucket
	shift    uint
}

type bucket struct {
	newest uint32 // 1 + the index of a posting
	filter uint32 // two bits of each term, so that most misses follow no link
}

func bucketBits(term Term) uint32 { return 1<<(term&31) | 1<<(term>>5&31) }

type chained struct {
	term   Term
	offset uint32 // from the start of the span
	older  uint32 // as a bucket's newest
}

func newTable(from chain.Seq, busy bool) *table {
	t := &table{Span: Span{from, from}}
	if busy {
		t.postings = make([]chained, 0, tableSize+tableSize/8)
		t.rehash(17)
	} else {
		t.rehash(4)
	}
	return t
}

func (t *table) rehash(bits uint) {
	t.buckets = make([]bucket, 1<<bits)
	t.shift = 64 - bits
	for i := range t.postings {
		t.link(i)
	}
}

func (t *table) link(i int) {
	p := &t.postings[i]
	b := &t.buckets[p.term>>t.shift]
	p.older = b.newest
	b.newest = uint32(i + 1)
	b.filter |= bucketBits(p.term)
}

func (t *table) add(postings []Posting, next chain.Seq) {
	if count := len(t.postings) + len(postings); count > 4*len(t.buckets) {
		bits := 64 - t.shift
		for count > 4<<bits {
			bits += 2
		}
		t.postings = append(make([]chained, 0, count+count/8), t.postings...) // an audit may be reading the old links
		t.rehash(bits)
	}
	t.postings = slices.Grow(t.postings, len(postings))
	for _, p := range postings {
		t.postings = append(t.postings, chained{term: p.Term, offset: uint32(p.Seq - t.From)})
		t.link(len(t.postings) - 1)
	}
	t.To = next
}

// backward yields the seqs in a span that have the term, newest first.
func (t *table) backward(term Term, in Span) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		b := t.buckets[term>>t.shift]
		if bits := bucketBits(term); b.filter&bits != bits {
			return
		}
		for i := b.newest; i != 0; i = t.postings[i-1].older {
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
		seqs = append(seqs, seq)
		if reverse && len(seqs) == limit {
			break
		}
	}
	if !reverse {
		slices.Reverse(seqs[start:])
	}
	return seqs[:min(len(seqs), limit)]
}

// writeTo gives the postings by term and then seq. A counting sort by bucket
// keeps seqs in order and reads memory in order, which following links would not.
// One batch can make a table ten times its usual size, which is then sorted in parts.
func (t *table) writeTo(w *runWriter) error {
	const maxPart = 2 * tableSize
	counts := make([]uint32, len(t.buckets))
	for _, p := range t.postings {
		counts[p.term>>t.shift]++
	}
	sorted := make([]chained, min(len(t.postings), maxPart))
	for first := 0; first < len(counts); {
		end := first + 1
		size := int(counts[first])
		for end < len(counts) && size+int(counts[end]) <= maxPart {
			size += int(counts[end])
			end++
		}
		sorted = slices.Grow(sorted[:0], size)[:size]
		t.sortBuckets(sorted, first, counts[first:end])
		for _, p := range sorted {
			w.add(p.term, p.offset)
		}
		first = end
	}
	return nil
}

// sortBuckets fills sorted with the postings of the buckets from first on, and overwrites their counts.
func (t *table) sortBuckets(sorted []chained, first int, counts []uint32) {
	ends := counts
	var total uint32
	for i, count := range counts {
		ends[i] = total
		total += count
	}
	for _, p := range t.postings {
		if i := int(p.term>>t.shift) - first; i >= 0 && i < len(ends) {
			sorted[ends[i]] = p
			ends[i]++
		}
	}
	var start uint32
	for _, end := range ends {
		if end-start > 1 {
			slices.SortStableFunc(sorted[start:end], func(a, b chained) int { return cmp.Compare(a.term, b.term) })
		}
		start = end
	}
}
