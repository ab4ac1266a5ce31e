package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/committed"
)

// listedKinds are the records that a keys half lists: what a restore must not lose.
var listedKinds = []chain.Kind{
	chain.KindErasure, chain.KindCompletion, chain.KindExpiry, chain.KindHold, chain.KindRelease,
	chain.KindRetention, chain.KindRevocation, chain.KindStore, chain.KindRetirement,
}

const (
	// pageSize is how much of the list the manifest carries before it becomes a page.
	pageSize = 16 << 10
	// secretsBatch is how many secrets share a hold on the store's lock, and its syncs.
	secretsBatch = 1 << 17

	// startAnew is the way out for a keys half that cannot be mended.
	startAnew = "run `lacuna snapshot retire`, destroy its keys folder, and take a snapshot"
)

// A visit is one turn at a keys half, under its lock. It starts from what the
// store says, and not from memory: the store may have been swapped or put back.
type visit struct {
	*Keeper
	place  Store
	keys   bucket.Bucket
	own    *keysManifest
	others []*keysManifest
	signed bool // this visit has written own as it is
	// newRecipients says that no manifest names the recipients yet.
	newRecipients bool
	written       int64
	copied        []chain.BlobNumber // the secrets that this visit copied last, in order
}

// visit runs do at a store. Only a store that the chain does not record yet may be empty.
func (k *Keeper) visit(ctx context.Context, s Store, do func(*visit) error) error {
	unlock, err := k.lock(ctx, s.Keys)
	if err != nil {
		return err
	}
	defer unlock()
	v := &visit{Keeper: k, place: s}
	if err = v.arrive(ctx); err == nil {
		err = do(v)
	}
	if err != nil {
		return fmt.Errorf("snapshot store %s: %w", s.Keys, err)
	}
	return nil
}

func (v *visit) arrive(ctx context.Context) (err error) {
	if v.keys, err = openHalf(v.options.Access, v.place.Keys, keysHalf); err != nil {
		return err
	}
	if s3, ok := v.keys.(*bucket.S3); ok {
		if err := s3.CheckForgets(ctx); err != nil {
			return err
		}
	}
	if v.others, err = readKeysManifests(ctx, v.keys, v.l.ID().String()); err != nil {
		return err
	}
	if len(v.others) == 0 && v.place.Seq != 0 {
		return errors.New("its keys half is not there; mount it, or if it is lost for good run `lacuna snapshot retire`")
	}
	if i := slices.IndexFunc(v.others, func(m *keysManifest) bool { return m.key() == v.l.Key() }); i >= 0 {
		v.own = v.others[i]
		v.others = slices.Delete(v.others, i, i+1)
		if err := v.l.CheckOwnCheckpoint(v.own.checkpoint); errors.Is(err, committed.ErrOtherHistory) {
			return fmt.Errorf("%w; if this folder is the right one, %s", err, startAnew)
		} else if err != nil {
			return err
		}
	} else {
		v.inherit()
	}
	if v.own.Forgetting != nil {
		v.unfinished.Store(&v.place)
	}
	if configured := v.options.Recipients; v.place.Keys == v.configured.Keys && !slices.Equal(v.own.Recipients, configured) {
		v.own.Recipients, v.own.Fresh = configured, 0 // the next snapshot encrypts every shard anew
		v.newRecipients = true
	}
	return nil
}

// inherit starts a manifest from where the eras before this one left the store.
func (v *visit) inherit() {
	v.own = new(keysManifest)
	for _, era := range v.l.Lineage() {
		for _, m := range v.others {
			if m.key() == era.Key {
				v.own.Covered, v.own.Recipients = v.l.Lineage().Common(m.Lineage, m.Covered), m.Recipients
				v.own.Fresh, v.own.Settled = v.l.Lineage().Common(m.Lineage, m.Fresh), v.l.Lineage().Common(m.Lineage, m.Settled)
			}
		}
	}
}

