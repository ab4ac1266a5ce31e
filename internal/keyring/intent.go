package keyring

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

const intentName = "rotation"

// An intent is durable before a rotation changes anything, and stays until it has no more to say.
type intent struct {
	// Root and Version name the version that the rotation is about to make, so that it is not taken for somebody else's.
	Root    rootkey.ID
	Version rootkey.Version
	// Before is the wrapped key of the table that was in force.
	Before []byte
	// Pages may hold secrets on both sides.
	Pages []pagekeys.Number
	Check uint32
}

func (i intent) checksum() uint32 {
	i.Check = 0
	text, _ := json.Marshal(i) // it has only plain values
	return crc32.ChecksumIEEE(text)
}

func (k *Keyring) intentPath() string { return filepath.Join(k.options.KeysDir, intentName) }

// writeIntent is called with changing held, when no page has secrets on both sides.
func (k *Keyring) writeIntent(next intent) error {
	next.Before = k.table.Load().Wrapped.Sealed
	next.Check = next.checksum()
	text, _ := json.Marshal(next) // it has only plain values
	if err := k.options.Disk.WriteFile(k.intentPath(), text); err != nil {
		return err
	}
	k.takeIntent(&next)
	return nil
}

func (k *Keyring) takeIntent(i *intent) {
	k.intent = i
	k.unfinished = true
	k.writing.Lock()
	defer k.writing.Unlock()
	for _, n := range i.Pages {
		k.onBothSides[n] = true
	}
}

// loadIntent comes once the table is loaded.
func (k *Keyring) loadIntent() error {
	text, err := os.ReadFile(k.intentPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	left := new(intent)
	if json.Unmarshal(text, left) != nil || left.Check != left.checksum() {
		// It is damaged, so any page may be meant.
		left = new(intent)
		for n := range k.table.Load().Listed() {
			left.Pages = append(left.Pages, n)
		}
	}
	k.takeIntent(left)
	// If the rotation got as far as its table, a power cut could still bring back the one before, which has other keys for new pages.
	if t := k.table.Load(); t.HasRoot() && !bytes.Equal(t.Wrapped.Sealed, left.Before) {
		k.unstored = true
		k.limit = 0
	}
	return nil
}

// finish makes the table in force the only one, and then destroys all in the keys folder
// that it does not use. It is called with changing held, and can be repeated.
func (k *Keyring) finish(ctx context.Context) error {
	if err := k.storeIfUnstored(); err != nil {
		return err
	}
	if !k.unfinished {
		return nil
	}
	t := k.table.Load()
	if t.HasRoot() {
		if err := k.destroyPlainSigningKey(); err != nil {
			return err
		}
	}
	if err := k.clearOtherSides(); err != nil {
		return err
	}
	if err := k.options.destroyOtherRoots(ctx, t.Lock); err != nil {
		return err
	}
	// The removal need not be durable: if the intent comes back, all this is done again.
	if k.intent.Root != t.Root || k.intent.Version <= t.Wrapped.Version {
		if err := k.options.Disk.Remove(k.intentPath()); err != nil {
			return err
		}
		k.intent = nil
	}
	k.unfinished = false
	return nil
}

func (k *Keyring) clearOtherSides() error {
	k.writing.Lock()
	pages := slices.Sorted(maps.Keys(k.onBothSides))
	k.writing.Unlock()
	for some := range slices.Chunk(pages, pagesPerSync) {
		if err := k.clearOtherSidesOf(some); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keyring) clearOtherSidesOf(pages []pagekeys.Number) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	t := k.table.Load()
	for _, n := range pages {
		side := t.Page(n).Side
		if len(k.pageOn(side, n)) == 0 {
			continue // the page's own file is lost, and what the other side has may be all that is left
		}
		if err := k.clearUnused(side.Other(), n.First(), pagekeys.PageSlots); err != nil {
			return err
		}
	}
	if err := k.sync(); err != nil {
		return err
	}
	for _, n := range pages {
		delete(k.onBothSides, n)
	}
	return nil
}
