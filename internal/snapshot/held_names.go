package snapshot

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// copyHeldNames comes before the records up to size are listed. A restore can
// repeat a hold on a subject only with the secret of its name, so that goes first.
func (v *visit) copyHeldNames(ctx context.Context, size chain.Seq) error {
	var names change
	for e, err := range v.l.RecordsOf(ctx, []chain.Kind{chain.KindHold}, v.own.Listed, size) {
		if err != nil {
			return err
		}
		if e.Record.GetHold().GetSubject() != nil && !v.settledElsewhere(e) {
			v.bringAll(&names, e)
		}
	}
	numbers := v.uncopied(names.copy)
	if len(numbers) == 0 {
		return nil
	}
	if err := v.checkWritable(); err != nil {
		return err
	}
	if folder, ok := v.keys.(bucket.Folder); ok {
		return v.overwrite(folder, numbers, false)
	}
	shards, err := v.shards(ctx, numbers, nil)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(shards, shardsAtOnce) {
		sealed, err := v.encryptAll(ctx, some)
		if err != nil {
			continue // damage in the keyring must not keep erasures off the list; the scrub meets it too, and fails
		}
		// A shard that has lost a secret must wait for the list. Its names follow with the scrub.
		shredded, err := v.unlistedShredding(ctx)
		if err != nil {
			return err
		}
		sealed = slices.DeleteFunc(sealed, func(s sealedShard) bool { return shredded[s.shard] })
		if err := v.put(ctx, sealed); err != nil {
			return err
		}
	}
	return nil
}

// unlistedShredding returns the shards that lose secrets by records which no manifest lists yet.
func (v *visit) unlistedShredding(ctx context.Context) (map[shard]bool, error) {
	shards := map[shard]bool{}
	for e, err := range v.l.RecordsOf(ctx, []chain.Kind{chain.KindErasure, chain.KindExpiry}, v.own.Listed, v.l.Size()) {
		if err != nil {
			return nil, err
		}
		for id := range e.Shreds() {
			shards[shardOf(id.Number)] = true
		}
	}
	return shards, nil
}