// sign writes the manifest.
func (v *visit) sign(ctx context.Context) (err error) {
	if v.own.heading, err = newHeading(v.l, v.options.Tenant); err != nil {
		return err
	}
	if err := writeManifest(ctx, v.l, v.keys, manifestsFolder+"/"+v.own.era(), keysTitle, v.own); err != nil {
		return err
	}
	v.signed, v.newRecipients = true, false
	return nil
}

// announce lists every record so far, durably.
func (v *visit) announce(ctx context.Context) error {
	if err := v.list(ctx); err != nil || v.signed {
		return err
	}
	return v.sign(ctx)
}

// list adds the newer records to the manifest in memory, each with its sealed
// reason and name. A page that no manifest counts yet is simply written again.
func (v *visit) list(ctx context.Context) error {
	m, size := v.own, v.l.Size()
	if err := v.copyHeldNames(ctx, size); err != nil {
		return err
	}
	for e, err := range v.l.RecordsOf(ctx, listedKinds, m.Listed, size) {
		if err != nil {
			return err
		}
		if m.Tail, err = v.appendRecord(m.Tail, e); err != nil {
			return err
		}
		if v.signed = false; len(m.Tail) >= pageSize {
			if err := bucket.Write(ctx, v.keys, pageName(eraOf(v.l.Key()), m.Pages), m.Tail); err != nil {
				return err
			}
			m.Pages, m.PagesHash, m.Tail = m.Pages+1, chainPage(m.PagesHash, m.Tail), nil
		}
	}
	m.Listed = size
	return nil
}

func (v *visit) appendRecord(b []byte, e *chain.Entry) ([]byte, error) {
	encoded, err := e.Append(nil) // the encoding is canonical
	if err != nil {
		return nil, err
	}
	return appendItem(b, encoded, func(b []byte) ([]byte, error) {
		for ref := range e.Blobs() {
			// A reason that is gone or out of reach must not hold up a scrub. A restore says what it lacks.
			b, _, _ = v.l.Blobs().NewExporter().Append(b, ref.Number)
		}
		return b, nil
	})
}

// settle is the scrub. It brings the store up to the chain: it lists the newer
// records, destroys the secrets that they shred, copies those of their reasons
// and names, and signs. A crash at any point leaves Settled where it was.
func (v *visit) settle(ctx context.Context) error {
	size, due := v.l.Size(), false
	var change change
	for e, err := range v.l.RecordsOf(ctx, listedKinds, v.own.Settled, size) {
		if err != nil {
			return err
		} else if v.settledElsewhere(e) {
			continue
		}
		due = true
		if err := v.gather(ctx, &change, e); err != nil {
			return err
		}
		if len(change.copy)+len(change.destroy) >= secretsBatch {
			if err := v.apply(ctx, &change); err != nil {
				return err
			}
		}
	}
	if !due { // by a manifest that an interrupted visit may not have synced
		return settleNames(v.keys, manifestsFolder)
	}
	if err := v.apply(ctx, &change); err != nil {
		return err
	}
	v.own.Settled, v.signed = size, false
	return v.announce(ctx)
}

// settledElsewhere reports whether e only repeats what its own era has done in
// this store. So a restored ledger leaves the store alone until it has news.
func (v *visit) settledElsewhere(e *chain.Entry) bool {
	first := e.Record.GetRepeats()
	return first != nil && slices.ContainsFunc(v.others, func(m *keysManifest) bool {
		return m.checkpoint.Origin == first.GetOrigin() && chain.Seq(first.GetSeq()) < m.Settled
	})
}

// A change is secrets on their way into a store and out of it.
type change struct {
	copy, destroy []chain.BlobNumber
}

// bring adds a blob's secret to a change, unless it is damaged: the store may have the good one.
func (v *visit) bring(c *change, ref chain.BlobRef) {
	if !v.l.Blobs().SecretIsDamaged(ref.BlobID) {
		c.copy = append(c.copy, ref.Number)
	}
}

// bringAll adds the secrets of a record's reason and name, unless a snapshot has copied them.
func (v *visit) bringAll(c *change, e *chain.Entry) {
	for ref := range e.Blobs() {
		if !v.aFactCites(ref, v.own.Covered) {
			v.bring(c, ref)
		}
	}
}

