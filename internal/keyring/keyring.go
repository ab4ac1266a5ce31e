// Package keyring keeps one secret for each blob, in a slot that is overwritten with zeros to destroy it.
//
// Secrets are drawn and synced ahead of use, a lease at a time, so that sealing a blob waits for no disk.
// A slot is pending from its lease until a stored blob owns it or it is destroyed. After a crash, only
// the slots that may have been pending need be looked at.
//
// A slot holds its secret wrapped in the key of its page, and those keys are in a table under a root key. An overwrite reaches
// no copy of the folder, so a rotation (rotate.go) replaces the keys of the pages that lost a secret, and destroys the old root.
// docs/storage.md describes the files.
package keyring

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

// destroyBatch is how many secrets are destroyed before a lease that waits has its turn.
const destroyBatch = 1 << 14

// Options say where a keyring is and whose it is. The caller locks both folders.
type Options struct {
	// KeysDir holds the secrets, and Dir the data that they seal.
	Dir, KeysDir string
	Ledger       chain.LedgerID
	ReadOnly     bool
	// Position returns how far the data has come. It never decreases.
	Position func() uint64
	Disk     durable.Disk
	Roots    Roots
	// SigningKey is kept by Create, wrapped as the secrets are.
	SigningKey string
	// Grant is set in a member of a cluster, and returns once that has agreed to a lease.
	Grant func(Grant) error
}

// Keyring is safe for concurrent use. Its locks are taken in the order of their fields.
type Keyring struct {
	options Options
	sides   [2]*slots.Array
	pair    *pair
	// table is replaced with writing held.
	table atomic.Pointer[pagekeys.Table]
	// FillFailure says why the last new secrets, leased or delivered, were not stored.
	FillFailure fault.Last

	// changing is held by whoever deals with the root. No read, lease or erasure takes it.
	changing   sync.Mutex
	home       rootkey.Home     // nil for the keys folder
	intent     *intent          // as its file has it
	unfinished bool             // finish has work to do for the intent
	unsurveyed chain.BlobNumber // an earlier run may have destroyed secrets before this slot

	storing  sync.Mutex
	copies   pagekeys.Copies
	unstored bool // a start might find another table than the one in force

	// writing is held from a write until its sync. The kernel reports a failed
	// sync once, so another caller's sync must not take that report away.
	writing     sync.Mutex
	touched     map[pagekeys.Number]bool // pages that may have lost a secret since they got their key
	onBothSides map[pagekeys.Number]bool

	mu        sync.Mutex
	next      chain.BlobNumber // the slot that Take gives next
	end       chain.BlobNumber // the slot after the last lease
	swept     chain.BlobNumber // in a member, no slot before it is pending
	limit     chain.BlobNumber // a lease beyond it waits until the table is stored
	leases    []lease          // from the oldest that has a pending slot
	refill    *refill          // the one under way
	discarded []chain.BlobNumber
}

