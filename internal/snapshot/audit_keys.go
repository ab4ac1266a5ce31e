package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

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
	if err := c.withKeys(ctx, c.store, func(kw *keysWriter) error { return kw.auditLists(ctx) }); err != nil {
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
			return c.countLostSecrets(ctx)
		}
		if copiedAll {
			return fmt.Errorf("snapshot store %s: it still lacks secrets after all were copied again; "+
				"if it holds snapshots later than the one this ledger was restored from, forget those", c.store.Keys)
		}
		// The manifest takes back its claim first, so an interrupted copy is made again.
		err = c.withKeys(ctx, c.store, func(kw *keysWriter) error {
			kw.own.Fresh = 0
			return kw.sign(ctx)
		})
		if err != nil {
			return err
		}
	}
}

// auditShards reports whether the keys half has every secret of the snapshot that the keyring could give it.
// It takes no lock: a scrub removes only secrets that the keyring has lost before.
func (c *creation) auditShards(ctx context.Context, lasts []chain.BlobNumber) (whole bool, _ error) {
	reader := c.readSecrets()
	objects, err := c.keys.Objects(ctx, snapstore.SecretsFolder)
	if err != nil {
		return false, err
	}
	for _, last := range lasts {
		s := snapstore.ShardOf(last)
		object, listed := snapstore.FindObject(objects, path.Base(s.Name(reader.Encrypted)))
		now := checkedShard{object, last}
		if listed && c.checkedShards[s] == now {
			continue
		}
		stored, err := reader.Read(ctx, s)
		if err != nil {
			return false, err
		}
		whole, err := c.compareShard(ctx, stored, reader.Encrypted, now)
		clear(stored)
		if err != nil || !whole {
			return false, err
		}
	}
	return true, nil
}

// readSecrets returns a reader of the store's own secrets. Of encrypted ones it knows only whether they are there.
func (c *creation) readSecrets() *snapstore.SecretReader {
	return &snapstore.SecretReader{Keys: c.keys, Encrypted: len(c.options.Recipients) > 0, Blind: true}
}

// countLostSecrets notes the blobs whose secret is in neither the keyring nor the store.
func (c *creation) countLostSecrets(ctx context.Context) error {
	reader := c.readSecrets()
	for numbers := range split(c.blobs.WithoutSecret(), sameShard) {
		cited, err := c.state.FindBlobs(ctx, numbers)
		if err != nil {
			return err
		}
		for number, blob := range cited {
			secret, err := reader.Secret(ctx, number)
			if err != nil {
				return err
			}
			stored := blobstore.KeyCheck(secret) == blob.KeyCheck || reader.Encrypted && secret != [snapstore.SecretSize]byte{}
			if c.needs(blob) && !stored && !c.isErased(&chain.Entry{Seq: blob.Seq}, blob.BlobRef) {
				c.lacks(number)
			}
		}
	}
	return nil
}

// needs reports whether any entry of the snapshot cites a blob.
func (c *creation) needs(blob state.CitedBlob) bool {
	return blob.Seq < c.Head.Size || blob.Sharing != chain.Own && c.state.PastAt(c.Head.Size).IsCited(blob.BlobRef)
}

// compareShard holds a shard against the keyring. Of an encrypted one, only the length is known. It is whole
// if it lacks only secrets that are of later entries, or damaged in the keyring, and counts as checked if it lacks none.
func (c *creation) compareShard(ctx context.Context, stored []byte, encrypted bool, now checkedShard) (whole bool, _ error) {
	s := snapstore.ShardOf(now.last)
	secrets := make([]byte, snapstore.ShardSize)
	defer clear(secrets)
	c.blobs.ExportSecrets(secrets, s.First())
	var differing []chain.BlobNumber
	for number := s.First(); number <= now.last; number++ {
		there := snapstore.SecretIn(stored, number)
		same := there == snapstore.SecretIn(secrets, number) || encrypted && there != [snapstore.SecretSize]byte{}
		if !same && !snapstore.IsZero(secrets, number) {
			differing = append(differing, number)
		}
	}
	if len(differing) == 0 {
		c.checkedShards[s] = now
		return true, nil
	}
	cited, err := c.state.FindBlobs(ctx, differing)
	if err != nil {
		return false, err
	}
	for number, blob := range cited {
		switch {
		case !c.needs(blob) || !c.blobs.HasSecret(number) || blobstore.KeyCheck(snapstore.SecretIn(stored, number)) == blob.KeyCheck:
		case c.blobs.SecretIsDamaged(blob.BlobID):
			c.lacks(number)
		default:
			return false, nil
		}
	}
	return true, nil
}

