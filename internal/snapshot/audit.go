package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
)

// audit reads a segment that no inventory vouches for, and reports whether it
// can stay: it has the ledger's entries, and every blob that the ledger could
// give it. A large blob of its that does not open is copied again on the way.
func (w *segmentWriter) audit(ctx context.Context, s span) (good bool, _ error) {
	stored, sound, err := readSegment(ctx, w.data, w.era(), s)
	if err != nil || !sound || s.to > w.checkpoint.Size || len(stored) != int(s.to-s.from) {
		return false, err
	}
	w.span = s
	w.debuts.Rewind()
	checker := w.checker(ctx)
	var e chain.Entry
	for entries, err := range w.l.Encoded(ctx, s.from, s.to) {
		if err != nil {
			return false, err
		}
		for _, encoded := range entries {
			it := stored[0]
			stored = stored[1:]
			if !bytes.Equal(it.entry, encoded) || e.Decode(encoded) != nil {
				return false, nil
			}
			w.refs = w.debuts.Append(w.refs[:0], &e)
			for _, ref := range w.refs {
				good, err := w.auditBlob(ctx, checker, &e, ref, recordOf(it.records, ref.Number))
				if err != nil || !good {
					return false, err
				}
			}
		}
	}
	return true, nil
}

func (w *segmentWriter) auditBlob(ctx context.Context, checker *blobstore.Checker, e *chain.Entry, ref chain.BlobRef, record []byte) (good bool, _ error) {
	loss := w.tryRecord(checker, ref, record)
	if !blobstore.IsLoss(loss) {
		return loss == nil, loss
	}
	fresh, large, err := w.blobs.Append(nil, ref.Number)
	switch {
	case blobstore.IsLoss(err):
		if !w.onlyTheKeyringFails(ref, record, loss) && !w.isErased(e, ref) {
			w.leaveOut(ref.Number)
		}
		return true, nil
	case err != nil:
		return false, fmt.Errorf("read blob %d: %w", ref.Number, err)
	case large && bytes.Equal(fresh, record):
		return true, w.copyLarge(ctx, ref.Number)
	}
	return false, nil
}

// onlyTheKeyringFails reports whether a record failed for want of the ledger's secret. The store may still have that.
func (w *segmentWriter) onlyTheKeyringFails(ref chain.BlobRef, record []byte, loss error) bool {
	return record != nil && (errors.Is(loss, blobstore.ErrNoSecret) || w.l.Blobs().SecretIsDamaged(ref.BlobID))
}

func (w *segmentWriter) checker(ctx context.Context) *blobstore.Checker {
	return &blobstore.Checker{Open: func(number chain.BlobNumber) (blobstore.Chunks, error) {
		return openLarge(ctx, w.data, w.era(), number)
	}}
}

// tryRecord opens the store's copy of a blob with the ledger's secret.
func (w *segmentWriter) tryRecord(checker *blobstore.Checker, ref chain.BlobRef, record []byte) error {
	b := blobstore.Copy{Ref: ref, Record: record}
	defer clear(b.Secret[:])
	w.l.Blobs().ExportSecrets(b.Secret[:], ref.Number)
	return checker.Check(&b)
}

type oldSegment struct {
	span
	items []item
}

// salvage returns from a spoiled segment a blob that the ledger has lost, or nil.
func (w *segmentWriter) salvage(ctx context.Context, seq chain.Seq, ref chain.BlobRef) ([]byte, error) {
	for _, s := range w.spoiled {
		if seq < s.from || seq >= s.to {
			continue
		}
		if w.old.span != s {
			stored, _, err := readSegment(ctx, w.data, w.era(), s)
			if err != nil {
				return nil, err
			}
			w.old = oldSegment{s, stored}
		}
		if int(seq-s.from) >= len(w.old.items) {
			continue
		}
		record := recordOf(w.old.items[seq-s.from].records, ref.Number)
		loss := w.tryRecord(w.checker(ctx), ref, record)
		if loss == nil || w.onlyTheKeyringFails(ref, record, loss) {
			return record, nil
		}
		if !blobstore.IsLoss(loss) {
			return nil, loss
		}
	}
	return nil, nil
}
