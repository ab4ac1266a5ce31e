package keyring

import (
	"context"
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// Status describes a keyring's root.
type Status struct {
	// Root says where the root is, and Version which of its versions opens the table. A keyring of format 1 has none.
	Root    string
	Version rootkey.Version
	// Outside is set if the root is not in the keys folder, and Configured if it is where new roots are made.
	Outside, Configured bool
	// Shared is set once somebody else has changed the root.
	Shared bool
	// FirstProtected is the first blob whose secret was never plain, nor under a root that may live on.
	FirstProtected chain.BlobNumber
}

// Status waits for no rotation and no key service.
func (k *Keyring) Status() Status {
	t := k.table.Load()
	if !t.HasRoot() {
		return Status{}
	}
	home := t.Home
	if home == "" {
		home = k.options.KeysDir
	}
	return Status{
		Root: fmt.Sprintf("%s in %s", t.Root, home), Version: t.Wrapped.Version, Outside: t.Home != "",
		Configured: t.Home == homeName(k.options.Roots.Home), Shared: t.RootIsShared, FirstProtected: t.FirstProtected,
	}
}

// Rotated says what a rotation or a move did.
type Rotated struct {
	// Pages counts those that got a new key.
	Pages int
	// Status is the keyring's when it had ended.
	Status Status
	// RootLeft says why a move left the earlier root as it was.
	RootLeft error
}

// Rotate makes every secret that was destroyed before the call useless in all copies of
// the keys that need this root. Secrets can be leased, read and destroyed meanwhile.
//
// Each attempt begins a new version of the root. An earlier one may have stored a table under its
// version, and a copy of that table would outlive the rotation if the version did.
func (k *Keyring) Rotate(ctx context.Context) (Rotated, error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	t := k.table.Load()
	if !t.HasRoot() {
		return k.move(ctx, k.options.Roots.Home, false)
	}
	newest, err := k.checkOwnRoot(ctx)
	if err != nil {
		return Rotated{}, err
	}
	if err := errors.Join(k.checkApart(), k.checkNoTwin(ctx)); err != nil {
		return Rotated{}, err
	}
	p, err := k.prepare(ctx)
	if err != nil {
		return Rotated{}, err
	}
	if err := k.writeIntent(intent{Root: t.Root, Version: newest + 1, Pages: p.live}); err != nil {
		return Rotated{}, err
	}
	root := k.options.rootIn(k.home, t.Root)
	if err := root.Begin(ctx, newest); err != nil {
		return Rotated{}, err
	}
	fresh, err := newTableKey(ctx, k.home, t.Root, root)
	if err != nil {
		return Rotated{}, err
	}
	if fresh.lock.Wrapped.Version != newest+1 {
		return Rotated{}, errors.Join(ErrRootShared, k.followRoot(ctx, root))
	}
	if err := k.replaceKeys(ctx, p, fresh); err != nil {
		return Rotated{}, err
	}
	// This is the step that cannot be undone, so the root is asked once more whether it opens the table that is now stored.
	if _, err := k.checkOwnRoot(ctx); err != nil {
		return Rotated{}, err
	}
	if err := root.DestroyBefore(ctx, newest+1); err != nil {
		return Rotated{}, err
	}
	return Rotated{Pages: len(p.live) + len(p.empty), Status: k.Status()}, nil
}

// Move is a rotation to a new root in the configured home. It needs nothing of the old
// root, so it also saves a running keyring whose root is lost. It then destroys the old root.
func (k *Keyring) Move(ctx context.Context) (Rotated, error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	return k.move(ctx, k.options.Roots.Home, true)
}

// Detach is Move for a copy of the keys. It leaves the original's root alone, and with no home configured it stays in that root's.
func (k *Keyring) Detach(ctx context.Context) (Rotated, error) {
	k.changing.Lock()
	defer k.changing.Unlock()
	if k.options.Roots.Home == nil {
		return k.move(ctx, k.home, false)
	}
	return k.move(ctx, k.options.Roots.Home, false)
}

func (k *Keyring) move(ctx context.Context, home rootkey.Home, ownsRoot bool) (Rotated, error) {
	old := k.table.Load()
	oldRoot := k.options.rootIn(k.home, old.Root)
	wasApart := k.checkApart() == nil
	var twin rootkey.Root
	var rootLeft error
	if ownsRoot && old.Home != "" {
		_, rootLeft = k.checkOwnRoot(ctx)
		if rootLeft == nil {
			twin, rootLeft = k.twin(ctx)
		}
	}
	p, err := k.prepareWithoutVersion(ctx)
	if err != nil {
		return Rotated{}, err
	}
	fresh, err := k.options.newRoot(ctx, home)
	if err != nil {
		return Rotated{}, err
	}
	if err := k.replaceKeys(ctx, p, fresh); err != nil {
		if k.table.Load().Root != fresh.lock.Root {
			_ = k.options.rootIn(home, fresh.lock.Root).Destroy(ctx) // no table has used it, so it is only litter
		}
		return Rotated{}, err
	}
	if ownsRoot && old.Home != "" && rootLeft == nil {
		rootLeft = k.destroyEarlierRoot(ctx, oldRoot, twin)
		if rootLeft == nil && wasApart {
			// The copies made under that root have died with it, so the secrets that it protected count as protected again.
			// If this is not stored now, a later table has it, and until then a start only claims less.
			_ = k.changeTable(func(t *pagekeys.Table) { t.FirstProtected = old.FirstProtected })
		}
	}
	if rootLeft != nil {
		rootLeft = fmt.Errorf("the earlier root %s was not destroyed: %w", oldRoot, rootLeft)
	}
	return Rotated{Pages: len(p.live) + len(p.empty), Status: k.Status(), RootLeft: rootLeft}, nil
}

// destroyEarlierRoot ends a move from a root outside the keys folder. Its twin may be nil.
func (k *Keyring) destroyEarlierRoot(ctx context.Context, root, twin rootkey.Root) error {
	if _, err := k.checkOwnRoot(ctx); err != nil {
		return err
	}
	err := root.Destroy(ctx)
	if twin != nil {
		err = errors.Join(err, twin.Destroy(ctx))
	}
	return err
}

// prepare leaves every page on one side only, under a table that is durable, and plans the next.
func (k *Keyring) prepare(ctx context.Context) (plan, error) {
	if err := k.finish(ctx); err != nil {
		return plan{}, err
	}
	p, err := k.plan(ctx)
	if err != nil {
		return plan{}, err
	}
	return p, k.checkRoom(p)
}

// prepareWithoutVersion also writes the intent, for a change that begins no version of the root.
func (k *Keyring) prepareWithoutVersion(ctx context.Context) (plan, error) {
	p, err := k.prepare(ctx)
	if err != nil {
		return plan{}, err
	}
	next := intent{Pages: p.live}
	if k.intent != nil { // what an interrupted rotation has said of the root still holds
		next.Root = k.intent.Root
		next.Version = k.intent.Version
	}
	return p, k.writeIntent(next)
}

// replaceKeys writes the pages, then the table, and then destroys the old pages. Until the table is durable
// the files are right under both tables: a page is whole on both sides, and leases keep to pages that the two agree on.
func (k *Keyring) replaceKeys(ctx context.Context, p plan, fresh tableKey) error {
	changed, err := k.rewrap(ctx, p)
	if err != nil {
		return err
	}
	err = k.changeTable(func(t *pagekeys.Table) {
		leased, limit := k.limitLeases(t.HasRoot())
		k.listUpTo(t, leased, limit)
		for n, page := range t.Listed() {
			if page.Key.IsZero() && n.First() >= limit {
				changed[n] = pagekeys.Page{Key: pagekeys.NewKey()} // format 1 filled it for a lease that it never granted
			}
		}
		t.Replace(changed)
		t.Seed = pagekeys.NewKey()
		if t.Root != fresh.lock.Root {
			// Whoever has an old copy and its root can work out the key of every page so far, leased or not.
			t.FirstProtected = t.ListedEnd()
			t.RootIsShared = false
		}
		t.Lock = fresh.lock
		t.Key = fresh.key
		k.home = fresh.home
	})
	if err != nil {
		return err
	}
	return k.finish(ctx)
}
