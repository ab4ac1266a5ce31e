package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// exportSize ends a group of an export.
const exportSize = 1 << 20

// Export sends the entries between two seqs as groups for [Ledger.Receive], each with the blobs that it is first
// to cite. Erased blobs are left out. So are damaged ones if withDamage is set; otherwise the export fails at the first.
func (l *Ledger) Export(ctx context.Context, from, to chain.Seq, withDamage bool, send func(entries [][]byte, blobs []byte) error) error {
	firsts, err := l.FirstCitations(ctx)
	if err != nil {
		return err
	}
	exporter := l.files.blobs.NewExporter()
	var entries [][]byte
	var blobs []byte
	var refs []chain.BlobRef
	size := 0
	for e, err := range l.StoredAt(ctx, committed.Between(from, to)) {
		if err != nil {
			return err
		}
		refs = firsts.Append(refs[:0], &e.Entry)
		for _, ref := range refs {
			blobs, _, err = exporter.Append(blobs, ref.Number)
			if blobstore.IsLoss(err) {
				err = l.explainLoss(&e.Entry, ref, err)
			}
			if err != nil && (!withDamage || !errors.Is(err, fault.ErrDamaged)) {
				return err
			}
		}
		entries = append(entries, e.Encoded)
		size += len(e.Encoded)
		if size+len(blobs) < exportSize && e.Seq+1 < to {
			continue
		}
		if err := send(entries, blobs); err != nil {
			return err
		}
		entries, blobs, size = nil, nil, 0
	}
	return nil
}

// explainLoss returns nil if the chain has a blob shredded, and otherwise says that it is damaged.
func (l *Ledger) explainLoss(e *chain.Entry, ref chain.BlobRef, loss error) error {
	marker, err := l.BlobMarker(e, ref)
	switch {
	case marker != nil || errors.Is(err, state.ErrExpired):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("blob %d of entry %d is %w: %w", ref.Number, e.Seq, fault.ErrDamaged, loss)
}

// ExportLarge opens the sealed file of a large blob. It returns an empty one for a blob that the chain has shredded.
// Reading fails at the first chunk that does not open.
func (l *Ledger) ExportLarge(ctx context.Context, number chain.BlobNumber) (_ blobstore.Chunks, gone bool, _ error) {
	chunks, loss := l.files.blobs.ExportChecked(number)
	if !blobstore.IsLoss(loss) {
		return chunks, false, loss
	}
	found, err := l.FindBlobs(ctx, []chain.BlobNumber{number})
	if err != nil {
		return chunks, false, err
	}
	cited, ok := found[number]
	if !ok {
		return chunks, false, fmt.Errorf("blob %d: %w", number, fault.ErrNotFound)
	}
	e, err := l.Entry(cited.Seq)
	if err == nil {
		err = l.explainLoss(e, cited.BlobRef, loss)
	}
	return chunks, err == nil, err
}
