package restore

import (
	"context"
	"fmt"
	"strconv"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// A presenceCheck checks, with no identity and without opening a blob, that a restore would find what it needs.
type presenceCheck struct {
	*reading
	large []bucket.Object
	// keysAt has the location of each keys half that the chain records. It is kept only if there is none to read.
	keysAt []string
}

// checkPresence has a reading check that its blobs are there.
func (r *reading) checkPresence(ctx context.Context) error {
	large, err := r.data.Objects(ctx, snapstore.LargeFolder(r.Era()))
	if err != nil {
		return err
	}
	r.blobs = newBlobCheck(r)
	r.blobs.presence = &presenceCheck{reading: r, large: large}
	if r.keys != nil {
		r.keys.Blind = true
	}
	return nil
}

// check returns what is plainly missing of a copy, as a [blobstore.Checker] would.
func (p *presenceCheck) check(b *blobstore.Copy) error {
	switch {
	case b.Secret == [snapstore.SecretSize]byte{}:
		return blobstore.ErrNoSecret
	case !p.keys.Encrypted && blobstore.KeyCheck(b.Secret) != b.Ref.KeyCheck:
		return blobstore.ErrDamaged
	case b.Envelope == nil || p.lacksFile(b.Ref.Number, b.Envelope):
		return blobstore.ErrMissing
	}
	return nil
}

func (p *presenceCheck) lacksFile(number chain.BlobNumber, envelope []byte) bool {
	if !blobstore.IsLarge(envelope) {
		return false
	}
	_, found := snapstore.FindObject(p.large, strconv.FormatUint(uint64(number), 10))
	return !found
}

// withoutKeys is the check of a data half alone, where nothing says which blobs
// were erased while the snapshot was taken. The inventory stands in, if there is one.
func (p *presenceCheck) withoutKeys(stored []snapstore.Item) {
	var e chain.Entry
	for _, it := range stored {
		if e.DecodeAliased(it.Entry) != nil {
			continue // the verifier names it
		}
		if store := e.Record.GetStore(); store != nil && !snapstore.IsMember(store.GetKeys()) {
			p.keysAt = append(p.keysAt, store.GetKeys())
		}
		for number, envelope := range blobstore.AliasedEnvelopes(it.Envelopes) {
			if p.Inventory == nil && p.lacksFile(number, envelope) {
				p.find(chain.Finding{Seq: e.Seq, Damage: chain.DamageMissingBlob, Detail: fmt.Sprintf("the file of blob %d is missing", number)})
			}
		}
	}
}

// conclude reports what only the whole store shows.
func (p *presenceCheck) conclude(ctx context.Context, s Source) error {
	if taken := p.Inventory; taken != nil {
		now := snapstore.Listing{Large: p.large}.TakeInventory(0, taken.LargeEnd)
		if now.LargeBytes < taken.LargeBytes {
			p.damaged(0, fmt.Sprintf("its large blobs are %d bytes short; --deep names them", taken.LargeBytes-now.LargeBytes))
		}
		if p.keys == nil && taken.Damaged > 0 {
			p.damaged(0, fmt.Sprintf("it was taken without %d blobs that were damaged in the ledger", taken.Damaged))
		}
	}
	if p.keys != nil {
		return nil
	}
	// A copy of the data half has no keys half. The store itself must.
	location, err := s.Access.Resolve(s.Store)
	if err != nil {
		return err
	}
	keys, err := snapstore.OpenHalf(s.Access, location, snapstore.KeysHalf)
	if err != nil {
		return err
	}
	shards, err := keys.List(ctx, snapstore.SecretsFolder)
	if err != nil {
		return err
	}
	if len(shards) > 0 || len(p.keysAt) > 0 && p.keysAt[len(p.keysAt)-1] == location {
		p.damaged(0, "the keys half that belongs here has no manifest, and nothing restores without it; if it has moved, name it with --keys")
	}
	return nil
}