// Open checks that the keys and the data are a pair, has the root open the table, and writes nothing.
// A failure of the root matches one of the errors of package rootkey.
func Open(o Options) (*Keyring, error) {
	pair, err := openPair(o)
	if err != nil {
		return nil, err
	}
	end := pair.keys.state.End
	k := &Keyring{
		options: o, pair: pair, copies: pagekeys.Copies{Disk: o.Disk, Dir: o.KeysDir},
		touched: map[pagekeys.Number]bool{}, onBothSides: map[pagekeys.Number]bool{},
		next: end, end: end, swept: pair.keys.state.Floor, limit: noLimit, unsurveyed: end,
	}
	if err := k.open(); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func (k *Keyring) open() (err error) {
	o := k.options
	for side, name := range []string{"keyring", "keyring-b"} {
		k.sides[side], err = slots.Open(o.Disk, o.KeysDir, name, int64(secretSize), o.ReadOnly)
		if err != nil {
			return err
		}
	}
	if err := k.loadTable(context.Background()); err != nil {
		return err
	}
	return k.loadIntent()
}

// slot returns a copy of a blob's slot, and its page. It reports whether a file reaches that far.
func (k *Keyring) slot(number chain.BlobNumber) (held Secret, page pagekeys.Page, exists bool) {
	for {
		t := k.table.Load()
		page = t.Page(pagekeys.Of(number))
		held = Secret{}
		exists = copy(held[:], k.sides[page.Side].Get(number)) > 0
		// A rotation may have moved the page meanwhile, and cleared this side.
		if k.table.Load() == t {
			return held, page, exists
		}
	}
}

// Secret returns a blob's secret, or zeros if it was destroyed or there is no such slot.
func (k *Keyring) Secret(number chain.BlobNumber) Secret {
	secret, page, _ := k.slot(number)
	page.Key.Mask(number, (*[secretSize]byte)(&secret))
	return secret
}

// HasSecret reports whether anything is left in a blob's slot.
func (k *Keyring) HasSecret(number chain.BlobNumber) bool {
	held, _, _ := k.slot(number)
	return !held.IsZero()
}

// HasSlot reports whether a file reaches as far as a blob's slot.
func (k *Keyring) HasSlot(number chain.BlobNumber) bool {
	_, _, exists := k.slot(number)
	return exists
}

// Ranges returns the slots that each file holds on either side, in no order.
func (k *Keyring) Ranges() (ranges []slots.Range) {
	ends := map[chain.BlobNumber]chain.BlobNumber{}
	for _, r := range append(k.sides[0].Ranges(), k.sides[1].Ranges()...) {
		ends[r.First] = max(ends[r.First], r.End)
	}
	for first, end := range ends {
		ranges = append(ranges, slots.Range{First: first, End: end})
	}
	return ranges
}

// Destroy is the only code that overwrites secrets, and needs no key. It overwrites a slot that
// reads as zero too, since an earlier sync of those zeros may have failed. It sorts numbers.
func (k *Keyring) Destroy(numbers []chain.BlobNumber) error {
	slices.Sort(numbers)
	for some := range slices.Chunk(numbers, destroyBatch) {
		if err := k.destroySome(some); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keyring) destroySome(numbers []chain.BlobNumber) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	t := k.table.Load()
	var bySide [len(k.sides)][]chain.BlobNumber
	for _, number := range numbers {
		n := pagekeys.Of(number)
		side := t.Page(n).Side
		bySide[side] = append(bySide[side], number)
		k.touched[n] = true
		if !k.onBothSides[n] {
			continue
		}
		if err := k.clearUnused(side.Other(), number, 1); err != nil {
			return err
		}
	}
	for side, some := range bySide {
		if err := k.sides[side].Scatter(some, func(_ int, slot []byte) { clear(slot) }); err != nil {
			return err
		}
	}
	return k.sync()
}

// Import durably stores secrets from another keyring, in slots that this one never leases. It is for a keyring that has not been rotated.
func (k *Keyring) Import(numbers []chain.BlobNumber, secret func(i int) []byte) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	t := k.table.Load()
	if t.Wrapped.Version != 1 || len(k.sides[1].Ranges()) > 0 {
		return errors.New("import secrets: the keyring is not a new one")
	}
	err := k.sides[0].Scatter(numbers, func(i int, slot []byte) {
		copy(slot, secret(i))
		page := t.Page(pagekeys.Of(numbers[i]))
		page.Key.Mask(numbers[i], (*[secretSize]byte)(slot))
	})
	if err != nil {
		return err
	}
	return k.sides[0].Sync()
}

// Close waits for a lease that is being filled. No other call may be under way or follow.
func (k *Keyring) Close() error {
	k.awaitRefill()
	err := k.pair.Close()
	for _, side := range k.sides {
		if side != nil {
			err = errors.Join(err, side.Close())
		}
	}
	return err
}
