package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Ledgers returns the ids of the ledgers that have written to either half of the store.
func (o Options) Ledgers(ctx context.Context) ([]string, error) {
	store, err := o.Resolve()
	if err != nil {
		return nil, err
	}
	keys, err := snapstore.OpenHalf(o.Access, store.Keys, snapstore.KeysHalf)
	if err != nil {
		return nil, err
	}
	manifests, err := snapstore.ReadAnyKeysManifests(ctx, keys)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, m := range manifests {
		ids = append(ids, m.Ledger)
	}
	data, err := snapstore.OpenHalf(o.Access, store.Data, snapstore.DataHalf)
	if err != nil {
		return nil, err
	}
	newest, err := snapstore.NewestSnapshots(ctx, data)
	for _, h := range newest {
		ids = append(ids, h.Ledger)
	}
	return distinct(ids), err
}

// CheckConfigured fails if the configured store holds backups that this ledger's erasures do not reach, or may.
func (k *Keeper) CheckConfigured(ctx context.Context) error {
	if k.configured.Keys == "" || slices.ContainsFunc(k.InForce(), k.isConfigured) {
		return nil
	}
	ids, err := k.options.Ledgers(ctx)
	for _, id := range ids {
		if id != k.state.ID().String() {
			return fmt.Errorf("the snapshot store %s holds the backups of another ledger, %q, and no erasure here reaches those; "+
				"restore that ledger to erase in it, or destroy them, and give this ledger a store of its own", k.configured.Keys, id)
		}
	}
	switch {
	case slices.ContainsFunc(k.Stores(), k.isConfigured):
		return nil // it was retired, which each erasure says, or has just been recorded
	case err != nil:
		return fmt.Errorf("it is not known what the snapshot store %s holds: %w", k.configured.Keys, err)
	case len(ids) > 0:
		return fmt.Errorf("the snapshot store %s holds backups of this ledger, but the chain does not record it, so no erasure reaches them; "+
			"`lacuna snapshot create` records it, or says why it cannot", k.configured.Keys)
	}
	return nil
}

func (k *Keeper) isConfigured(s snapstore.Store) bool { return s.Keys == k.configured.Keys }

// CheckSeparate fails unless the configured store is in force, or else empty and
// apart from every retired one. Only such a store may be written by a copy of a ledger.
func (k *Keeper) CheckSeparate(ctx context.Context) error {
	if k.configured.Keys == "" || k.recorded().Seq != 0 {
		return nil
	}
	for _, s := range k.Stores() {
		for _, half := range []string{k.configured.Keys, k.configured.Data} {
			if s.Retired != 0 && (half == s.Keys || half == s.Data) {
				return fmt.Errorf("%s was retired by entry %d", half, s.Retired)
			}
		}
	}
	ids, err := k.options.Ledgers(ctx)
	if err == nil && len(ids) > 0 {
		return errors.New("the configured store is not empty")
	}
	return err
}

// RetireAll gives up every store in force and the configured one, without
// touching any. Each later completion names them as out of its reach.
func (k *Keeper) RetireAll(ctx context.Context, who chain.Principal, reason string) error {
	if k.configured.Keys != "" && !slices.ContainsFunc(k.Stores(), k.isConfigured) {
		store := &entryv1.Store{Keys: k.configured.Keys, Data: k.configured.Data}
		if _, err := k.record(ctx, who, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Store{Store: store}}}); err != nil {
			return err
		}
	}
	for _, s := range k.InForce() {
		if _, err := k.record(ctx, who, records.Draft{Record: snapstore.Retirement(s.Seq), Reason: reason}); err != nil {
			return err
		}
	}
	return nil
}
