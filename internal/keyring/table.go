package keyring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

// plainSigningKey is the file in which format 1 kept the signing key.
const plainSigningKey = "signing.key"

// noLimit lets leases go on as far as they like.
const noLimit = chain.BlobNumber(math.MaxUint64)

// createTable gives a new keyring its root and its table.
func createTable(ctx context.Context, o Options) error {
	fresh, err := o.newRoot(ctx, o.Roots.Home)
	if err != nil {
		return err
	}
	t := &pagekeys.Table{Lock: fresh.lock, Key: fresh.key, Contents: pagekeys.Contents{Seed: pagekeys.NewKey(), SigningKey: o.SigningKey}}
	copies := pagekeys.Copies{Disk: o.Disk, Dir: o.KeysDir}
	if err := copies.Store(t); err != nil {
		return err
	}
	return o.destroyOtherRoots(ctx, t.Lock) // those of a Create that was interrupted
}

// loadTable comes once the slots are open.
func (k *Keyring) loadTable(ctx context.Context) error {
	t, err := k.copies.Load(func(lock pagekeys.Lock) (key pagekeys.Key, err error) {
		key, k.home, err = k.options.unlock(ctx, lock)
		return key, err
	})
	if errors.Is(err, pagekeys.ErrNoTable) {
		t, err = plainTable(k.options.KeysDir)
	}
	if err != nil {
		return err
	}
	k.unstored = t.Home != homeName(k.home)
	t = t.Clone()
	t.Home = homeName(k.home)
	k.listUpTo(t, k.end, k.end)
	k.table.Store(t)
	return nil
}

// plainTable stands for a keyring of format 1. Its signing key is the first thing that a migration
// destroys, so a keyring that has lost its table is never taken for a plain one.
func plainTable(keysDir string) (*pagekeys.Table, error) {
	key, err := os.ReadFile(filepath.Join(keysDir, plainSigningKey))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the keys in %s are %w: both copies of the table of page keys are missing", keysDir, fault.ErrDamaged)
	}
	return &pagekeys.Table{Contents: pagekeys.Contents{SigningKey: string(bytes.TrimSpace(key))}}, err
}

// destroyPlainSigningKey overwrites the file before it removes it, since the bytes of a removed file stay in free blocks.
func (k *Keyring) destroyPlainSigningKey() error {
	disk := k.options.Disk
	path := filepath.Join(k.options.KeysDir, plainSigningKey)
	f, err := disk.Open(path, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	size, err := f.Size()
	if err := errors.Join(err, f.Zero(0, size), f.Sync(), f.Close()); err != nil {
		return err
	}
	return disk.Remove(path)
}

// listUpTo lists the pages of every file, and those from the last slot that was leased up to end.
func (k *Keyring) listUpTo(t *pagekeys.Table, leased, end chain.BlobNumber) {
	for _, file := range k.Ranges() {
		t.List(file)
	}
	first := leased - 1
	if leased%slots.PerFile == 0 {
		// A restore skips to the start of a file. The one before it was never leased, and would cost a key for each of its pages.
		first = leased
	}
	t.List(slots.Range{First: first, End: end})
}

// SigningKey returns the text that Create was given.
func (k *Keyring) SigningKey() string { return k.table.Load().SigningKey }

// changeTable puts a changed table in force, and then stores it. So the change
// must leave the files right under the old table too, until both copies are durable.
func (k *Keyring) changeTable(change func(*pagekeys.Table)) error {
	k.storing.Lock()
	k.writing.Lock()
	t := k.table.Load().Clone()
	change(t)
	k.table.Store(t)
	k.writing.Unlock()
	k.unstored = true
	k.storing.Unlock()
	return k.storeIfUnstored()
}

// storeIfUnstored makes sure that no start can find any table but the one in force. It needs no root.
func (k *Keyring) storeIfUnstored() error {
	k.storing.Lock()
	defer k.storing.Unlock()
	return k.store()
}

// store is storeIfUnstored for a caller that holds storing.
func (k *Keyring) store() error {
	if !k.unstored {
		return nil
	}
	if err := k.copies.Store(k.table.Load()); err != nil {
		return err
	}
	k.unstored = false
	k.mu.Lock()
	k.limit = noLimit
	k.mu.Unlock()
	return nil
}

// CheckTable reads both copies of the table, and fails if one is damaged or missing. What a crash leaves is neither.
func (k *Keyring) CheckTable() error {
	k.changing.Lock()
	defer k.changing.Unlock()
	_, damage := k.checkTable()
	return damage
}

func (k *Keyring) checkTable() (same bool, damage error) {
	k.storing.Lock()
	defer k.storing.Unlock()
	t := k.table.Load()
	if !t.HasRoot() {
		return true, nil
	}
	same, damage = k.copies.Check(t)
	if k.intent != nil && errors.Is(damage, fs.ErrNotExist) && !errors.Is(damage, fault.ErrDamaged) {
		return false, nil // a migration has written only the first
	}
	return same, damage
}

// Mend finishes what an interrupted rotation left, and writes the table again if a copy
// is behind or damaged. It needs no root, and the keyring works after a failure too.
func (k *Keyring) Mend(ctx context.Context) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	if same, _ := k.checkTable(); !same {
		k.storing.Lock()
		k.unstored = true
		k.storing.Unlock()
	}
	return k.finish(ctx)
}
