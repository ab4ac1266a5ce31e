package keyring

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// ErrRootShared reports a root that somebody else has changed, who may depend on any of its versions.
var ErrRootShared = errors.New("somebody else has changed the root key, such as a daemon on a clone of this disk, so none of it is destroyed; " +
	"`lacuna keys move` gives this folder a root of its own")

// Roots say where root keys live. With the zero value, new ones go into the keys folder.
type Roots struct {
	// Home is where a new root is made.
	Home rootkey.Home
	// Find returns the home that a table names, if that is not Home. Without it, only a folder is found.
	Find func(home string) (rootkey.Home, error)
	// CheckApart, if set, fails for a home that a table names if the end of a version there would not end the copies of the folders.
	CheckApart func(home string) error
}

// homeName returns what a table says of a home. Nil stands for the keys folder, whose path may change.
func homeName(home rootkey.Home) string {
	if home == nil {
		return ""
	}
	return home.String()
}

// rootIn returns a root in a home, or with nil in the keys folder.
func (o Options) rootIn(home rootkey.Home, id rootkey.ID) rootkey.Root {
	if home == nil {
		home = rootkey.Folder{Disk: o.Disk, Path: o.KeysDir}
	}
	return home.Root(id)
}

func (o Options) findHome(name string) (rootkey.Home, error) {
	switch {
	case name == "":
		return nil, nil
	case name == homeName(o.Roots.Home):
		return o.Roots.Home, nil
	case filepath.IsAbs(name):
		return rootkey.Folder{Disk: o.Disk, Path: name}, nil
	case o.Roots.Find != nil:
		return o.Roots.Find(name)
	}
	return nil, fmt.Errorf("%w: it is in %s, which is not configured", rootkey.ErrRefused, name)
}

// unlock returns a table's key and the home of its root. That is the home which the table
// names, or else the configured one, since a folder of roots may be mounted elsewhere by now.
func (o Options) unlock(ctx context.Context, lock pagekeys.Lock) (pagekeys.Key, rootkey.Home, error) {
	home, err := o.findHome(lock.Home)
	var key pagekeys.Key
	if err == nil {
		key, err = unwrap(ctx, o.rootIn(home, lock.Root), lock.Wrapped)
	}
	if err == nil {
		return key, home, nil
	}
	if lock.Home != "" && o.Roots.Home != nil && lock.Home != o.Roots.Home.String() {
		key, again := unwrap(ctx, o.Roots.Home.Root(lock.Root), lock.Wrapped)
		if again == nil {
			return key, o.Roots.Home, nil
		}
	}
	advice := ""
	if errors.Is(err, rootkey.ErrMissing) {
		advice = "; either the root is elsewhere, or these keys are a copy from before a rotation, " +
			"or the root is lost and `lacuna restore` is the way back"
	}
	return key, nil, fmt.Errorf("the keys in %s do not open without their root: %w; nothing was changed%s", o.KeysDir, err, advice)
}

func unwrap(ctx context.Context, root rootkey.Root, wrapped rootkey.Wrapped) (pagekeys.Key, error) {
	key, err := root.Unwrap(ctx, wrapped)
	if err != nil {
		return pagekeys.Key{}, err
	}
	if len(key) != len(pagekeys.Key{}) {
		return pagekeys.Key{}, fmt.Errorf("%s: %w: it gave a key of %d bytes", root, rootkey.ErrRefused, len(key))
	}
	return pagekeys.Key(key), nil
}

// wrap also proves that the root gives the key back, before anything depends on that.
func wrap(ctx context.Context, root rootkey.Root, key pagekeys.Key) (rootkey.Wrapped, error) {
	wrapped, err := root.Wrap(ctx, key[:])
	if err != nil {
		return wrapped, err
	}
	back, err := unwrap(ctx, root, wrapped)
	if err == nil && !bytes.Equal(back[:], key[:]) {
		err = fmt.Errorf("%s: %w: it does not give back the key that it wrapped", root, rootkey.ErrRefused)
	}
	return wrapped, err
}

// A tableKey is a new key for the table, wrapped by the newest version of a root.
type tableKey struct {
	home rootkey.Home
	lock pagekeys.Lock
	key  pagekeys.Key
}

