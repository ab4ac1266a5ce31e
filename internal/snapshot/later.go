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

// later returns the store's snapshots that go beyond what they share with this ledger.
func (v *visit) later(ctx context.Context) ([]snapshotID, error) {
	if len(v.others) == 0 {
		return nil, nil
	}
	data, err := openHalf(v.options.Access, v.place.Data, dataHalf)
	if err != nil {
		return nil, err
	}
	ids, err := listSnapshots(ctx, data)
	return slices.DeleteFunc(ids, func(id snapshotID) bool {
		return !slices.ContainsFunc(v.others, func(m *keysManifest) bool {
			return m.era() == id.era && v.l.Lineage().Common(m.Lineage, id.size) < id.size
		})
	}), err
}

// dropLost destroys the secrets of other eras that this ledger does not have, if
// the snapshot that is about to be forgotten is the last one to need them.
func (v *visit) dropLost(ctx context.Context, forgotten snapshotID) error {
	if later, err := v.later(ctx); err != nil || !slices.Equal(later, []snapshotID{forgotten}) {
		return err
	}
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
