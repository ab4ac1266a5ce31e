package snapshot

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// Later returns the snapshots, in the stores in force, that hold entries which a
// restore lost. No erasure can list the facts among those, so none removes them.
func (k *Keeper) Later(ctx context.Context) (names []string, _ error) {
	if len(k.l.Lineage()) == 1 {
		return nil, nil
	}
	for _, s := range k.InForce() {
		err := k.visit(ctx, s, func(v *visit) error {
			ids, err := v.later(ctx)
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
func (v *visit) later(ctx context.Context) ([]snapshotID, error) {
	if len(v.others) == 0 {
		return nil, nil
	}
	ids, err := v.snapshots(ctx)
	if err != nil {
		return nil, err
	}
	if f := v.own.Forgetting; f != nil {
		if id, ok := parseID(f.ID); ok {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, snapshotID.compare)
	return slices.DeleteFunc(slices.Compact(ids), func(id snapshotID) bool {
		return !slices.ContainsFunc(v.others, func(m *keysManifest) bool { return m.era() == id.era && v.isLost(m, id.size) })
	}), nil
}

// isLost reports whether this ledger lacks some of the first size entries of another era.
func (v *visit) isLost(m *keysManifest, size chain.Seq) bool {
	return v.l.Lineage().Common(m.Lineage, size) < size
}

// snapshots lists every data half that has gone with this keys half.
func (v *visit) snapshots(ctx context.Context) (all []snapshotID, _ error) {
	var data bucket.Bucket
	var latest Store
	for _, s := range v.InForce() {
		if s.Keys != v.place.Keys {
			continue
		}
		var err error
		data, err = openHalf(v.options.Access, s.Data, dataHalf)
		if err != nil {
			return nil, err
		}
		ids, err := listSnapshots(ctx, data)
		if err != nil {
			return nil, err
		}
		unfinished, err := v.unfinishedSnapshots(ctx, data, ids)
		if err != nil {
			return nil, err
		}
		all, latest = slices.Concat(all, ids, unfinished), s
	}
	hadLater := slices.ContainsFunc(v.others, func(m *keysManifest) bool { return v.isLost(m, m.Covered) })
	if len(all) == 0 && hadLater && v.isInherited(latest) {
		return nil, v.checkEmptied(ctx, data, latest.Data)
	}
	return all, nil
}

// unfinishedSnapshots returns an id for each other era whose segments go beyond
// its listed snapshots, as when a machine is lost while it takes one. No restore
// reads those segments, but the store has their content and its secrets.
func (v *visit) unfinishedSnapshots(ctx context.Context, data bucket.Bucket, listed []snapshotID) (unfinished []snapshotID, _ error) {
	forgotten, err := v.forgotten(ctx, 0)
	if err != nil {
		return nil, err
	}
	known := slices.Concat(listed, forgotten)
	for _, m := range v.others {
		segments, err := listSegments(ctx, data, m.era())
		if err != nil {
			return nil, err
		}
		end := snapshotID{era: m.era()}
		for _, s := range segments {
			end.size = max(end.size, s.to)
		}
		if end.size > 0 && !slices.ContainsFunc(known, func(id snapshotID) bool { return id.era == end.era && id.size >= end.size }) {
			unfinished = append(unfinished, end)
		}
	}
	return unfinished, nil
}

// isInherited reports whether a store was recorded before the last restore.
func (k *Keeper) isInherited(s Store) bool {
	return s.Seq != 0 && s.Seq < k.l.Lineage().Current().First
}

// dropLost destroys the secrets of other eras that this ledger does not have.
func (v *visit) dropLost(ctx context.Context) error {
	names, err := v.keys.List(ctx, secretsFolder)
	if err != nil {
		return err
	}
	var shards []shard
	first := v.l.Lineage().Current().FirstBlob
	for _, name := range names {
		var s shard
		if _, err := fmt.Sscanf(name, "%d", &s); err == nil && s.first()/eraBlobs != first/eraBlobs {
			shards = append(shards, s)
		}
	}
	folder, ok := v.keys.(bucket.Folder)
	if !ok {
		return v.rewrite(ctx, shards)
	}
	for _, s := range shards {
		secrets, err := v.export(ctx, s)
		if err != nil {
			return err
		}
		var lost []chain.BlobNumber
		for i := range chain.BlobNumber(shardSlots) {
			if isZero(secrets, i) {
				lost = append(lost, s.first()+i)
			}
		}
		clear(secrets)
		if err := v.announce(ctx); err != nil {
			return err
		}
		if err := v.overwrite(folder, lost, true); err != nil {
			return err
		}
	}
	return nil
}
