package snapshot

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

func (k *Keeper) openData() (bucket.Bucket, error) {
	if k.configured.Data == "" {
		return nil, errNoStore
	}
	return snapstore.OpenHalf(k.options.Access, k.configured.Data, snapstore.DataHalf)
}

// List returns up to limit snapshots of the configured store, shortest first,
// from the one after an id on, and whether more follow.
func (k *Keeper) List(ctx context.Context, after string, limit int) (snapshots []snapstore.Snapshot, more bool, _ error) {
	data, err := k.openData()
	if err != nil {
		return nil, false, err
	}
	ids, err := snapstore.ListSnapshots(ctx, data)
	if err != nil {
		return nil, false, err
	}
	last, _ := snapstore.ParseID(after)
	ids = slices.DeleteFunc(ids, func(id snapstore.ID) bool { return id.Compare(last) <= 0 })
	for _, id := range ids[:min(limit, len(ids))] {
		h, err := snapstore.ReadSnapshot(ctx, data, id)
		if err != nil {
			return nil, false, err
		}
		snapshots = append(snapshots, h.Snapshot())
	}
	return snapshots, len(ids) > limit, nil
}
