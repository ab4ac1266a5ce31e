package snapshot

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// Scrub removes the secrets of an erasure from every store in force, and returns
// those stores, and the retired ones that may still hold them. One that is out
// of reach keeps none of the others waiting.
func (k *Keeper) Scrub(ctx context.Context, erasure chain.Seq) (scrubbed, retired []string, _ error) {
	stores := k.Stores()
	for _, s := range stores {
		if s.Retired == 0 {
			scrubbed = append(scrubbed, s.Keys)
		} else if s.Seq < erasure || snapstore.IsMember(s.Keys) { // a member had the secrets before its entry
			retired = append(retired, s.Keys)
		}
	}
	stores = snapstore.InForce(stores)
	if err := k.scrubAll(ctx, stores); err != nil {
		return nil, nil, err
	}
	if err := k.checkShared(ctx, stores); err != nil {
		return nil, nil, err
	}
	return distinct(scrubbed), distinct(retired), nil
}

func (k *Keeper) scrubAll(ctx context.Context, stores []snapstore.Store) error {
	failures := make([]error, len(stores))
	size := k.state.Size()
	isSole := k.IsSole()
	var scrubs sync.WaitGroup
	for i, s := range stores {
		scrubs.Go(func() {
			failures[i] = k.withKeys(ctx, s, func(kw *keysWriter) error { return kw.scrub(ctx, isSole) })
			if failures[i] != nil {
				return
			}
			if isSole {
				k.succession.rescrubbed.Store(s.Seq, true)
			}
			k.mu.Lock()
			defer k.mu.Unlock()
			k.followed[s.Seq] = max(k.followed[s.Seq], size)
		})
	}
	scrubs.Wait()
	return errors.Join(failures...)
}

// scrub brings the store up to the chain: it lists the newer
// records, destroys the secrets that they shred, copies those of their reasons
// and names, and signs. A crash at any point leaves Scrubbed where it was, and so does a writer that is not the sole one.
func (kw *keysWriter) scrub(ctx context.Context, isSole bool) error {
	size := kw.state.Size()
	due := false
	var change change
	for e, err := range kw.state.RecordsOf(ctx, snapstore.ListedKinds, kw.scrubFrom(isSole), size) {
		if err != nil {
			return err
		} else if kw.scrubbedElsewhere(e) {
			continue
		}
		due = true
		if err := kw.addRecord(ctx, &change, e); err != nil {
			return err
		}
		if len(change.copy)+len(change.destroy) >= secretsBatch {
			if err := kw.writeSecrets(ctx, &change); err != nil {
				return err
			}
		}
	}
	if !due { // by a manifest that an interrupted writer may not have synced
		return syncNames(kw.keys, snapstore.ManifestsFolder)
	}
	if err := kw.writeSecrets(ctx, &change); err != nil {
		return err
	}
	if isSole {
		kw.own.Scrubbed = size
	}
	kw.signed = false
	return kw.writeList(ctx)
}

// scrubbedElsewhere reports whether e only repeats what its own era has done in
// this store. So a restored ledger leaves the store alone until it has news.
func (kw *keysWriter) scrubbedElsewhere(e *chain.Entry) bool {
	first := e.Record.GetRepeats()
	return first != nil && slices.ContainsFunc(kw.others, func(m *snapstore.KeysManifest) bool {
		return m.Head.Origin == first.GetOrigin() && chain.Seq(first.GetSeq()) < m.Scrubbed
	})
}

func (kw *keysWriter) addRecord(ctx context.Context, c *change, e *chain.Entry) error {
	kw.addCopies(c, e)
	alive := false
	for id := range e.Shreds() {
		alive = alive || kw.blobs.HasSecret(id.Number)
		// In another era's snapshots a fact may have cited the upload in time.
		if e.Kind() != chain.KindExpiry || len(kw.others) == 0 || id.Number >= kw.state.Lineage().Current().FirstBlob {
			c.destroy = append(c.destroy, id.Number)
		}
	}
	if alive { // or a later copy from the keyring would bring it back
		return kw.records.Shred(ctx, e.ErasureSeq())
	}
	return nil
}
