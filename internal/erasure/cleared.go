package erasure

import (
	"context"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// minCleared is the fewest seqs in a span worth remembering.
const minCleared = 256

// cleared remembers, for each type, spans of the chain that hold no retained fact
// of it, so that a retention run does not go over all that earlier runs erased.
// Nothing undoes an erasure, so a span stays true.
type cleared struct {
	mu    sync.Mutex
	spans map[string][]index.Span // ascending, and never changed
}

func (c *cleared) of(factType string) []index.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spans[factType]
}

// keep takes what a scan found before a seq, and from there on what was known before it.
func (c *cleared) keep(factType string, found []index.Span, reached chain.Seq) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, known := range c.spans[factType] {
		if known.To > reached {
			found = append(found, index.Span{From: max(known.From, reached), To: known.To})
		}
	}
	c.spans[factType] = found
}

// retained yields the retained facts of a type before a seq, as [state.State.Scan] does.
func (c *cleared) retained(ctx context.Context, ledger *state.State, factType string, before chain.Seq) iter.Seq2[*committed.Stored, error] {
	return func(yield func(*committed.Stored, error) bool) {
		var found []index.Span
		var from, reached chain.Seq
		defer func() { c.keep(factType, found, reached) }()
		noneUpTo := func(seq chain.Seq) {
			if seq-reached >= minCleared {
				found = append(found, index.Span{From: reached, To: seq})
			}
			reached = seq
		}
		for _, skip := range append(slices.Clip(c.of(factType)), index.Span{From: before, To: math.MaxUint64}) {
			if from >= before {
				break
			}
			for s, failure := range ledger.Scan(ctx, state.Selection{From: from, To: min(skip.From, before), Types: []string{factType}, Retained: true}) {
				seq, err := committed.SeqOf(s, failure)
				if err != nil {
					yield(nil, err)
					return
				}
				noneUpTo(seq)
				reached++
				if !yield(s, failure) {
					return
				}
			}
			from = skip.To
		}
		noneUpTo(before)
	}
}
