package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const (
	// dataLock is the lock of the configured data half. No location is empty.
	dataLock = ""
	// maxLarge ends a segment, so that an interruption costs few large blobs their copy.
	maxLarge = 256
)

// Created describes a new snapshot.
type Created struct {
	Snapshot
	// Written counts the bytes of content and secrets that went to the store.
	Written int64
	// Damaged counts the blobs that were left out because they do not open in the ledger.
	Damaged int64
}

// Create takes a snapshot of everything that is durable now. Appends and erasures
// go on meanwhile. After a failure, the next one keeps what this one had copied.
// progress, if set, receives the number of entries copied, and the number in all.
func (k *Keeper) Create(ctx context.Context, who chain.Principal, progress func(done, all chain.Seq)) (Created, error) {
	data, unlock, err := k.lockData(ctx)
	if err != nil {
		return Created{}, err
	}
	defer unlock()
	store, err := k.enrol(ctx, who, data)
	if err != nil {
		return Created{}, err
	}
	c := &creation{Keeper: k, store: store, data: data, progress: progress}
	if c.heading, err = newHeading(k.l, k.options.Tenant); err != nil {
		return Created{}, err
	}

	group, copying := errgroup.WithContext(ctx)
	group.Go(func() error { return c.copyData(copying) })
	group.Go(func() error { return c.copySecrets(copying) })
	if err := group.Wait(); err != nil {
		return Created{}, err
	}
	// Blobs that were shredded meanwhile are in neither half, so the list must have their erasures.
	if err := k.settle(ctx, []Store{store}); err != nil {
		return Created{}, err
	}

	// The snapshot exists from here, and the chain says so only afterwards.
	s := c.snapshot()
	if err := writeManifest(ctx, k.l, data, snapshotsFolder+"/"+s.ID, snapshotTitle, &c.heading); err != nil {
		return Created{}, err
	}
	return Created{s, c.written.Load(), c.damaged}, k.recordSnapshot(ctx, who, store, s, false)
}

func (k *Keeper) lockData(ctx context.Context) (_ bucket.Bucket, unlock func(), _ error) {
	data, err := k.openData()
	if err != nil {
		return nil, nil, err
	}
	unlock, err = k.lock(ctx, dataLock)
	return data, unlock, err
}

func (k *Keeper) recordSnapshot(ctx context.Context, who chain.Principal, store Store, s Snapshot, forgotten bool) error {
	record := &entryv1.Snapshot{Store: uint64(store.Seq), Id: s.ID, Size: uint64(s.Size), Forgotten: forgotten}
	_, err := k.l.Record(ctx, who, ledger.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Snapshot{Snapshot: record}}})
	return err
}

// enrol returns the configured store, recording it in the chain if it is new.
// It gets an empty manifest first, so that from then on a store without one is
// known to be out of reach, and not taken for one that holds no secrets.
func (k *Keeper) enrol(ctx context.Context, who chain.Principal, data bucket.Bucket) (Store, error) {
	if known := k.recorded(); known.Seq != 0 {
		return known, k.visit(ctx, known, func(*visit) error { return nil })
	}
	s := k.configured
	for _, known := range k.InForce() {
		if known.Keys == s.Keys {
			s.Seq = known.Seq // only its data half is new
		}
	}
	if newest, err := newestSnapshots(ctx, data); err != nil {
		return s, err
	} else if len(newest) > 0 && newest[0].Ledger != k.l.ID().String() {
		return s, fmt.Errorf("%s holds snapshots of ledger %q; each ledger needs a store of its own", s.Data, newest[0].Ledger)
	}
	if err := k.visit(ctx, s, func(v *visit) error { return v.sign(ctx) }); err != nil {
		return s, err
	}
	record := &entryv1.Record{Kind: &entryv1.Record_Store{Store: &entryv1.Store{Keys: s.Keys, Data: s.Data}}}
	e, err := k.record(ctx, who, ledger.Draft{Record: record})
	if err != nil {
		return s, err
	}
	s.Seq = e.Seq
	return s, nil
}

// settleNames syncs, in a bucket on disk, what an interrupted run left visible and a new one is about to rely on.
func settleNames(b bucket.Bucket, folder string) error {
	if onDisk, ok := b.(bucket.Folder); ok {
		return onDisk.Settle(folder)
	}
	return nil
}

type creation struct {
	*Keeper
	heading
	store    Store
	data     bucket.Bucket
	progress func(done, all chain.Seq)
	written  atomic.Int64
	damaged  int64
}

