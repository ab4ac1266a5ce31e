package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// A forgetting is the removal of a snapshot, with what was decided while it was still listed.
type forgetting struct {
	ID string `json:"id"`
	// Last says that no other snapshot needs the data of its era.
	Last bool `json:"last"`
	// Lost says that no other needs the secrets of entries that a restore lost.
	Lost bool `json:"lost"`
}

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
	id, _ := parseID(name) // findID refuses what is no id
	ofAnotherEra := store.Seq != 0 && id.era != eraOf(k.l.Key())
	if ofAnotherEra {
		finished, err := k.finishForgetting(ctx, who, store)
		if err != nil || finished != nil && finished.ID == name {
			return err
		}
	}
	// An id that is not listed may be that of an unfinished snapshot, which Later names.
	id, ids, unlisted := findID(ctx, data, name)
	if unlisted != nil && (!ofAnotherEra || !errors.Is(unlisted, fault.ErrNotFound)) {
		return unlisted
	}
	f := &forgetting{ID: name, Last: !slices.ContainsFunc(ids, func(other snapshotID) bool { return other.era == id.era && other != id })}
	if !ofAnotherEra {
		// What an interruption leaves of this era, the next snapshot builds on.
		return k.forget(ctx, who, store, data, f)
	}

	// Nothing would come back to another era's leftovers, so the keys half notes the task first.
	err = k.visit(ctx, store, func(v *visit) error {
		later, err := v.later(ctx)
		if err != nil {
			return err
		}
		if unlisted != nil && (id.String() != name || !slices.Contains(later, id)) {
			return unlisted
		}
		f.Lost = slices.Equal(later, []snapshotID{id})
		return v.noteForgetting(ctx, f)
	})
	if err == nil {
		_, err = k.finishForgetting(ctx, who, store)
	}
	if err != nil {
		k.wakeFollower()
	}
	return err
}

func (v *visit) noteForgetting(ctx context.Context, f *forgetting) error {
	v.own.Forgetting, v.signed = f, false
	if f != nil {
		v.unfinished.Store(&v.place) // the manifest may land even if the write fails
	}
	return v.announce(ctx)
}

// resumeForgetting finishes a Forget that a visit has found interrupted.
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
func (k *Keeper) finishForgetting(ctx context.Context, who chain.Principal, store Store) (f *forgetting, _ error) {
	err := k.visit(ctx, store, func(v *visit) error {
		f = v.own.Forgetting
		if f == nil {
			return nil
		}
		return v.sign(ctx) // an interrupted visit may not have synced the note
	})
	if err != nil {
		return nil, err
	}
	if f != nil {
		data, err := openHalf(k.options.Access, store.Data, dataHalf)
		if err != nil {
			return nil, err
		}
		if err := k.forget(ctx, who, store, data, f); err != nil {
			return nil, err
		}
		if err := k.visit(ctx, store, func(v *visit) error { return v.noteForgetting(ctx, nil) }); err != nil {
			return nil, err
		}
	}
	k.unfinished.Store(nil)
	return f, nil
}

// forget can be repeated. The manifest goes first, so no snapshot is ever listed that lacks something.
func (k *Keeper) forget(ctx context.Context, who chain.Principal, store Store, data bucket.Bucket, f *forgetting) error {
	id, ok := parseID(f.ID)
	if !ok {
		return fmt.Errorf("%w: its manifest names no snapshot to forget", ErrDamaged)
	}
	if folder, ok := data.(bucket.Folder); ok {
		if err := folder.CheckMounted(); err != nil {
			return err
		}
	}
	if err := data.Remove(ctx, snapshotsFolder+"/"+f.ID); err != nil {
		return err
	}
	if f.Lost {
		if err := k.visit(ctx, store, func(v *visit) error { return v.dropLost(ctx) }); err != nil {
			return err
		}
	}
	forgotten, err := k.forgotten(ctx, k.l.Lineage().Current().First)
	if err != nil {
		return err
	}
	if !slices.Contains(forgotten, id) {
		if err := k.recordSnapshot(ctx, who, store, Snapshot{ID: f.ID, Size: id.size}, true); err != nil {
			return err
		}
	}
	if !f.Last {
		return nil
	}
	// Segments go first, so that none is ever left without its large blobs.
	for _, folder := range []string{id.era, largeFolder(id.era)} {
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
func (k *Keeper) forgotten(ctx context.Context, from chain.Seq) (ids []snapshotID, _ error) {
	for e, err := range k.l.Records(ctx, chain.KindSnapshot, from) {
		if err != nil {
			return nil, err
		}
		s := e.Record.GetSnapshot()
		if id, ok := parseID(s.GetId()); ok && s.GetForgotten() {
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
	forgotten, err := k.forgotten(ctx, k.l.Lineage().Current().First)
	if err == nil && len(forgotten) == 0 {
		return away
	}
	return err
}
