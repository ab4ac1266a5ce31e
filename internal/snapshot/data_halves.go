package snapshot

import (
	"context"
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// ChangeDataHalves calls change for the data half of each store in force, while no snapshot is being taken.
func (k *Keeper) ChangeDataHalves(ctx context.Context, change func(bucket.Bucket) error) error {
	stores := k.InForce()
	if len(stores) == 0 {
		return nil
	}
	unlock, err := k.lock(ctx, dataLock)
	if err != nil {
		return err
	}
	defer unlock()
	var errs []error
	for _, store := range stores {
		if err := k.changeDataHalf(store, change); err != nil {
			errs = append(errs, fmt.Errorf("snapshot store %s: %w", store.Data, err))
		}
	}
	return errors.Join(errs...)
}

func (k *Keeper) changeDataHalf(store snapstore.Store, change func(bucket.Bucket) error) error {
	data, err := snapstore.OpenHalf(k.options.Access, store.Data, snapstore.DataHalf)
	if err != nil {
		return err
	}
	// A disk that is not mounted looks like one that has nothing to change.
	if folder, ok := data.(bucket.Folder); ok {
		if err := folder.CheckMounted(); err != nil {
			return err
		}
	}
	return change(data)
}
