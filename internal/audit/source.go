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

// Files are what a verifier reads, of a ledger that is running or stopped.
type Files struct {
	Chain *committed.Chain
	Index *index.Index
	// OpenBlobs is called only by a deep verification, so that no other needs the keys.
	OpenBlobs func() (*blobstore.Store, error)
}

// Source is a ledger up to a size, as a [chain.Verifier] reads it.
type Source struct {
	files      Files
	size       chain.Seq
	checkpoint []byte
}

// Source returns the first size entries, with a signed checkpoint of them or of fewer.
func (f Files) Source(size chain.Seq, checkpoint []byte) Source { return Source{f, size, checkpoint} }

// Size returns the number of entries in the source.
func (s Source) Size() chain.Seq { return s.size }

// Checkpoint implements [chain.Source].
func (s Source) Checkpoint() []byte { return s.checkpoint }

// Entries implements [chain.Source].
func (s Source) Entries(ctx context.Context, from chain.Seq) iter.Seq2[[][]byte, error] {
	return s.files.Chain.Encoded(ctx, from, s.size)
}

// Shreddings implements [chain.Source].
func (s Source) Shreddings(ctx context.Context) iter.Seq2[[]byte, error] {
	indexed := min(s.files.Index.Next(), s.size)
	seqs := func(yield func(chain.Seq) bool) {
		for seq := range s.files.Index.Each(terms.Shreddings, index.Span{To: indexed}, false) {
			if !yield(seq) {
				return
			}
		}
		committed.Between(indexed, s.size)(yield)
	}
	return func(yield func([]byte, error) bool) {
		var e chain.Entry
		for entries, err := range s.files.Chain.EncodedAt(ctx, seqs) {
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
