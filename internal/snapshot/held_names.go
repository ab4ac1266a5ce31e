package snapshot

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// copyHeldNames comes before the records up to size are listed. A restore can
// repeat a hold or a consumer on subjects or streams only with the secrets of their names, so those go first.
func (kw *keysWriter) copyHeldNames(ctx context.Context, size chain.Seq) error {
	var names change
	for e, err := range kw.state.RecordsOf(ctx, []chain.Kind{chain.KindHold, chain.KindExtension, chain.KindConsumer}, kw.own.Listed, size) {
		if err != nil {
			return err
		}
		if len(chain.CitedNames(e.Record)) > 0 && !kw.scrubbedElsewhere(e) {
			kw.addCopies(&names, e)
		}
	}
	numbers := kw.uncopied(names.copy)
	if len(numbers) == 0 {
		return nil
	}
	if err := kw.checkWritable(); err != nil {
		return err
	}
	if folder, ok := kw.plainFolder(); ok {
		return kw.overwrite(folder, numbers, false)
	}
	shards, err := kw.shards(ctx, numbers, nil)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(shards, shardsAtOnce) {
		sealed, err := kw.encryptAll(ctx, some)
		if err != nil {
			continue // damage in the keyring must not keep erasures off the list; the scrub meets it too, and fails
		}
		// A shard that has lost a secret must wait for the list. Its names follow with the scrub.
		shredded, err := kw.unlistedShredding(ctx)
		if err != nil {
			return err
		}
		sealed = slices.DeleteFunc(sealed, func(s sealedShard) bool { return shredded[s.Shard] })
		if err := kw.put(ctx, sealed); err != nil {
			return err
		}
	}
	return nil
}

// unlistedShredding returns the shards that lose secrets by records which no manifest lists yet.
func (kw *keysWriter) unlistedShredding(ctx context.Context) (map[snapstore.Shard]bool, error) {
	shards := map[snapstore.Shard]bool{}
	for e, err := range kw.state.RecordsOf(ctx, []chain.Kind{chain.KindErasure, chain.KindExpiry}, kw.own.Listed, kw.state.Size()) {
		if err != nil {
			return nil, err
		}
		for id := range e.Shreds() {
			shards[snapstore.ShardOf(id.Number)] = true
		}
	}
	return shards, nil
}