func (v *visit) gather(ctx context.Context, c *change, e *chain.Entry) error {
	v.bringAll(c, e)
	alive := false
	for id := range e.Shreds() {
		alive = alive || v.l.Blobs().HasSecret(id.Number)
		// In another era's snapshots a fact may have cited the upload in time.
		if e.Kind() != chain.KindExpiry || len(v.others) == 0 || id.Number >= v.l.Lineage().Current().FirstBlob {
			c.destroy = append(c.destroy, id.Number)
		}
	}
	if alive { // or a later copy from the keyring would bring it back
		return v.l.Shred(ctx, e.ErasureSeq())
	}
	return nil
}

// apply makes a change, and empties it.
func (v *visit) apply(ctx context.Context, c *change) error {
	copied, destroyed := v.uncopied(c.copy), sorted(c.destroy)
	*c = change{}
	if len(copied)+len(destroyed) == 0 {
		return nil
	}
	if err := v.checkWritable(); err != nil {
		return err
	}
	folder, ok := v.keys.(bucket.Folder)
	if !ok {
		shards, err := v.shards(ctx, copied, destroyed)
		if err != nil {
			return err
		}
		if err := v.rewrite(ctx, shards); err != nil {
			return err
		}
		v.copied = copied
		return nil
	}
	// Destroying comes first, since it needs no room.
	if len(destroyed) > 0 {
		if err := v.announce(ctx); err != nil {
			return err
		}
		if err := v.overwrite(folder, destroyed, true); err != nil {
			return err
		}
	}
	if err := v.overwrite(folder, copied, false); err != nil {
		return err
	}
	v.copied = copied
	return nil
}

// uncopied sorts numbers, and drops those whose secrets this visit has just copied.
func (v *visit) uncopied(numbers []chain.BlobNumber) []chain.BlobNumber {
	return slices.DeleteFunc(sorted(numbers), func(number chain.BlobNumber) bool {
		_, copied := slices.BinarySearch(v.copied, number)
		return copied
	})
}

func (v *visit) checkWritable() error {
	if !v.isInForce(v.place) {
		return errors.New("it has been retired")
	}
	if _, ok := v.keys.(bucket.Folder); ok && len(v.own.Recipients) > 0 {
		return errors.New("its secrets are encrypted, which only a keys half on S3 can be")
	}
	return nil
}

// shards returns what to rewrite on S3. A shard from before a restore may hold
// secrets of later snapshots, which this keyring lacks and a rewrite would drop.
func (v *visit) shards(ctx context.Context, copied, destroyed []chain.BlobNumber) (shards []shard, _ error) {
	numbers := sorted(slices.Concat(copied, destroyed))
	if first := v.l.Lineage().Current().FirstBlob; numbers[0] < first {
		later, err := v.later(ctx)
		if err != nil {
			return nil, err
		} else if len(later) > 0 && len(destroyed) > 0 && destroyed[0] < first {
			return nil, fmt.Errorf("it holds snapshot %s, which is later than the one this ledger was restored from "+
				"and would lose secrets in a scrub; give it up with `lacuna snapshot forget`", later[len(later)-1])
		} else if len(later) > 0 {
			numbers = slices.DeleteFunc(numbers, func(n chain.BlobNumber) bool { return n < first })
		}
	}
	for some := range split(numbers, sameShard) {
		shards = append(shards, shardOf(some[0]))
	}
	return shards, nil
}

func sorted(numbers []chain.BlobNumber) []chain.BlobNumber {
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func pagesFolder(era string) string { return "records/" + era }

func pageName(era string, page int) string { return fmt.Sprintf("%s/%08d", pagesFolder(era), page) }

func chainPage(previous, page []byte) []byte {
	hash := chain.DigestOf(slices.Concat(previous, page))
	return hash[:]
}

// recordOf returns the sealed record of a blob among an item's, or nil.
func recordOf(records []byte, number chain.BlobNumber) []byte {
	for n, record := range blobstore.Records(records) {
		if n == number {
			return record
		}
	}
	return nil
}
