package restore

import (
	"context"
	"errors"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// checkWholes reports each fact whose pieces all open, and do not give the payload that it claims.
func (c *blobCheck) checkWholes(ctx context.Context, copies []blobstore.Copy, cited []citation) error {
	misfit := make([]bool, len(copies))
	err := onEveryCore(ctx, len(copies), func(_ context.Context, from, to int) error {
		for i := from; i < to; i++ {
			if cited[i].cut == nil {
				continue
			}
			end := i + 1
			for end < len(copies) && cited[end].seq == cited[i].seq {
				end++
			}
			_, err := state.OpenWhole(copiesOfFact(copies[i:end]), cited[i].cut)
			// A piece that is erased or damaged has been judged, and has no envelope.
			misfit[i] = errors.Is(err, blobstore.ErrDamaged)
		}
		return nil
	})
	for i, at := range cited {
		if misfit[i] {
			c.find(chain.Finding{Seq: at.seq, Damage: chain.DamageBlob, Detail: "its pieces do not give the payload that it claims"})
		}
	}
	return err
}

// copiesOfFact are the blobs that one fact is first to cite.
type copiesOfFact []blobstore.Copy

// Get implements [state.BlobGetter].
func (copies copiesOfFact) Get(ref chain.BlobRef) (blobstore.Blob, error) {
	for i := range copies {
		if copies[i].Ref == ref {
			return copies[i].Get()
		}
	}
	return blobstore.Blob{}, blobstore.ErrMissing
}
