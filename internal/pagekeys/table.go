// Package pagekeys is the table between a root key and the secrets: one key for each page of the keyring.
//
//	root key  →  table key  →  page keys  →  secrets
//
// The keys of pages that have not been leased yet come from a seed, so a lease changes no table and needs no root.
// Whoever replaces a page's key replaces the seed too, or the old key could be derived again.
// docs/storage.md describes the files.
package pagekeys

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"golang.org/x/crypto/chacha20"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

const (
	// PageSlots is how many secrets share a key. They fill one block of a disk.
	PageSlots    = 128
	pagesPerFile = slots.PerFile / PageSlots
)

// Key is 32 random bytes. All zeros is no key, which is how format 1 kept its secrets.
type Key [32]byte

// NewKey draws a key.
func NewKey() Key {
	var k Key
	rand.Read(k[:]) // it never returns an error
	return k
}

// IsZero reports whether there is no key.
func (k Key) IsZero() bool { return k == Key{} }

// derive is HChaCha20 of an 8-byte label and a number. Every read and append pays for it once, and it takes 60% of the time of BLAKE3.
func (k *Key) derive(label string, number uint64) Key {
	var input [16]byte
	copy(input[:8], label)
	binary.LittleEndian.PutUint64(input[8:], number)
	derived, _ := chacha20.HChaCha20(k[:], input[:]) // it fails only for other sizes
	return Key(derived)
}

// Mask turns a blob's secret into what its slot holds, or back, in place. Zeros stay zeros, so a secret is destroyed without a key.
// A damaged byte changes one secret, and the key check in the blob's entry shows that.
func (k *Key) Mask(number chain.BlobNumber, slot *[32]byte) {
	if k.IsZero() || *slot == [32]byte{} {
		return
	}
	mask := k.derive("slotmask", uint64(number))
	subtle.XORBytes(slot[:], slot[:], mask[:])
}

// Number numbers the pages from 0.
type Number uint64

// Of returns the page of a blob's slot.
func Of(blob chain.BlobNumber) Number { return Number(blob / PageSlots) }

// First returns the page's first slot.
func (n Number) First() chain.BlobNumber { return chain.BlobNumber(n) * PageSlots }

// In yields the pages that hold any slot of a range.
func In(r slots.Range) iter.Seq[Number] {
	return func(yield func(Number) bool) {
		for n := Of(r.First); n.First() < r.End; n++ {
			if !yield(n) {
				return
			}
		}
	}
}

// Side is one of the two places that each page has. A page that gets a new key goes to the other.
type Side uint8

// Other returns the opposite side.
func (s Side) Other() Side { return 1 - s }

// Page is what the table knows of one page.
type Page struct {
	Key  Key
	Side Side
	// Empty is how many of its slots were zeros when it got its key. With more, it has lost a secret since.
	Empty uint8
}

// Lock says how a table's own key is had. It is stored in the clear.
type Lock struct {
	// Home is where the root lives, or "" for the keys folder itself.
	Home    string
	Root    rootkey.ID
	Wrapped rootkey.Wrapped
}

// Contents is all that a table seals beside its pages.
type Contents struct {
	Seed       Key
	SigningKey string
	// FirstProtected is the first blob whose secret was never plain, nor under a root that may live on.
	FirstProtected chain.BlobNumber
	// RootIsShared is set for good once somebody else has changed the root.
	RootIsShared bool
}

// Table is never changed once others can see it: Clone it. The zero value has no keys, and stands for a keyring of format 1.
type Table struct {
	Lock
	Contents
	// Key seals the table's files.
	Key Key
	// pages lists, for each file of slots, its pages from the first on. The keys of all others come from the seed.
	pages map[uint64][]Page
}

// HasRoot is false until a keyring of format 1 has been migrated.
func (t *Table) HasRoot() bool { return !t.Key.IsZero() }

// Page returns a page's key and place.
func (t *Table) Page(n Number) Page {
	if listed := t.pages[uint64(n/pagesPerFile)]; int(n%pagesPerFile) < len(listed) {
		return listed[n%pagesPerFile]
	}
	if t.Seed.IsZero() {
		return Page{}
	}
	return Page{Key: t.Seed.derive("page key", uint64(n))}
}

// Listed yields the pages that do not depend on the seed, in ascending order.
func (t *Table) Listed() iter.Seq2[Number, Page] {
	return func(yield func(Number, Page) bool) {
		for _, file := range slices.Sorted(maps.Keys(t.pages)) {
			for i, page := range t.pages[file] {
				if !yield(Number(file*pagesPerFile)+Number(i), page) {
					return
				}
			}
		}
	}
}

// ListedEnd returns the slot after the last page that is listed.
func (t *Table) ListedEnd() (end chain.BlobNumber) {
	for file, listed := range t.pages {
		end = max(end, Number(file*pagesPerFile+uint64(len(listed))).First())
	}
	return end
}

// Clone returns a table that may be changed. It shares memory with t, of which no second clone may be made.
func (t *Table) Clone() *Table {
	clone := *t
	clone.pages = map[uint64][]Page{}
	maps.Copy(clone.pages, t.pages)
	return &clone
}

// List makes the pages of a range independent of the seed. No key changes.
func (t *Table) List(r slots.Range) {
	for n := range In(r) {
		file := uint64(n / pagesPerFile)
		for next := Number(file*pagesPerFile + uint64(len(t.pages[file]))); next <= n; next++ {
			t.pages[file] = append(t.pages[file], t.Page(next))
		}
	}
}

// Replace changes pages that are listed.
func (t *Table) Replace(changed map[Number]Page) {
	copied := map[uint64]bool{}
	for n, page := range changed {
		file := uint64(n / pagesPerFile)
		if !copied[file] {
			t.pages[file] = slices.Clone(t.pages[file])
			copied[file] = true
		}
		t.pages[file][n%pagesPerFile] = page
	}
}
