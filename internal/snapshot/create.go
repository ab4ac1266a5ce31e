package snapshot

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// dataLock is the lock of the configured data half. No location is empty.
const dataLock = ""

// Created describes a new snapshot.
type Created struct {
	snapstore.Snapshot
	// Written counts the bytes of content and secrets that went to the store.
	Written int64
	// Damaged counts the blobs that the snapshot lacks because they do not open in the ledger, whenever they were left out.
	Damaged int64
}

// Create takes a snapshot of everything that is durable now. Appends and erasures
// go on meanwhile. After a failure, the next one keeps what this one had copied.
// Whatever the store has lost of earlier snapshots is copied again.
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
	if k.unfinished.Load() != nil {
		if _, err := k.finishForgetting(ctx, chain.Daemon, store); err != nil {
			return Created{}, err
		}
	}
	c := &creation{Keeper: k, store: store, data: data, progress: progress, damaged: map[chain.BlobNumber]struct{}{}}
	c.keys, err = snapstore.OpenHalf(k.options.Access, store.Keys, snapstore.KeysHalf)
	if err != nil {
		return Created{}, err
	}
	// They come first, so that none lies beyond the snapshot.
	var positions []byte
	if k.options.Positions != nil {
		positions = k.options.Positions(ctx)
	}
	c.Heading, err = snapstore.NewHeading(k.state, k.signer, k.options.Tenant)
	if err != nil {
		return Created{}, err
	}
	c.Positions = positions
	lastSecrets := k.blobs.LastExported(snapstore.ShardSlots)
	found, err := c.inspectData(ctx)
	if err != nil {
		return Created{}, fmt.Errorf("snapshot store %s: %w", store.Data, err)
	}

	group, copying := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := c.copyData(copying, found); err != nil {
			return fmt.Errorf("snapshot store %s: %w", store.Data, err)
		}
		return nil
	})
	group.Go(func() error { return c.completeKeys(copying, lastSecrets) })
	if err := group.Wait(); err != nil {
		return Created{}, err
	}
	// This comes after the heading, so the store has the segments of every digest that the snapshot has.
	if k.options.CopyAccesses != nil {
		if err := k.options.CopyAccesses(ctx, data); err != nil {
			return Created{}, fmt.Errorf("copy the access log to snapshot store %s: %w", store.Data, err)
		}
	}
	c.Inventory.Damaged = int64(len(c.damaged))
	// Blobs that were shredded meanwhile are in neither half, so the list must have their erasures.
	if err := k.scrubAll(ctx, []snapstore.Store{store}); err != nil {
		return Created{}, err
	}

	// The snapshot exists from here, and the chain says so only afterwards.
	s := c.Snapshot()
	if err := snapstore.WriteSnapshot(ctx, k.signer, data, &c.Heading); err != nil {
		return Created{}, err
	}
	if err := k.recordSnapshot(ctx, who, store, s, false); err != nil {
		return Created{}, err
	}
	k.noteOutcome(s.ID, c.Inventory.Damaged)
	return Created{s, c.written.Load(), c.Inventory.Damaged}, nil
}

func (k *Keeper) lockData(ctx context.Context) (_ bucket.Bucket, unlock func(), _ error) {
	data, err := k.openData()
	if err != nil {
		return nil, nil, err
	}
	unlock, err = k.lock(ctx, dataLock)
	return data, unlock, err
}

func (k *Keeper) recordSnapshot(ctx context.Context, who chain.Principal, store snapstore.Store, s snapstore.Snapshot, forgotten bool) error {
	record := &entryv1.Snapshot{Store: uint64(store.Seq), Id: s.ID, Size: uint64(s.Size), Forgotten: forgotten}
	_, err := k.records.Record(ctx, who, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Snapshot{Snapshot: record}}})
	return err
}

// enrol returns the configured store, recording it in the chain if it is new.
// It gets an empty manifest first, so that from then on a store without one is
// known to be out of reach, and not taken for one that holds no secrets.
func (k *Keeper) enrol(ctx context.Context, who chain.Principal, data bucket.Bucket) (snapstore.Store, error) {
	if known := k.recorded(); known.Seq != 0 {
		return known, k.withKeys(ctx, known, func(kw *keysWriter) error { return kw.checkEncryption(ctx) })
	}
	s := k.configured
	for _, known := range k.InForce() {
		if known.Keys == s.Keys {
			s.Seq = known.Seq // only its data half is new
		}
	}
	if newest, err := snapstore.NewestSnapshots(ctx, data); err != nil {
		return s, err
	} else if len(newest) > 0 && newest[0].Ledger != k.state.ID().String() {
		return s, fmt.Errorf("%s holds snapshots of ledger %q; each ledger needs a store of its own", s.Data, newest[0].Ledger)
	}
	err := k.withKeys(ctx, s, func(kw *keysWriter) error {
		if err := kw.checkEncryption(ctx); err != nil {
			return err
		}
		return kw.sign(ctx)
	})
	if err != nil {
		return s, err
	}
	record := &entryv1.Record{Kind: &entryv1.Record_Store{Store: &entryv1.Store{Keys: s.Keys, Data: s.Data}}}
	e, err := k.record(ctx, who, records.Draft{Record: record})
	if err != nil {
		return s, err
	}
	s.Seq = e.Seq
	return s, nil
}

// syncNames syncs, in a bucket on disk, what an interrupted run left visible and a new one is about to rely on.
func syncNames(b bucket.Bucket, folder string) error {
	if onDisk, ok := b.(bucket.Folder); ok {
		return onDisk.SyncNames(folder)
	}
	return nil
}

type creation struct {
	*Keeper
	snapstore.Heading
	store      snapstore.Store
	data, keys bucket.Bucket
	progress   func(done, all chain.Seq)
	written    atomic.Int64

	damagedMu sync.Mutex
	damaged   map[chain.BlobNumber]struct{}
}

// lacks notes a blob that is not erased, and that the snapshot cannot give back.
func (c *creation) lacks(number chain.BlobNumber) {
	c.damagedMu.Lock()
	defer c.damagedMu.Unlock()
	c.damaged[number] = struct{}{}
}

// copySecrets takes the store's lock for one batch at a time, so a scrub waits for no more than that.
func (c *creation) copySecrets(ctx context.Context) error {
	firsts, err := c.state.FirstCitations(ctx)
	for done := false; !done && err == nil; {
		err = c.withKeys(ctx, c.store, func(kw *keysWriter) error {
			var batch change
			var refs []chain.BlobRef
			covered := kw.own.Fresh
			for e, err := range c.state.Entries(ctx, covered, c.Head.Size) {
				if err != nil {
					return err
				}
				refs = firsts.Append(refs[:0], e)
				for _, ref := range refs {
					kw.addCopy(&batch, ref)
				}
				covered = e.Seq + 1
				if len(batch.copy) >= secretsBatch {
					break
				}
			}
			if err := kw.writeSecrets(ctx, &batch); err != nil {
				return err
			}
			c.written.Add(kw.written)
			kw.own.Fresh = covered
			kw.own.Covered = max(kw.own.Covered, covered)
			kw.signed = false
			done = covered >= c.Head.Size
			return kw.writeList(ctx)
		})
	}
	return err
}