func newTableKey(ctx context.Context, home rootkey.Home, id rootkey.ID, root rootkey.Root) (tableKey, error) {
	key := pagekeys.NewKey()
	wrapped, err := wrap(ctx, root, key)
	return tableKey{home, pagekeys.Lock{Home: homeName(home), Root: id, Wrapped: wrapped}, key}, err
}

// newRoot makes a root that no other folder has, and a table's key under it.
func (o Options) newRoot(ctx context.Context, home rootkey.Home) (tableKey, error) {
	id := rootkey.NewID()
	root := o.rootIn(home, id)
	err := root.Create(ctx)
	var fresh tableKey
	if err == nil {
		fresh, err = newTableKey(ctx, home, id, root)
	}
	if err != nil {
		_ = root.Destroy(ctx) // it has wrapped nothing that is stored, so it is only litter
	}
	return fresh, err
}

// destroyOtherRoots destroys the roots in the keys folder that a table does not use. Both its copies must be durable.
func (o Options) destroyOtherRoots(ctx context.Context, lock pagekeys.Lock) error {
	entries, err := os.ReadDir(o.KeysDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, isRoot := strings.CutPrefix(entry.Name(), "root-")
		name, _, _ = strings.Cut(name, ".")
		id, _ := hex.DecodeString(name)
		if !isRoot || len(id) != len(lock.Root) || rootkey.ID(id) == lock.Root {
			continue
		}
		if err := o.rootIn(nil, rootkey.ID(id)).Destroy(ctx); err != nil {
			return err
		}
	}
	return nil
}

// CheckRoot makes sure that a start would find a root which opens the table. If somebody else has changed the root,
// it wraps the table's key under their version at once, since they are about to destroy ours. Status then says so.
func (k *Keyring) CheckRoot(ctx context.Context) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	_, err := k.checkRoot(ctx)
	return err
}

// CheckWrap fails if the root refuses to wrap a new key, as one does that may have left its key service. It changes nothing.
func (k *Keyring) CheckWrap(ctx context.Context) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	t := k.table.Load()
	if !t.HasRoot() {
		return nil
	}
	_, err := wrap(ctx, k.options.rootIn(k.home, t.Root), pagekeys.NewKey())
	return err
}

// checkApart looks at the root's own place, which need not be the configured one, and may have changed since the start.
func (k *Keyring) checkApart() error {
	if k.home == nil || k.options.Roots.CheckApart == nil {
		return nil
	}
	return k.options.Roots.CheckApart(k.home.String())
}

// checkOwnRoot is checkRoot for a caller that is about to destroy something of the root.
func (k *Keyring) checkOwnRoot(ctx context.Context) (rootkey.Version, error) {
	newest, err := k.checkRoot(ctx)
	if err == nil && k.table.Load().RootIsShared {
		return 0, ErrRootShared
	}
	return newest, err
}

// checkRoot is called with changing held. It returns the root's newest version.
func (k *Keyring) checkRoot(ctx context.Context) (rootkey.Version, error) {
	t := k.table.Load()
	if !t.HasRoot() {
		return 0, nil
	}
	root := k.options.rootIn(k.home, t.Root)
	versions, err := root.Versions(ctx)
	if err != nil {
		return 0, err
	}
	newestOwn := t.Wrapped.Version
	if k.intent != nil && k.intent.Root == t.Root && !t.RootIsShared {
		newestOwn = max(newestOwn, k.intent.Version)
	}
	if versions.Newest > newestOwn || versions.CheckKept(t.Wrapped.Version) != nil {
		return versions.Newest, k.followRoot(ctx, root)
	}
	if _, err := unwrap(ctx, root, t.Wrapped); err != nil {
		return 0, err
	}
	if t.RootIsShared {
		return versions.Newest, k.storeIfUnstored()
	}
	return versions.Newest, nil
}

func (k *Keyring) followRoot(ctx context.Context, root rootkey.Root) error {
	wrapped, err := wrap(ctx, root, k.table.Load().Key)
	if err != nil {
		return err
	}
	return k.changeTable(func(t *pagekeys.Table) {
		t.Wrapped = wrapped
		t.RootIsShared = true
	})
}