// auditLists writes this era's list anew if it is not what the chain says. A
// restore needs the lists of the other eras too, and nothing can mend those.
func (kw *keysWriter) auditLists(ctx context.Context) error {
	for _, m := range kw.others {
		sound, err := kw.auditList(ctx, m, func([]byte) (bool, error) { return true, nil })
		if err != nil {
			return err
		}
		if !sound {
			return fmt.Errorf("%w: %s does not match its manifest, so no snapshot there restores; %s",
				snapstore.ErrDamaged, snapstore.PagesFolder(m.Era()), startAnew)
		}
	}
	sound, err := kw.auditList(ctx, kw.own, kw.isOfThisChain)
	if err != nil || sound {
		return err
	}
	// If another history got into the list, nothing else that the manifest claims holds either.
	kw.own = &snapstore.KeysManifest{Covered: kw.own.Covered, Recipients: kw.own.Recipients, Forgetting: kw.own.Forgetting}
	kw.signed = false
	return kw.writeList(ctx)
}

// auditList reports whether a list's pages give its hash, and accept takes them and its tail.
func (kw *keysWriter) auditList(ctx context.Context, m *snapstore.KeysManifest, accept func(page []byte) (bool, error)) (sound bool, _ error) {
	if m.Pages == 0 {
		return accept(m.Tail)
	}
	objects, err := kw.keys.Objects(ctx, snapstore.PagesFolder(m.Era()))
	if err != nil {
		return false, err
	}
	known := kw.checkedPages[m.Era()]
	changed := slices.ContainsFunc(known.objects, func(object bucket.Object) bool {
		now, _ := snapstore.FindObject(objects, object.Name)
		return now != object
	})
	if changed || len(known.objects) > m.Pages {
		known = checkedPages{}
	}
	delete(kw.checkedPages, m.Era())
	for i := len(known.objects); i < m.Pages; i++ {
		name := snapstore.PageName(m.Era(), i)
		page, err := snapstore.ReadPage(ctx, kw.keys, m.Era(), i)
		if errors.Is(err, snapstore.ErrDamaged) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if accepted, err := accept(page); err != nil || !accepted {
			return false, err
		}
		object, _ := snapstore.FindObject(objects, path.Base(name))
		object.Name = path.Base(name) // if it was not listed, it counts as changed next time
		known = checkedPages{append(known.objects, object), snapstore.ChainPage(known.hash, page)}
	}
	if !bytes.Equal(known.hash, m.PagesHash) {
		return false, nil
	}
	kw.checkedPages[m.Era()] = known
	return accept(m.Tail)
}

// isOfThisChain reports whether each record on a page is the ledger's entry at its seq.
func (kw *keysWriter) isOfThisChain(page []byte) (bool, error) {
	var e chain.Entry
	for it := range snapstore.Items(page) {
		if e.Decode(it.Entry) != nil || e.Seq >= kw.state.Size() {
			return false, nil
		}
		own, err := kw.state.Stored(e.Seq)
		if err != nil {
			return false, err
		}
		if !bytes.Equal(own.Encoded, it.Entry) {
			return false, kw.confirmEntry(e.Seq, own.Encoded) // the damage may be the ledger's
		}
	}
	return true, nil
}
