package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// checked is what this run has found sound in the configured keys half. A file
// is read again only once a listing shows that it has changed.
type checked struct {
	shards map[shard]checkedShard
	pages  map[string]checkedPages // by era
}

// A checkedShard had every secret up to last.
type checkedShard struct {
	bucket.Object
	last chain.BlobNumber
}

// checkedPages are the first pages of a list, and their hash.
type checkedPages struct {
	objects []bucket.Object
	hash    []byte
}

// completeKeys brings the keys half up to the snapshot, and makes up for what it
// has lost. lasts has the last blob of each shard that the snapshot may need.
func (c *creation) completeKeys(ctx context.Context, lasts []chain.BlobNumber) error {
	if c.checked.shards == nil {
		c.checked = checked{map[shard]checkedShard{}, map[string]checkedPages{}}
	}
	if err := c.visit(ctx, c.store, func(v *visit) error { return v.auditLists(ctx) }); err != nil {
		return err
	}
	for copiedAll := false; ; copiedAll = true {
		if err := c.copySecrets(ctx); err != nil {
			return err
		}
		whole, err := c.auditShards(ctx, lasts)
		if err != nil {
			return fmt.Errorf("snapshot store %s: %w", c.store.Keys, err)
		}
		if whole {
			return nil
		}
		if copiedAll {
			return fmt.Errorf("snapshot store %s: it still lacks secrets after all were copied again; "+
				"if it holds snapshots later than the one this ledger was restored from, forget those", c.store.Keys)
		}
		// The manifest takes back its claim first, so an interrupted copy is made again.
		err = c.visit(ctx, c.store, func(v *visit) error {
			v.own.Fresh = 0
			return v.sign(ctx)
		})
		if err != nil {
			return err
		}
	}
}

// auditShards reports whether the keys half has every secret of the snapshot that the keyring could give it.
// It takes no lock: a scrub removes only secrets that the keyring has lost before.
func (c *creation) auditShards(ctx context.Context, lasts []chain.BlobNumber) (whole bool, _ error) {
	keys, err := openHalf(c.options.Access, c.store.Keys, keysHalf)
	if err != nil {
		return false, err
	}
	objects, err := keys.Objects(ctx, secretsFolder)
	if err != nil {
		return false, err
	}
	for _, last := range lasts {
		s := shardOf(last)
		object, listed := findObject(objects, path.Base(s.name(bucket.IsRemote(c.store.Keys))))
		if listed && c.checked.shards[s] == (checkedShard{object, last}) {
			continue
		}
		reader := secretReader{keys: keys, encrypted: bucket.IsRemote(c.store.Keys), blind: true}
		stored, err := reader.read(ctx, s)
		if err != nil {
			return false, err
		}
		state, err := c.compareShard(ctx, stored, reader.encrypted, last)
		clear(stored)
		if err != nil || state == shardLacking {
			return false, err
		}
		if state == shardSound {
			c.checked.shards[s] = checkedShard{object, last}
		}
	}
	return true, nil
}

type shardState int

const (
	shardSound shardState = iota
	// A shardOpen lacks only secrets that are of later entries, or damaged in the keyring.
	shardOpen
	shardLacking
)

// compareShard holds a shard against the keyring. Of an encrypted one, only the length is known.
func (c *creation) compareShard(ctx context.Context, stored []byte, encrypted bool, last chain.BlobNumber) (shardState, error) {
	first := shardOf(last).first()
	secrets := make([]byte, shardSize)
	defer clear(secrets)
	c.l.Blobs().ExportSecrets(secrets, first)
	var differing []chain.BlobNumber
	for number := first; number <= last; number++ {
		there := secretIn(stored, number)
		same := there == secretIn(secrets, number) || encrypted && there != [secretSize]byte{}
		if !same && !isZero(secrets, number) {
			differing = append(differing, number)
		}
	}
	if len(differing) == 0 {
		return shardSound, nil
	}
	cited, err := c.l.FindBlobs(ctx, differing)
	if err != nil {
		return shardLacking, err
	}
	for number, blob := range cited {
		needed := blob.Seq < c.checkpoint.Size || c.aFactCites(blob.BlobRef, c.checkpoint.Size)
		switch {
		case !needed || !c.l.Blobs().HasSecret(number) || blobstore.KeyCheck(secretIn(stored, number)) == blob.KeyCheck:
		case c.l.Blobs().SecretIsDamaged(blob.BlobID):
			c.lacks(number)
		default:
			return shardLacking, nil
		}
	}
	return shardOpen, nil
}

