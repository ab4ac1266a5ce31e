package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

const (
	// pageSize is how much of the list the manifest carries before it becomes a page.
	pageSize = 16 << 10
	// secretsBatch is how many secrets share a hold on the store's lock, and its syncs.
	secretsBatch = 1 << 17

	// startAnew is the way out for a keys half that cannot be mended.
	startAnew = "run `lacuna snapshot retire`, destroy its keys folder, and take a snapshot"
)

// A keysWriter changes a keys half, for one hold of its lock. It starts from what the
// store says, and not from memory: the store may have been swapped or put back.
type keysWriter struct {
	*Keeper
	store  snapstore.Store
	keys   bucket.Bucket
	own    *snapstore.KeysManifest
	others []*snapstore.KeysManifest
	signed bool // this writer has written own as it is
	// newRecipients says that no manifest names the recipients yet.
	newRecipients bool
	written       int64
	copied        []chain.BlobNumber // the secrets that this writer copied last, in order
}

// withKeys runs do at a store. Only a store that the chain does not record yet may be empty.
func (k *Keeper) withKeys(ctx context.Context, s snapstore.Store, do func(*keysWriter) error) error {
	unlock, err := k.lock(ctx, s.Keys)
	if err != nil {
		return err
	}
	defer unlock()
	kw := &keysWriter{Keeper: k, store: s}
	err = kw.readManifests(ctx)
	if err == nil {
		err = do(kw)
	}
	if err != nil {
		return fmt.Errorf("snapshot store %s: %w", s.Keys, err)
	}
	return nil
}

func (kw *keysWriter) readManifests(ctx context.Context) (err error) {
	kw.keys, err = snapstore.OpenHalf(kw.options.Access, kw.store.Keys, snapstore.KeysHalf)
	if err != nil {
		return err
	}
	if s3, ok := kw.keys.(*bucket.S3); ok {
		if err := s3.CheckForgets(ctx); err != nil {
			return err
		}
	}
	kw.others, err = snapstore.ReadKeysManifests(ctx, kw.keys, kw.state.ID().String())
	if err != nil {
		return err
	}
	if len(kw.others) == 0 && kw.store.Seq != 0 {
		return errors.New("its keys half is not there; mount it, or if it is lost for good run `lacuna snapshot retire`")
	}
	if i := slices.IndexFunc(kw.others, func(m *snapstore.KeysManifest) bool { return m.Key() == kw.state.Key() }); i >= 0 {
		kw.own = kw.others[i]
		kw.others = slices.Delete(kw.others, i, i+1)
		if err := kw.state.CheckOwnCheckpoint(kw.own.Head); errors.Is(err, committed.ErrOtherHistory) {
			return fmt.Errorf("%w; if this folder is the right one, %s", err, startAnew)
		} else if err != nil {
			return err
		}
	} else {
		kw.inherit()
	}
	if kw.own.Forgetting != nil {
		kw.unfinished.Store(&kw.store)
	}
	if kw.isConfigured(kw.store) && kw.takesRecipients() && !slices.Equal(kw.own.Recipients, kw.options.Recipients) {
		kw.own.Recipients = kw.options.Recipients
		kw.own.Fresh = 0 // the next snapshot encrypts every shard anew
		kw.newRecipients = true
	}
	return nil
}

// inherit starts a manifest from where the eras before this one left the store.
func (kw *keysWriter) inherit() {
	kw.own = new(snapstore.KeysManifest)
	for _, era := range kw.state.Lineage() {
		for _, m := range kw.others {
			if m.Key() == era.Key {
				kw.own.Covered = kw.state.Lineage().Common(m.Lineage, m.Covered)
				kw.own.Recipients = m.Recipients
				kw.own.Fresh = kw.state.Lineage().Common(m.Lineage, m.Fresh)
				kw.own.Scrubbed = kw.state.Lineage().Common(m.Lineage, m.Scrubbed)
			}
		}
	}
}

// sign writes the manifest.
func (kw *keysWriter) sign(ctx context.Context) (err error) {
	kw.own.Heading, err = snapstore.NewHeading(kw.state, kw.signer, kw.options.Tenant)
	if err != nil {
		return err
	}
	if err := snapstore.WriteKeysManifest(ctx, kw.signer, kw.keys, kw.own); err != nil {
		return err
	}
	kw.signed = true
	kw.newRecipients = false
	return nil
}

// writeList lists every record so far, durably.
func (kw *keysWriter) writeList(ctx context.Context) error {
	if err := kw.extendList(ctx); err != nil || kw.signed {
		return err
	}
	return kw.sign(ctx)
}

