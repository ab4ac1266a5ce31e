package state

import (
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// HasKindSince reports whether there is a record of a kind from a seq on.
func (p *Past) HasKindSince(from chain.Seq, kind chain.Kind) bool {
	return p.HasSince(from, p.s.terms.Kind(kind))
}

// DebtsFrom yields the erasure entries from a seq on that list something as owed, oldest first, and each once.
func (p *Past) DebtsFrom(from chain.Seq) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		var last chain.Seq
		for seq := range p.s.index.Each(terms.Debts, index.Span{From: from, To: p.size}, false) {
			if seq != last && !yield(seq) {
				return
			}
			last = seq
		}
	}
}
