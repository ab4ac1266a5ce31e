package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// maxLarge ends a segment, so that an interruption costs few large blobs their copy.
const maxLarge = 256

// A segmentWriter brings the data half up to a snapshot. One segment is written while the next is filled.
type segmentWriter struct {
	*creation
	debuts *state.Debuts
	blobs  *blobstore.Exporter
	refs   []chain.BlobRef

	span          span
	filling, full []byte
	large         []chain.BlobNumber
	putting       errgroup.Group

	// spoiled are the segments that are written anew. old is the one that was last searched for a blob.
	spoiled []span
	old     oldSegment
	// lacking has the first seq of each segment that lacks a blob.
	lacking map[chain.Seq]bool
	// The new size of each file that was changed, by the last part of its name.
	changedSegments, changedLarge map[string]int64
}

// copyData writes the segments that the store lacks: the newest, and any that
// is missing or spoiled. It ends by making the snapshot's inventory.
func (c *creation) copyData(ctx context.Context, found survey) error {
	debuts, err := c.l.Debuts(ctx)
	if err != nil {
		return err
	}
	w := &segmentWriter{
		creation: c, debuts: debuts, blobs: c.l.Blobs().NewExporter(),
		lacking: map[chain.Seq]bool{}, changedSegments: map[string]int64{}, changedLarge: map[string]int64{},
	}
	kept := found.trusted
	for _, s := range found.suspect {
		good, err := w.audit(ctx, s)
		if err != nil {
			return err
		}
		if good {
			kept = append(kept, s)
		} else {
			w.spoiled = append(w.spoiled, s)
		}
	}
	slices.SortFunc(kept, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	for _, gap := range gaps(kept, c.checkpoint.Size) {
		err = w.copy(ctx, gap)
		if err != nil {
			break
		}
	}
	if err := cmp.Or(w.putting.Wait(), err); err != nil {
		return err
	}
	if err := w.removeSpoiled(ctx); err != nil {
		return err
	}
	return w.takeInventory(ctx, found.listing)
}

// removeSpoiled removes the spoiled segments that no new one has replaced by name. A reader would meet them first.
func (w *segmentWriter) removeSpoiled(ctx context.Context) error {
	for _, s := range w.spoiled {
		name := s.name(w.era())
		if _, replaced := w.changedSegments[path.Base(name)]; replaced {
			continue
		}
		if err := w.data.Remove(ctx, name); err != nil {
			return err
		}
		w.changedSegments[path.Base(name)] = removed
	}
	return nil
}

func (w *segmentWriter) takeInventory(ctx context.Context, before listing) error {
	segments, err := relist(ctx, w.data, w.era(), before.segments, w.changedSegments)
	if err != nil {
		return err
	}
	large, err := relist(ctx, w.data, largeFolder(w.era()), before.large, w.changedLarge)
	if err != nil {
		return err
	}
	w.Inventory = listing{segments, large}.inventory(w.checkpoint.Size, math.MaxUint64)
	if len(w.lacking) > maxLacking {
		w.Inventory.Digest = nil
	} else {
		w.Inventory.Lacking = slices.Sorted(maps.Keys(w.lacking))
	}
	return nil
}

// copy writes the segments of a span. Each entry is held against the hash that the next one has of it.
func (w *segmentWriter) copy(ctx context.Context, gap span) error {
	w.span = span{gap.from, gap.from}
	w.debuts.Rewind()
	var e chain.Entry
	var previous chain.Hash
	for entries, err := range w.l.Encoded(ctx, gap.from, gap.to) {
		if err != nil {
			return err
		}
		for _, encoded := range entries {
			if e.Decode(encoded) != nil || e.Seq != w.span.to {
				return errDamagedEntry(w.span.to)
			}
			if e.Seq > gap.from && e.Previous != previous {
				return errDamagedEntry(e.Seq - 1)
			}
			previous = chain.HashEntry(encoded)
			w.filling, err = appendItem(w.filling, encoded, func(b []byte) ([]byte, error) { return w.appendBlobs(ctx, b, &e) })
			if err != nil {
				return err
			}
			w.span.to++
			if len(w.filling) < segmentSize && w.span.to < gap.to && len(w.large) < maxLarge {
				continue
			}
			if err := confirmEntry(w.l, e.Seq, encoded); err != nil {
				return err
			}
			if err := w.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func errDamagedEntry(seq chain.Seq) error {
	return fmt.Errorf("entry %d or the next is %w; `lacuna verify` shows the extent", seq, fault.ErrDamaged)
}

// confirmEntry holds an entry against the next one, or the last against the signed checkpoint.
func confirmEntry(l *ledger.Ledger, seq chain.Seq, encoded []byte) error {
	now, err := newHeading(l, "")
	if err != nil {
		return err
	}
	if seq+1 < now.checkpoint.Size {
		next, err := l.Entry(seq + 1)
		if err == nil && next.Previous != chain.HashEntry(encoded) {
			return errDamagedEntry(seq)
		}
		return err
	}
	size := int64(now.checkpoint.Size)
	proof, err := tlog.ProveRecord(size, int64(seq), l)
	if err != nil {
		return err
	}
	if tlog.CheckRecord(proof, size, now.checkpoint.Root, int64(seq), tlog.RecordHash(encoded)) != nil {
		return errDamagedEntry(seq)
	}
	return nil
}

func (w *segmentWriter) appendBlobs(ctx context.Context, b []byte, e *chain.Entry) ([]byte, error) {
	w.refs = w.debuts.Append(w.refs[:0], e)
	for _, ref := range w.refs {
		var large bool
		var err error
		b, large, err = w.blobs.Append(b, ref.Number)
		switch {
		case large:
			w.large = append(w.large, ref.Number)
		case err != nil && !blobstore.IsLoss(err):
			return b, fmt.Errorf("read blob %d: %w", ref.Number, err)
		case err != nil && !w.isErased(e, ref):
			record, err := w.salvage(ctx, e.Seq, ref)
			if err != nil {
				return b, err
			}
			if record == nil {
				w.leaveOut(ref.Number)
			}
			b = append(b, record...)
		}
	}
	return b, nil
}

// leaveOut notes that the segment at hand lacks a blob, for the next snapshot to try again.
func (w *segmentWriter) leaveOut(number chain.BlobNumber) {
	w.lacks(number)
	w.lacking[w.span.from] = true
}

// isErased reports whether a blob that e is first to cite has been ordered shredded.
func (w *segmentWriter) isErased(e *chain.Entry, ref chain.BlobRef) bool {
	past := w.l.Past()
	if past.Shredded(ref.Number) {
		return true
	}
	if ref.Sharing != chain.Own {
		return false // it outlives e while another entry cites it
	}
	owner := e.Seq
	for seq := range past.Citing(ref) {
		owner = seq // an upload goes with the fact that took it over
		break
	}
	_, erased := past.ErasedBy(owner)
	return erased
}

// flush writes the large blobs before the segment that cites them.
func (w *segmentWriter) flush(ctx context.Context) error {
	for _, number := range w.large {
		if err := w.copyLarge(ctx, number); err != nil {
			return err
		}
	}
	if err := w.putting.Wait(); err != nil {
		return err
	}
	segment, done := closeSegment(w.filling), w.span
	w.filling, w.full = w.full[:0], segment
	w.large = w.large[:0]
	w.span.from = w.span.to
	w.changedSegments[path.Base(done.name(w.era()))] = int64(len(segment))
	w.putting.Go(func() error {
		if err := bucket.Write(ctx, w.data, done.name(w.era()), segment); err != nil {
			return err
		}
		w.written.Add(int64(len(segment)))
		if w.progress != nil {
			w.progress(done.to, w.checkpoint.Size)
		}
		return nil
	})
	return nil
}

func (w *segmentWriter) copyLarge(ctx context.Context, number chain.BlobNumber) error {
	err := w.putLarge(ctx, number)
	if err == nil {
		return nil
	}
	if !blobstore.IsLoss(err) {
		return fmt.Errorf("copy blob %d: %w", number, err)
	}
	if w.l.Blobs().HasSecret(number) { // or it was shredded just now
		w.leaveOut(number)
	}
	return nil
}

func (w *segmentWriter) putLarge(ctx context.Context, number chain.BlobNumber) error {
	chunks, err := w.l.Blobs().ExportChecked(number)
	if err != nil {
		return err
	}
	name, source := largeName(w.era(), number), &watchedReader{Reader: chunks}
	err = w.data.Put(ctx, name, source, chunks.Size)
	if err := errors.Join(cmp.Or(source.err, err), chunks.Close()); err != nil {
		return err
	}
	w.written.Add(chunks.Size)
	w.changedLarge[path.Base(name)] = chunks.Size
	return nil
}

// A watchedReader keeps its error, which a bucket's client may pass on as mere text.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