// extendList adds the newer records to the manifest in memory, each with its sealed
// reason and name. A page that no manifest counts yet is simply written again.
func (kw *keysWriter) extendList(ctx context.Context) error {
	m := kw.own
	size := kw.state.Size()
	if err := kw.copyHeldNames(ctx, size); err != nil {
		return err
	}
	for e, err := range kw.state.RecordsOf(ctx, snapstore.ListedKinds, m.Listed, size) {
		if err != nil {
			return err
		}
		m.Tail, err = kw.appendRecord(m.Tail, e)
		if err != nil {
			return err
		}
		kw.signed = false
		if len(m.Tail) >= pageSize {
			if err := bucket.Write(ctx, kw.keys, snapstore.PageName(snapstore.EraOf(kw.state.Key()), m.Pages), m.Tail); err != nil {
				return err
			}
			m.Pages++
			m.PagesHash = snapstore.ChainPage(m.PagesHash, m.Tail)
			m.Tail = nil
		}
	}
	m.Listed = size
	return nil
}

func (kw *keysWriter) appendRecord(b []byte, e *chain.Entry) ([]byte, error) {
	encoded, err := e.Append(nil) // the encoding is canonical
	if err != nil {
		return nil, err
	}
	return snapstore.AppendItem(b, encoded, func(b []byte) ([]byte, error) {
		for ref := range e.Blobs() {
			// A reason that is gone or out of reach must not hold up a scrub. A restore says what it lacks.
			b, _, _ = kw.blobs.NewExporter().Append(b, ref.Number)
		}
		return b, nil
	})
}

// A change is secrets on their way into a store and out of it.
type change struct {
	copy, destroy []chain.BlobNumber
}

// addCopy adds a blob's secret to a change, unless it is damaged: the store may have the good one.
func (kw *keysWriter) addCopy(c *change, ref chain.BlobRef) {
	if !kw.blobs.SecretIsDamaged(ref.BlobID) {
		c.copy = append(c.copy, ref.Number)
	}
}

// addCopies adds the secrets of a record's reason and name, unless a snapshot has copied them.
func (kw *keysWriter) addCopies(c *change, e *chain.Entry) {
	for ref := range e.Blobs() {
		if ref.Sharing == chain.Own || !kw.state.PastAt(kw.own.Covered).IsCited(ref) {
			kw.addCopy(c, ref)
		}
	}
}

// writeSecrets makes a change, and empties it.
func (kw *keysWriter) writeSecrets(ctx context.Context, c *change) error {
	copied := kw.uncopied(c.copy)
	destroyed := distinct(c.destroy)
	*c = change{}
	if len(copied)+len(destroyed) == 0 {
		return nil
	}
	if err := kw.checkWritable(); err != nil {
		return err
	}
	folder, ok := kw.plainFolder()
	if !ok {
		shards, err := kw.shards(ctx, copied, destroyed)
		if err != nil {
			return err
		}
		if err := kw.rewrite(ctx, shards); err != nil {
			return err
		}
		kw.copied = copied
		return nil
	}
	// Destroying comes first, since it needs no room.
	if len(destroyed) > 0 {
		if err := kw.writeList(ctx); err != nil {
			return err
		}
		if err := kw.overwrite(folder, destroyed, true); err != nil {
			return err
		}
	}
	if err := kw.overwrite(folder, copied, false); err != nil {
		return err
	}
	kw.copied = copied
	return nil
}

// uncopied sorts numbers, and drops those whose secrets this writer has just copied.
func (kw *keysWriter) uncopied(numbers []chain.BlobNumber) []chain.BlobNumber {
	return slices.DeleteFunc(distinct(numbers), func(number chain.BlobNumber) bool {
		_, copied := slices.BinarySearch(kw.copied, number)
		return copied
	})
}

func (kw *keysWriter) checkWritable() error {
	if !kw.isInForce(kw.store) {
		return errors.New("it has been retired")
	}
	return nil
}

// shards returns what to rewrite in an encrypted half. A shard from before a restore may hold
// secrets of later snapshots, which this keyring lacks and a rewrite would drop.
func (kw *keysWriter) shards(ctx context.Context, copied, destroyed []chain.BlobNumber) (shards []snapstore.Shard, _ error) {
	numbers := distinct(slices.Concat(copied, destroyed))
	first := kw.state.Lineage().Current().FirstBlob
	if numbers[0] < first {
		later, err := kw.later(ctx)
		switch {
		case err != nil:
			return nil, err
		case len(later) > 0 && len(destroyed) > 0 && destroyed[0] < first:
			return nil, fmt.Errorf("it holds snapshot %s, which is later than the one this ledger was restored from "+
				"and would lose secrets in a scrub; give it up with `lacuna snapshot forget`", later[len(later)-1])
		case len(later) > 0:
			numbers = slices.DeleteFunc(numbers, func(n chain.BlobNumber) bool { return n < first })
		}
	}
	for some := range split(numbers, sameShard) {
		shards = append(shards, snapstore.ShardOf(some[0]))
	}
	return shards, nil
}
