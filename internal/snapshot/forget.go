package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// Forget removes a snapshot from the configured store, even one whose manifest
// is damaged. Later snapshots build on its segments, so those go only with the
// last of their era. Its secrets stay, for copies of the data half, until erased;
// but those of entries that a restore lost go with the last snapshot to hold them.
func (k *Keeper) Forget(ctx context.Context, who chain.Principal, name string) error {
	data, unlock, err := k.lockData(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	store := k.recorded()
	id, _ := snapstore.ParseID(name) // findID refuses what is no id
	ofAnotherEra := store.Seq != 0 && id.Era != snapstore.EraOf(k.state.Key())
	if ofAnotherEra {
		finished, err := k.finishForgetting(ctx, who, store)
		if err != nil || finished != nil && finished.ID == name {
			return err
		}
	}
	// An id that is not listed may be that of an unfinished snapshot, which Later names.
	id, ids, unlisted := snapstore.FindID(ctx, data, name)
	if unlisted != nil && (!ofAnotherEra || !errors.Is(unlisted, fault.ErrNotFound)) {
		return unlisted
	}
	shared := slices.ContainsFunc(ids, func(other snapstore.ID) bool { return other.Era == id.Era && other != id })
	f := &snapstore.Forgetting{ID: name, Last: !shared}
	if !ofAnotherEra {
		// What an interruption leaves of this era, the next snapshot builds on.
		return k.forget(ctx, who, store, data, f)
	}

	// Nothing would come back to another era's leftovers, so the keys half notes the task first.
	err = k.withKeys(ctx, store, func(kw *keysWriter) error {
		later, err := kw.later(ctx)
		if err != nil {
			return err
		}
		if unlisted != nil && (id.String() != name || !slices.Contains(later, id)) {
			return unlisted
		}
		f.Lost = slices.Equal(later, []snapstore.ID{id})
		return kw.noteForgetting(ctx, f)
	})
	if err == nil {
		_, err = k.finishForgetting(ctx, who, store)
	}
	if err != nil {
		k.wakeFollower()
	}
	return err
}

func (kw *keysWriter) noteForgetting(ctx context.Context, f *snapstore.Forgetting) error {
	kw.own.Forgetting = f
	kw.signed = false
	if f != nil {
		kw.unfinished.Store(&kw.store) // the manifest may land even if the write fails
	}
	return kw.writeList(ctx)
}

// resumeForgetting finishes a Forget that a keysWriter has found interrupted.
func (k *Keeper) resumeForgetting(ctx context.Context) error {
	store := k.unfinished.Load()
	if store == nil || !k.isInForce(*store) {
		return nil
	}
	unlock, err := k.lock(ctx, dataLock)
	if err != nil {
		return err
	}
	defer unlock()
	_, err = k.finishForgetting(ctx, chain.Daemon, *store)
	return err
}

// finishForgetting does the task that a keys half has noted, if any, and returns it. Its caller has the data lock.
func (k *Keeper) finishForgetting(ctx context.Context, who chain.Principal, store snapstore.Store) (f *snapstore.Forgetting, _ error) {
	err := k.withKeys(ctx, store, func(kw *keysWriter) error {
		f = kw.own.Forgetting
		if f == nil {
			return nil
		}
		return kw.sign(ctx) // an interrupted writer may not have synced the note
	})
	if err != nil {
		return nil, err
	}
	if f != nil {
		data, err := snapstore.OpenHalf(k.options.Access, store.Data, snapstore.DataHalf)
		if err != nil {
			return nil, err
		}
		if err := k.forget(ctx, who, store, data, f); err != nil {
			return nil, err
		}
		if err := k.withKeys(ctx, store, func(kw *keysWriter) error { return kw.noteForgetting(ctx, nil) }); err != nil {
			return nil, err
		}
	}
	k.unfinished.Store(nil)
	return f, nil
}

// forget can be repeated. The manifest goes first, so no snapshot is ever listed that lacks something.
func (k *Keeper) forget(ctx context.Context, who chain.Principal, store snapstore.Store, data bucket.Bucket, f *snapstore.Forgetting) error {
	id, ok := snapstore.ParseID(f.ID)
	if !ok {
		return fmt.Errorf("%w: its manifest names no snapshot to forget", snapstore.ErrDamaged)
	}
	if folder, ok := data.(bucket.Folder); ok {
		if err := folder.CheckMounted(); err != nil {
			return err
		}
	}
	if err := data.Remove(ctx, snapstore.SnapshotsFolder+"/"+f.ID); err != nil {
		return err
	}
	if f.Lost {
		if err := k.withKeys(ctx, store, func(kw *keysWriter) error { return kw.dropLost(ctx) }); err != nil {
			return err
		}
	}
	forgotten, err := k.forgotten(ctx, k.state.Lineage().Current().First)
	if err != nil {
		return err
	}
	if !slices.Contains(forgotten, id) {
		if err := k.recordSnapshot(ctx, who, store, snapstore.Snapshot{ID: f.ID, Size: id.Size}, true); err != nil {
			return err
		}
	}
	if !f.Last {
		return nil
	}
	// Segments go first, so that none is ever left without its large blobs.
	for _, folder := range []string{id.Era, snapstore.LargeFolder(id.Era)} {
		names, err := data.List(ctx, folder)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := data.Remove(ctx, folder+"/"+name); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgotten returns the snapshots that the chain records as forgotten, from a seq on.
func (k *Keeper) forgotten(ctx context.Context, from chain.Seq) (ids []snapstore.ID, _ error) {
	for e, err := range k.state.Records(ctx, chain.KindSnapshot, from) {
		if err != nil {
			return nil, err
		}
		s := e.Record.GetSnapshot()
		if id, ok := snapstore.ParseID(s.GetId()); ok && s.GetForgotten() {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// checkEmptied is for a data half that has had snapshots and lists none. It
// fails unless they can have been removed: a disk that is not mounted looks the same.
func (k *Keeper) checkEmptied(ctx context.Context, data bucket.Bucket, location string) error {
	away := fmt.Errorf("the data half in %s is not there; mount it, or if it is lost for good run `lacuna snapshot retire`", location)
	if folder, ok := data.(bucket.Folder); ok {
		if folder.CheckMounted() != nil {
			return away
		}
		return nil
	}
	forgotten, err := k.forgotten(ctx, k.state.Lineage().Current().First)
	if err == nil && len(forgotten) == 0 {
		return away
	}
	return err
}
