package snapshot

import (
	"context"
	"fmt"
	"strconv"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// A glance checks, with no identity and without opening a blob, that a restore would find what it needs.
type glance struct {
	*reading
	large []bucket.Object
	// keysAt has the location of each keys half that the chain records. It is kept only if there is none to read.
	keysAt []string
}

// addGlance has a reading glance at its blobs.
func (r *reading) addGlance(ctx context.Context) error {
	large, err := r.data.Objects(ctx, largeFolder(r.era()))
	if err != nil {
		return err
	}
	r.blobs = newBlobCheck(r)
	r.blobs.glance = &glance{reading: r, large: large}
	if r.keys != nil {
		r.keys.blind = true
	}
	return nil
}

// at returns what is plainly missing of a copy, as a [blobstore.Checker] would.
func (g *glance) at(b *blobstore.Copy) error {
	switch {
	case b.Secret == [secretSize]byte{}:
		return blobstore.ErrNoSecret
	case !g.keys.encrypted && blobstore.KeyCheck(b.Secret) != b.Ref.KeyCheck:
		return blobstore.ErrDamaged
	case b.Record == nil || g.lacksFile(b.Ref.Number, b.Record):
		return blobstore.ErrMissing
	}
	return nil
}

func (g *glance) lacksFile(number chain.BlobNumber, record []byte) bool {
	if !blobstore.IsLarge(record) {
		return false
	}
	_, found := findObject(g.large, strconv.FormatUint(uint64(number), 10))
	return !found
}

// withoutKeys is the glance at a data half alone, where nothing says which blobs
// were erased while the snapshot was taken. The inventory stands in, if there is one.
func (g *glance) withoutKeys(stored []item) {
	var e chain.Entry
	for _, it := range stored {
		if e.Decode(it.entry) != nil {
			continue // the verifier names it
		}
		if store := e.Record.GetStore(); store != nil {
			g.keysAt = append(g.keysAt, store.GetKeys())
		}
		for number, record := range blobstore.Records(it.records) {
			if g.Inventory == nil && g.lacksFile(number, record) {
				g.find(chain.Finding{Seq: e.Seq, Damage: chain.DamageMissingBlob, Detail: fmt.Sprintf("the file of blob %d is missing", number)})
			}
		}
	}
}

// conclude reports what only the whole store shows.
func (g *glance) conclude(ctx context.Context, s Source) error {
	if taken := g.Inventory; taken != nil {
		now := listing{large: g.large}.inventory(0, taken.LargeEnd)
		if now.LargeBytes < taken.LargeBytes {
			g.damaged(0, fmt.Sprintf("its large blobs are %d bytes short; --deep names them", taken.LargeBytes-now.LargeBytes))
		}
		if g.keys == nil && taken.Damaged > 0 {
			g.damaged(0, fmt.Sprintf("it was taken without %d blobs that were damaged in the ledger", taken.Damaged))
		}
	}
	if g.keys != nil {
		return nil
	}
	// A copy of the data half has no keys half. The store itself must.
	location, err := s.Access.Resolve(s.Store)
	if err != nil {
		return err
	}
	keys, err := openHalf(s.Access, location, keysHalf)
	if err != nil {
		return err
	}
	shards, err := keys.List(ctx, secretsFolder)
	if err != nil {
		return err
	}
	if len(shards) > 0 || len(g.keysAt) > 0 && g.keysAt[len(g.keysAt)-1] == location {
		g.damaged(0, "the keys half that belongs here has no manifest, and nothing restores without it; if it has moved, name it with --keys")
	}
	return nil
}
