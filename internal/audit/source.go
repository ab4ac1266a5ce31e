package audit

import (
	"context"
	"iter"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// Source is a running or stopped ledger up to a size, as a [chain.Verifier] reads it.
type Source struct {
	Chain *committed.Chain
	Index *index.Index
	// OpenBlobs is called only by a deep verification, so that no other needs the keys.
	OpenBlobs func() (*blobstore.Store, error)
	// To is the number of entries. Signed is a checkpoint of them, or of fewer.
	To     chain.Seq
	Signed []byte
}

// Size returns the number of entries in the source.
func (s Source) Size() chain.Seq { return s.To }

// Checkpoint implements [chain.Source].
func (s Source) Checkpoint() []byte { return s.Signed }

// Entries implements [chain.Source].
func (s Source) Entries(ctx context.Context, from chain.Seq) iter.Seq2[[][]byte, error] {
	return s.Chain.Encoded(ctx, from, s.To)
}

// Shreddings implements [chain.Source].
func (s Source) Shreddings(ctx context.Context) iter.Seq2[[]byte, error] {
	indexed := min(s.Index.Next(), s.To)
	seqs := func(yield func(chain.Seq) bool) {
		for seq := range s.Index.Each(terms.Shreddings, index.Span{To: indexed}, false) {
			if !yield(seq) {
				return
			}
		}
		committed.Between(indexed, s.To)(yield)
	}
	return func(yield func([]byte, error) bool) {
		var e chain.Entry
		for entries, err := range s.Chain.EncodedAt(ctx, seqs) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, encoded := range entries {
				if e.DecodeAliased(encoded) == nil && e.IsShredding() && !yield(encoded, nil) {
					return
				}
			}
		}
	}
}
