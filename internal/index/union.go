package index

import (
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// nearest overwrites seqs with the first few in a span that have any of the terms, or in reverse the last few.
func (x *Index) nearest(seqs []chain.Seq, terms []Term, in Span, reverse bool) []chain.Seq {
	const few = 256
	seqs = seqs[:0]
	for _, term := range terms {
		seqs = x.Find(seqs, term, in, reverse, few)
	}
	slices.Sort(seqs)
	if reverse {
		slices.Reverse(seqs)
	}
	return slices.Compact(seqs[:min(len(seqs), few)])
}

// EachOf is Each for the seqs that have any of the terms.
func (x *Index) EachOf(terms []Term, in Span, reverse bool) iter.Seq[chain.Seq] {
	if len(terms) == 1 {
		return x.Each(terms[0], in, reverse)
	}
	return func(yield func(chain.Seq) bool) {
		rest := in
		for seqs := x.nearest(nil, terms, rest, reverse); len(seqs) > 0; seqs = x.nearest(seqs, terms, rest, reverse) {
			for _, seq := range seqs {
				if !yield(seq) {
					return
				}
			}
			if last := seqs[len(seqs)-1]; reverse {
				rest.To = last
			} else {
				rest.From = last + 1
			}
		}
	}
}

// A Seeker returns the first seq of a set from a seq on. It is never asked for an earlier one than before.
type Seeker func(from chain.Seq) (chain.Seq, bool)

// Seeker returns one for the seqs before a size that have any of the terms.
func (x *Index) Seeker(terms []Term, size chain.Seq) Seeker {
	var ahead []chain.Seq
	return func(from chain.Seq) (chain.Seq, bool) {
		if len(ahead) == 0 || ahead[len(ahead)-1] < from {
			ahead = x.nearest(ahead, terms, Span{from, size}, false)
		}
		return SeekIn(ahead)(from)
	}
}

// SeekIn returns a Seeker for seqs that ascend.
func SeekIn(seqs []chain.Seq) Seeker {
	return func(from chain.Seq) (chain.Seq, bool) {
		i, _ := slices.BinarySearch(seqs, from)
		if i == len(seqs) {
			return 0, false
		}
		return seqs[i], true
	}
}

// Intersect yields the seqs that all seekers have. Each leaps to where the last
// one landed, so the work follows the smallest of the sets.
func Intersect(seekers []Seeker) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		var at chain.Seq
		for i, agreed := 0, 0; ; i = (i + 1) % len(seekers) {
			seq, ok := seekers[i](at)
			if !ok {
				return
			}
			if seq > at {
				at = seq
				agreed = 0
			}
			agreed++
			if agreed < len(seekers) {
				continue
			}
			if !yield(at) {
				return
			}
			at++
			agreed = 0
		}
	}
}

// Terms calls use with every term, and with some more than once.
func (x *Index) Terms(use func(Term)) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, r := range x.runs {
		var last Term
		for i := range r.len() {
			if term := r.at(i).Term; i == 0 || term != last {
				use(term)
				last = term
			}
		}
	}
	for _, t := range x.tables {
		for _, p := range t.postings {
			use(p.term)
		}
	}
}
