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

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// maxLarge ends a segment, so that an interruption costs few large blobs their copy.
const maxLarge = 256

// A segmentWriter brings the data half up to a snapshot.
type segmentWriter struct {
	*creation
	firsts   *state.FirstCitations
	exporter *blobstore.Exporter
	refs     []chain.BlobRef

	span    snapstore.Span
	filling []byte
	large   []chain.BlobNumber
	behind  writeBehind

	// spoiled are the segments that are written anew. old is the one that was last searched for a blob.
	spoiled  []snapstore.Span
	old      snapstore.Span
	oldItems []snapstore.Item
	// storedSecrets is read where the keyring lacks a secret.
	storedSecrets *snapstore.SecretReader
	// lacking has the first seq of each segment that lacks a blob.
	lacking map[chain.Seq]bool
	// The new size of each file that was changed, by the last part of its name.
	changedSegments, changedLarge map[string]int64
}

// copyData writes the segments that the store lacks: the newest, and any that
// is missing or spoiled. It ends by making the snapshot's inventory.
func (c *creation) copyData(ctx context.Context, found existingData) error {
	firsts, err := c.state.FirstCitations(ctx)
	if err != nil {
		return err
	}
	w := &segmentWriter{
		creation: c, firsts: firsts, exporter: c.blobs.NewExporter(), storedSecrets: c.readSecrets(),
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
	slices.SortFunc(kept, func(a, b snapstore.Span) int { return cmp.Compare(a.From, b.From) })
	for _, gap := range gaps(kept, c.Head.Size) {
		err = w.copy(ctx, gap)
		if err != nil {
			break
		}
	}
	if err := cmp.Or(w.behind.wait(), err); err != nil {
		return err
	}
	if err := w.removeSpoiled(ctx); err != nil {
		return err
	}
	return w.takeInventory(ctx, found.Listing)
}

// removeSpoiled removes the spoiled segments that no new one has replaced by name. A reader would meet them first.
func (w *segmentWriter) removeSpoiled(ctx context.Context) error {
	for _, s := range w.spoiled {
		name := s.Name(w.Era())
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

func (w *segmentWriter) takeInventory(ctx context.Context, before snapstore.Listing) error {
	segments, err := relist(ctx, w.data, w.Era(), before.Segments, w.changedSegments)
	if err != nil {
		return err
	}
	large, err := relist(ctx, w.data, snapstore.LargeFolder(w.Era()), before.Large, w.changedLarge)
	if err != nil {
		return err
	}
	w.Inventory = snapstore.Listing{Segments: segments, Large: large}.TakeInventory(w.Head.Size, math.MaxUint64)
	if len(w.lacking) > maxLacking {
		w.Inventory.Digest = nil
	} else {
		w.Inventory.Lacking = slices.Sorted(maps.Keys(w.lacking))
	}
	return nil
}

// copy writes the segments of a span. Each entry is held against the hash that the next one has of it.
func (w *segmentWriter) copy(ctx context.Context, gap snapstore.Span) error {
	w.span = snapstore.Span{From: gap.From, To: gap.From}
	w.firsts.Rewind()
	var e chain.Entry
	var previous chain.Hash
	for entries, err := range w.state.Encoded(ctx, gap.From, gap.To) {
		if err != nil {
			return err
		}
		for _, encoded := range entries {
			if e.DecodeAliased(encoded) != nil || e.Seq != w.span.To {
				return errDamagedEntry(w.span.To)
			}
			if e.Seq > gap.From && e.Previous != previous {
				return errDamagedEntry(e.Seq - 1)
			}
			previous = chain.HashEntry(encoded)
			w.filling, err = snapstore.AppendItem(w.filling, encoded, func(b []byte) ([]byte, error) { return w.appendBlobs(ctx, b, &e) })
			if err != nil {
				return err
			}
			w.span.To++
			if len(w.filling) < snapstore.SegmentSize && w.span.To < gap.To && len(w.large) < maxLarge {
				continue
			}
			if err := w.confirmEntry(e.Seq, encoded); err != nil {
				return err
			}
			if err := w.writeSegment(ctx); err != nil {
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
func (k *Keeper) confirmEntry(seq chain.Seq, encoded []byte) error {
	now, err := snapstore.NewHeading(k.state, k.signer, "")
	if err != nil {
		return err
	}
	if seq+1 < now.Head.Size {
		next, err := k.state.Entry(seq + 1)
		if err == nil && next.Previous != chain.HashEntry(encoded) {
			return errDamagedEntry(seq)
		}
		return err
	}
	size := int64(now.Head.Size)
	proof, err := tlog.ProveRecord(size, int64(seq), k.state)
	if err != nil {
		return err
	}
	if tlog.CheckRecord(proof, size, now.Head.Root, int64(seq), tlog.RecordHash(encoded)) != nil {
		return errDamagedEntry(seq)
	}
	return nil
}

func (w *segmentWriter) appendBlobs(ctx context.Context, b []byte, e *chain.Entry) ([]byte, error) {
	w.refs = w.firsts.Append(w.refs[:0], e)
	for _, ref := range w.refs {
		var large bool
		var err error
		b, large, err = w.exporter.Append(b, ref.Number)
		switch {
		case large:
			w.large = append(w.large, ref.Number)
		case err != nil && !blobstore.IsLoss(err):
			return b, fmt.Errorf("read blob %d: %w", ref.Number, err)
		case err != nil && !w.isErased(e, ref):
			envelope, err := w.salvage(ctx, e.Seq, ref)
			if err != nil {
				return b, err
			}
			if envelope == nil {
				w.leaveOut(ref.Number)
			}
			b = append(b, envelope...)
		}
	}
	return b, nil
}

// leaveOut notes that the segment at hand lacks a blob, for the next snapshot to try again.
func (w *segmentWriter) leaveOut(number chain.BlobNumber) {
	w.lacks(number)
	w.lacking[w.span.From] = true
}

// isErased reports whether a blob that e is first to cite has been ordered shredded.
func (c *creation) isErased(e *chain.Entry, ref chain.BlobRef) bool {
	past := c.state.Past()
	if past.Shredded(ref.Number) {
		return true
	}
	if ref.Sharing != chain.Own {
		return false // it outlives e while another entry cites it
	}
	for seq := range past.Citing(ref) {
		return past.IsErased(seq) // an upload goes with the fact that took it over
	}
	return past.IsErased(e.Seq)
}

// writeSegment writes the large blobs before the segment that cites them.
func (w *segmentWriter) writeSegment(ctx context.Context) error {
	for _, number := range w.large {
		if err := w.copyLarge(ctx, number); err != nil {
			return err
		}
	}
	segment := snapstore.CloseSegment(w.filling)
	done := w.span
	w.large = w.large[:0]
	w.span.From = w.span.To
	w.changedSegments[path.Base(done.Name(w.Era()))] = int64(len(segment))
	var err error
	w.filling, err = w.behind.start(segment, func() error { return w.putSegment(ctx, done, segment) })
	return err
}

func (w *segmentWriter) putSegment(ctx context.Context, s snapstore.Span, segment []byte) error {
	if err := bucket.Write(ctx, w.data, s.Name(w.Era()), segment); err != nil {
		return err
	}
	w.written.Add(int64(len(segment)))
	if w.progress != nil {
		w.progress(s.To, w.Head.Size)
	}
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
	if w.blobs.HasSecret(number) { // or it was shredded just now
		w.leaveOut(number)
	}
	return nil
}

func (w *segmentWriter) putLarge(ctx context.Context, number chain.BlobNumber) error {
	chunks, err := w.blobs.ExportChecked(number)
	if err != nil {
		return err
	}
	name := snapstore.LargeName(w.Era(), number)
	source := &watchedReader{Reader: chunks}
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

// maxLacking bounds an inventory's list. Beyond it, the next snapshot reads every segment.
const maxLacking = 1000

// removed stands for the size of a file that was removed.
const removed = -1

// relist lists a folder again after changes, which give the new size of each file
// by its name. It fails unless the store shows those, and the rest as it was.
func relist(ctx context.Context, data bucket.Bucket, folder string, before []bucket.Object, changes map[string]int64) ([]bucket.Object, error) {
	if len(changes) == 0 {
		return before, nil
	}
	after, err := data.Objects(ctx, folder)
	if err != nil {
		return nil, err
	}
	for name, size := range changes {
		if now, found := snapstore.FindObject(after, name); size != removed && (!found || now.Size != size) {
			return nil, fmt.Errorf("it does not list %s/%s as it was just written", folder, name)
		}
	}
	for _, object := range before {
		_, changed := changes[object.Name]
		if now, _ := snapstore.FindObject(after, object.Name); !changed && now != object {
			return nil, fmt.Errorf("%s/%s changed while the snapshot was taken", folder, object.Name)
		}
	}
	return after, nil
}

// gaps returns what segments lack of the first size entries.
func gaps(segments []snapstore.Span, size chain.Seq) (missing []snapstore.Span) {
	var next chain.Seq
	for _, s := range append(slices.Clip(segments), snapstore.Span{From: size, To: size}) {
		if to := min(s.From, size); next < to {
			missing = append(missing, snapstore.Span{From: next, To: to})
		}
		next = max(next, s.To)
	}
	return missing
}