// aFactCites reports whether one of the first size entries is a fact that cites a shared blob.
func (k *Keeper) aFactCites(ref chain.BlobRef, size chain.Seq) bool {
	if ref.Sharing == chain.Own {
		return false
	}
	for range k.l.PastAt(size).Citing(ref) {
		return true
	}
	return false
}

// auditLists writes this era's list anew if it is not what the chain says. A
// restore needs the lists of the other eras too, and nothing can mend those.
func (v *visit) auditLists(ctx context.Context) error {
	for _, m := range v.others {
		sound, err := v.auditList(ctx, m, func([]byte) (bool, error) { return true, nil })
		if err != nil {
			return err
		}
		if !sound {
			return fmt.Errorf("%w: %s does not match its manifest, so no snapshot there restores; %s", ErrDamaged, pagesFolder(m.era()), startAnew)
		}
	}
	sound, err := v.auditList(ctx, v.own, v.isOfThisChain)
	if err != nil || sound {
		return err
	}
	// If another history got into the list, nothing else that the manifest claims holds either.
	v.own = &keysManifest{Covered: v.own.Covered, Recipients: v.own.Recipients, Forgetting: v.own.Forgetting}
	v.signed = false
	return v.announce(ctx)
}

// auditList reports whether a list's pages give its hash, and accept takes them and its tail.
func (v *visit) auditList(ctx context.Context, m *keysManifest, accept func(page []byte) (bool, error)) (sound bool, _ error) {
	if m.Pages == 0 {
		return accept(m.Tail)
	}
	objects, err := v.keys.Objects(ctx, pagesFolder(m.era()))
	if err != nil {
		return false, err
	}
	known := v.checked.pages[m.era()]
	changed := slices.ContainsFunc(known.objects, func(object bucket.Object) bool {
		now, _ := findObject(objects, object.Name)
		return now != object
	})
	if changed || len(known.objects) > m.Pages {
		known = checkedPages{}
	}
	delete(v.checked.pages, m.era())
	for i := len(known.objects); i < m.Pages; i++ {
		name := pageName(m.era(), i)
		page, err := bucket.Read(ctx, v.keys, name, maxManifestSize)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bucket.ErrTooLarge) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if accepted, err := accept(page); err != nil || !accepted {
			return false, err
		}
		object, _ := findObject(objects, path.Base(name))
		object.Name = path.Base(name) // if it was not listed, it counts as changed next time
		known = checkedPages{append(known.objects, object), chainPage(known.hash, page)}
	}
	if !bytes.Equal(known.hash, m.PagesHash) {
		return false, nil
	}
	v.checked.pages[m.era()] = known
	return accept(m.Tail)
}

// isOfThisChain reports whether each record on a page is the ledger's entry at its seq.
func (v *visit) isOfThisChain(page []byte) (bool, error) {
	var e chain.Entry
	for it := range items(page) {
		if e.Decode(it.entry) != nil || e.Seq >= v.l.Size() {
			return false, nil
		}
		own, err := v.l.Stored(e.Seq)
		if err != nil {
			return false, err
		}
		if !bytes.Equal(own.Encoded, it.entry) {
			return false, confirmEntry(v.l, e.Seq, own.Encoded) // the damage may be the ledger's
		}
	}
	return true, nil
}