// copySecrets takes the store's lock for one batch at a time, so a scrub waits for no more than that.
func (c *creation) copySecrets(ctx context.Context) error {
	debuts, err := c.l.Debuts(ctx)
	for done := false; !done && err == nil; {
		err = c.visit(ctx, c.store, func(v *visit) error {
			var batch change
			var refs []chain.BlobRef
			covered := v.own.Fresh
			for e, err := range c.l.Entries(ctx, covered, c.checkpoint.Size) {
				if err != nil {
					return err
				}
				refs = debuts.Append(refs[:0], e)
				for _, ref := range refs {
					batch.copy = append(batch.copy, ref.Number)
				}
				if covered = e.Seq + 1; len(batch.copy) >= secretsBatch {
					break
				}
			}
			if err := v.apply(ctx, &batch); err != nil {
				return err
			}
			c.written.Add(v.written)
			v.own.Fresh, v.own.Covered, v.signed = covered, max(v.own.Covered, covered), false
			done = covered >= c.checkpoint.Size
			return v.announce(ctx)
		})
	}
	return err
}

// copyData writes the segments that the store lacks: the newest, and any that has gone missing.
func (c *creation) copyData(ctx context.Context) error {
	if err := settleNames(c.data, c.era()); err != nil {
		return fmt.Errorf("snapshot store %s: %w", c.store.Data, err)
	}
	segments, err := listSegments(ctx, c.data, c.era())
	if err != nil {
		return err
	}
	debuts, err := c.l.Debuts(ctx)
	if err != nil {
		return err
	}
	// One segment is written while the next is filled.
	w := &segmentWriter{creation: c, debuts: debuts, blobs: c.l.Blobs().NewExporter()}
	for _, gap := range gaps(segments, c.checkpoint.Size) {
		if err = w.copy(ctx, gap); err != nil {
			break
		}
	}
	if err := cmp.Or(w.putting.Wait(), err); err != nil {
		return fmt.Errorf("snapshot store %s: %w", c.store.Data, err)
	}
	return nil
}

type segmentWriter struct {
	*creation
	debuts *ledger.Debuts
	blobs  *blobstore.Exporter
	refs   []chain.BlobRef

	span          span
	filling, full []byte
	large         []chain.BlobNumber
	putting       errgroup.Group
}

func (w *segmentWriter) copy(ctx context.Context, gap span) error {
	w.span = span{gap.from, gap.from}
	var e chain.Entry
	for entries, err := range w.l.Encoded(ctx, gap.from, gap.to) {
		if err != nil {
			return err
		}
		for _, encoded := range entries {
			if e.Decode(encoded) != nil || e.Seq != w.span.to {
				return fmt.Errorf("entry %d is %w; `lacuna verify` shows the extent", w.span.to, ledger.ErrDamaged)
			}
			if w.filling, err = appendItem(w.filling, encoded, func(b []byte) ([]byte, error) { return w.appendBlobs(b, &e) }); err != nil {
				return err
			}
			if w.span.to++; len(w.filling) >= segmentSize || w.span.to == gap.to || len(w.large) >= maxLarge {
				if err := w.flush(ctx); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (w *segmentWriter) appendBlobs(b []byte, e *chain.Entry) ([]byte, error) {
	w.refs = w.debuts.Append(w.refs[:0], e)
	for _, ref := range w.refs {
		var large bool
		var err error
		if b, large, err = w.blobs.Append(b, ref.Number); large {
			w.large = append(w.large, ref.Number)
		} else if blobstore.IsLoss(err) {
			if _, err := w.l.Content(e, ref); errors.Is(err, ledger.ErrDamaged) && !w.erasedLater(ref) {
				w.damaged++
			}
		} else if err != nil {
			return b, fmt.Errorf("read blob %d: %w", ref.Number, err)
		}
	}
	return b, nil
}

// erasedLater reports whether an upload went with the fact that cited it.
func (w *segmentWriter) erasedLater(ref chain.BlobRef) bool {
	past := w.l.Past()
	for seq := range past.Citing(ref) {
		erased, _ := past.Erased(seq)
		return erased && ref.Sharing == chain.Own
	}
	return false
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
	w.filling, w.full, w.large, w.span.from = w.full[:0], segment, w.large[:0], w.span.to
	w.putting.Go(func() error {
		err := bucket.Write(ctx, w.data, done.name(w.era()), segment)
		if w.written.Add(int64(len(segment))); err == nil && w.progress != nil {
			w.progress(done.to, w.checkpoint.Size)
		}
		return err
	})
	return nil
}

func (w *segmentWriter) copyLarge(ctx context.Context, number chain.BlobNumber) error {
	chunks, err := w.l.Blobs().ExportChunks(number)
	if err == nil {
		err = errors.Join(w.data.Put(ctx, largeName(w.era(), number), chunks, chunks.Size), chunks.Close())
	}
	if err == nil {
		w.written.Add(chunks.Size)
	} else if !blobstore.IsLoss(err) {
		return fmt.Errorf("copy blob %d: %w", number, err)
	} else if w.l.Blobs().HasSecret(number) {
		w.damaged++
	}
	return nil
}
