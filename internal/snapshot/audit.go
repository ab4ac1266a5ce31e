package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// audit reads a segment that no inventory vouches for, and reports whether it
// can stay: it has the ledger's entries, and every blob that the ledger could
// give it. A large blob of its that does not open is copied again on the way.
func (w *segmentWriter) audit(ctx context.Context, s snapstore.Span) (good bool, _ error) {
	stored, sound, err := snapstore.ReadSegment(ctx, w.data, w.Era(), s)
	if err != nil || !sound || s.To > w.Head.Size || len(stored) != int(s.To-s.From) {
		return false, err
	}
	w.span = s
	w.firsts.Rewind()
	checker := w.checker(ctx)
	var e chain.Entry
	for entries, err := range w.state.Encoded(ctx, s.From, s.To) {
		if err != nil {
			return false, err
		}
		for _, encoded := range entries {
			it := stored[0]
			stored = stored[1:]
			if !bytes.Equal(it.Entry, encoded) || e.DecodeAliased(encoded) != nil {
				return false, nil
			}
			w.refs = w.firsts.Append(w.refs[:0], &e)
			for _, ref := range w.refs {
				good, err := w.auditBlob(ctx, checker, &e, ref, snapstore.EnvelopeOf(it.Envelopes, ref.Number))
				if err != nil || !good {
					return false, err
				}
			}
		}
	}
	return true, nil
}

func (w *segmentWriter) auditBlob(ctx context.Context, checker *blobstore.Checker, e *chain.Entry, ref chain.BlobRef, envelope []byte) (good bool, _ error) {
	loss := w.tryEnvelope(checker, ref, envelope)
	if !blobstore.IsLoss(loss) {
		return loss == nil, loss
	}
	fresh, large, err := w.exporter.Append(nil, ref.Number)
	switch {
	case blobstore.IsLoss(err):
		if w.isErased(e, ref) {
			return true, nil
		}
		opens, err := w.opensWithoutTheKeyring(ctx, ref, envelope, loss)
		if err == nil && !opens {
			w.leaveOut(ref.Number)
		}
		return true, err
	case err != nil:
		return false, fmt.Errorf("read blob %d: %w", ref.Number, err)
	case large && bytes.Equal(fresh, envelope):
		return true, w.copyLarge(ctx, ref.Number)
	}
	return false, nil
}

// opensWithoutTheKeyring reports whether an envelope that failed for want of the ledger's secret
// opens with the store's. An encrypted secret cannot be tried, and then the envelope is taken for sound.
func (w *segmentWriter) opensWithoutTheKeyring(ctx context.Context, ref chain.BlobRef, envelope []byte, loss error) (opens bool, err error) {
	if envelope == nil || !errors.Is(loss, blobstore.ErrNoSecret) && !w.blobs.SecretIsDamaged(ref.BlobID) {
		return false, nil
	}
	if w.storedSecrets.Encrypted {
		return true, nil
	}
	b := blobstore.Copy{Ref: ref, Envelope: envelope}
	defer clear(b.Secret[:])
	b.Secret, err = w.storedSecrets.Secret(ctx, ref.Number)
	if err != nil {
		return false, err
	}
	err = w.checker(ctx).Check(&b)
	if blobstore.IsLoss(err) {
		return false, nil
	}
	return err == nil, err
}

func (w *segmentWriter) checker(ctx context.Context) *blobstore.Checker {
	return &blobstore.Checker{Open: func(number chain.BlobNumber) (blobstore.Chunks, error) {
		return snapstore.OpenLarge(ctx, w.data, w.Era(), number)
	}}
}

// tryEnvelope opens the store's copy of a blob with the ledger's secret.
func (w *segmentWriter) tryEnvelope(checker *blobstore.Checker, ref chain.BlobRef, envelope []byte) error {
	b := blobstore.Copy{Ref: ref, Envelope: envelope}
	defer clear(b.Secret[:])
	w.blobs.ExportSecrets(b.Secret[:], ref.Number)
	return checker.Check(&b)
}

// salvage returns from a spoiled segment a blob that the ledger has lost, or nil.
func (w *segmentWriter) salvage(ctx context.Context, seq chain.Seq, ref chain.BlobRef) ([]byte, error) {
	for _, s := range w.spoiled {
		if seq < s.From || seq >= s.To {
			continue
		}
		if w.old != s {
			stored, _, err := snapstore.ReadSegment(ctx, w.data, w.Era(), s)
			if err != nil {
				return nil, err
			}
			w.old = s
			w.oldItems = stored
		}
		if int(seq-s.From) >= len(w.oldItems) {
			continue
		}
		envelope := snapstore.EnvelopeOf(w.oldItems[seq-s.From].Envelopes, ref.Number)
		loss := w.tryEnvelope(w.checker(ctx), ref, envelope)
		if !blobstore.IsLoss(loss) {
			return envelope, loss
		}
		opens, err := w.opensWithoutTheKeyring(ctx, ref, envelope, loss)
		if err != nil || opens {
			return envelope, err
		}
	}
	return nil, nil
}
