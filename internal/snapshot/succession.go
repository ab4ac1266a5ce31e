package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// In a cluster each leader has a Keeper of its own, and an earlier one that was paused may yet write old secrets, or an old
// manifest, to a store. Until that is ruled out, a Keeper scrubs as promptly as ever, but leaves the manifest's Scrubbed where it
// was. So its first scrub as the sole writer repeats all that a late write can have undone, under however many leaders.

// probeName is the file in a keys half by which members find out whether a path is the same folder to them all.
const probeName = "probe"

// A succession is what a leader's Keeper has made sure of.
type succession struct {
	sole  atomic.Bool
	token string
	// By the seq of a store: it was scrubbed by the sole writer, and all members have seen the token there.
	rescrubbed, shared sync.Map
	// mended belongs to the holder of the data lock.
	mended bool
}

func newSuccession() *succession { return &succession{token: rand.Text()} }

// BecomeSole says that every member has ended what it began as an earlier leader.
func (k *Keeper) BecomeSole() { k.succession.sole.Store(true) }

// IsSole reports whether no other Keeper can be writing to the stores.
func (k *Keeper) IsSole() bool { return k.options.CheckProbe == nil || k.succession.sole.Load() }

// scrubFrom returns the first record that a scrub must deal with.
func (kw *keysWriter) scrubFrom(isSole bool) chain.Seq {
	from := kw.own.Scrubbed
	if !isSole {
		kw.mu.Lock()
		defer kw.mu.Unlock()
		return max(from, min(kw.followed[kw.store.Seq], kw.own.Listed))
	}
	if _, done := kw.succession.rescrubbed.Load(kw.store.Seq); done || kw.options.CheckProbe == nil {
		return from
	}
	// A leader that had failed to shred may have copied the secrets again.
	for _, erasure := range kw.state.Standing().Incomplete() {
		from = min(from, erasure)
	}
	return from
}

// checkShared fails unless every member sees each folder that this one does. Another leader may have put secrets into any other.
func (k *Keeper) checkShared(ctx context.Context, stores []snapstore.Store) error {
	var failures []error
	for _, s := range stores {
		if _, done := k.succession.shared.Load(s.Seq); done || k.options.CheckProbe == nil || bucket.IsRemote(s.Keys) {
			continue
		}
		failures = append(failures, k.probe(ctx, s))
	}
	return errors.Join(failures...)
}

func (k *Keeper) probe(ctx context.Context, s snapstore.Store) error {
	token := k.succession.token
	err := k.withKeys(ctx, s, func(kw *keysWriter) error {
		if CheckProbe(ctx, s.Keys, token) == nil {
			return nil
		}
		return bucket.Write(ctx, kw.keys, probeName, []byte(token))
	})
	if err != nil {
		return err
	}
	if err := k.options.CheckProbe(ctx, s.Keys, token); err != nil {
		return fmt.Errorf("snapshot store %s is not known to be the same folder on every member; "+
			"mount it on each, or else retire it and use one that all reach: %w", s.Keys, err)
	}
	k.succession.shared.Store(s.Seq, true)
	return nil
}

// CheckProbe fails unless the keys half in a folder has the token that a leader has written there.
func CheckProbe(ctx context.Context, folder, token string) error {
	found, err := bucket.Read(ctx, bucket.Folder{Dir: folder}.Sub(snapstore.KeysHalf), probeName, int64(len(token)))
	if errors.Is(err, fs.ErrNotExist) || err == nil && string(found) != token {
		return errors.New("it does not see there what the leader has written")
	}
	return err
}

// Settle comes after BecomeSole, and makes up for whatever an earlier leader wrote late. Once it has succeeded it touches only new stores.
func (k *Keeper) Settle(ctx context.Context) error {
	var due []snapstore.Store
	for _, s := range k.InForce() {
		if _, done := k.succession.rescrubbed.Load(s.Seq); !done {
			due = append(due, s)
		}
	}
	return errors.Join(k.scrubAll(ctx, due), k.checkShared(ctx, k.InForce()), k.mendKeys(ctx))
}

// mendKeys gives the keys half all that the last snapshot needs. An old manifest, page or encrypted shard may have replaced some of it.
func (k *Keeper) mendKeys(ctx context.Context) error {
	unlock, err := k.lock(ctx, dataLock)
	if err != nil {
		return err
	}
	defer unlock()
	store := k.recorded()
	if k.succession.mended || store.Seq == 0 {
		return nil
	}
	taken, err := k.takenSnapshots(ctx)
	if err != nil || len(taken) == 0 {
		return err
	}
	c := &creation{Keeper: k, store: store, damaged: map[chain.BlobNumber]struct{}{}}
	c.Head.Size = taken[0].id.Size
	c.keys, err = snapstore.OpenHalf(k.options.Access, store.Keys, snapstore.KeysHalf)
	if err != nil {
		return err
	}
	if err := c.completeKeys(ctx, k.blobs.LastExported(snapstore.ShardSlots)); err != nil {
		return err
	}
	err = k.scrubAll(ctx, []snapstore.Store{store})
	k.succession.mended = err == nil
	return err
}
