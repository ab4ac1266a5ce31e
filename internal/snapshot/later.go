package snapshot

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// Later returns the snapshots, in the stores in force, that hold entries which a
// restore lost. No erasure can list the facts among those, so none removes them.
func (k *Keeper) Later(ctx context.Context) (names []string, _ error) {
	if len(k.state.Lineage()) == 1 {
		return nil, nil
	}
	for _, s := range k.InForce() {
		err := k.withKeys(ctx, s, func(kw *keysWriter) error {
			ids, err := kw.later(ctx)
			for _, id := range ids {
				names = append(names, id.String())
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// later returns the store's snapshots that go beyond what they share with this
// ledger. One that is being forgotten counts until its secrets are gone.
func (kw *keysWriter) later(ctx context.Context) ([]snapstore.ID, error) {
	if len(kw.others) == 0 {
		return nil, nil
	}
	ids, err := kw.snapshots(ctx)
	if err != nil {
		return nil, err
	}
	if f := kw.own.Forgetting; f != nil {
		if id, ok := snapstore.ParseID(f.ID); ok {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, snapstore.ID.Compare)
	return slices.DeleteFunc(slices.Compact(ids), func(id snapstore.ID) bool {
		return !slices.ContainsFunc(kw.others, func(m *snapstore.KeysManifest) bool { return m.Era() == id.Era && kw.isLost(m, id.Size) })
	}), nil
}

// isLost reports whether this ledger lacks some of the first size entries of another era.
func (kw *keysWriter) isLost(m *snapstore.KeysManifest, size chain.Seq) bool {
	return kw.state.Lineage().Common(m.Lineage, size) < size
}

// snapshots lists every data half that has gone with this keys half.
func (kw *keysWriter) snapshots(ctx context.Context) (all []snapstore.ID, _ error) {
	var data bucket.Bucket
	var latest snapstore.Store
	for _, s := range kw.InForce() {
		if s.Keys != kw.store.Keys {
			continue
		}
		var err error
		data, err = snapstore.OpenHalf(kw.options.Access, s.Data, snapstore.DataHalf)
		if err != nil {
			return nil, err
		}
		ids, err := snapstore.ListSnapshots(ctx, data)
		if err != nil {
			return nil, err
		}
		unfinished, err := kw.unfinishedSnapshots(ctx, data, ids)
		if err != nil {
			return nil, err
		}
		all = slices.Concat(all, ids, unfinished)
		latest = s
	}
	hadLater := slices.ContainsFunc(kw.others, func(m *snapstore.KeysManifest) bool { return kw.isLost(m, m.Covered) })
	if len(all) == 0 && hadLater && kw.isInherited(latest) {
		return nil, kw.checkEmptied(ctx, data, latest.Data)
	}
	return all, nil
}

// unfinishedSnapshots returns an id for each other era whose segments go beyond
// its listed snapshots, as when a machine is lost while it takes one. No restore
// reads those segments, but the store has their content and its secrets.
func (kw *keysWriter) unfinishedSnapshots(ctx context.Context, data bucket.Bucket, listed []snapstore.ID) (unfinished []snapstore.ID, _ error) {
	forgotten, err := kw.forgotten(ctx, 0)
	if err != nil {
		return nil, err
	}
	known := slices.Concat(listed, forgotten)
	for _, m := range kw.others {
		segments, err := snapstore.ListSegments(ctx, data, m.Era())
		if err != nil {
			return nil, err
		}
		end := snapstore.ID{Era: m.Era()}
		for _, s := range segments {
			end.Size = max(end.Size, s.To)
		}
		if end.Size > 0 && !slices.ContainsFunc(known, func(id snapstore.ID) bool { return id.Era == end.Era && id.Size >= end.Size }) {
			unfinished = append(unfinished, end)
		}
	}
	return unfinished, nil
}

// isInherited reports whether a store was recorded before the last restore.
func (k *Keeper) isInherited(s snapstore.Store) bool {
	return s.Seq != 0 && s.Seq < k.state.Lineage().Current().First
}

// dropLost destroys the secrets of other eras that this ledger does not have.
func (kw *keysWriter) dropLost(ctx context.Context) error {
	names, err := kw.keys.List(ctx, snapstore.SecretsFolder)
	if err != nil {
		return err
	}
	var shards []snapstore.Shard
	first := kw.state.Lineage().Current().FirstBlob
	for _, name := range names {
		var s snapstore.Shard
		if _, err := fmt.Sscanf(name, "%d", &s); err == nil && s.First()/snapstore.EraBlobs != first/snapstore.EraBlobs {
			shards = append(shards, s)
		}
	}
	shards = distinct(shards) // an interrupted write leaves a shard with several files
	folder, ok := kw.plainFolder()
	if !ok {
		return kw.rewrite(ctx, shards)
	}
	for _, s := range shards {
		secrets, err := kw.export(ctx, s)
		if err != nil {
			return err
		}
		var lost []chain.BlobNumber
		for i := range chain.BlobNumber(snapstore.ShardSlots) {
			if snapstore.IsZero(secrets, i) {
				lost = append(lost, s.First()+i)
			}
		}
		clear(secrets)
		if err := kw.writeList(ctx); err != nil {
			return err
		}
		if err := kw.overwrite(folder, lost, true); err != nil {
			return err
		}
	}
	return nil
}
