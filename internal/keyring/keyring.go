// Package keyring keeps one secret for each blob, in a slot that is overwritten with zeros to destroy it.
//
// Secrets are drawn and synced ahead of use, a lease at a time, so that sealing a blob waits for no disk.
// A slot is pending from its lease until a stored blob owns it or it is destroyed. After a crash, only
// the slots that may have been pending need be looked at. docs/storage.md describes the files.
package keyring

import (
	"errors"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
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
}

// Keyring is safe for concurrent use.
type Keyring struct {
	slots *slots.Array
	pair  *pair

	// writing is held from a write until its sync. The kernel reports a failed
	// sync once, so another caller's sync must not take that report away.
	writing sync.Mutex

	mu        sync.Mutex
	next      chain.BlobNumber // the slot that Take gives next
	end       chain.BlobNumber // the slot after the last lease
	leases    []lease          // from the oldest that has a pending slot
	refill    *refill          // the one under way
	discarded []chain.BlobNumber
}

// Open checks that the keys and the data are a pair, and writes nothing.
func Open(o Options) (*Keyring, error) {
	pair, err := openPair(o)
	if err != nil {
		return nil, err
	}
	array, err := slots.Open(o.Disk, o.KeysDir, "keyring", int64(len(Secret{})), o.ReadOnly)
	if err != nil {
		return nil, errors.Join(err, pair.Close())
	}
	end := pair.keys.state.End
	return &Keyring{slots: array, pair: pair, next: end, end: end}, nil
}

// Secret returns what a blob's slot holds, or zeros if there is no such slot.
func (k *Keyring) Secret(number chain.BlobNumber) (s Secret) {
	copy(s[:], k.slots.Get(number))
	return s
}

// HasSlot reports whether a file reaches as far as a blob's slot.
func (k *Keyring) HasSlot(number chain.BlobNumber) bool { return k.slots.Get(number) != nil }

// Ranges returns the slots that each file holds, in no order.
func (k *Keyring) Ranges() []slots.Range { return k.slots.Ranges() }

// Destroy is the only code that overwrites secrets. It overwrites a slot that reads as
// zero too, since an earlier sync of those zeros may have failed. It sorts numbers.
func (k *Keyring) Destroy(numbers []chain.BlobNumber) error {
	slices.Sort(numbers)
	for some := range slices.Chunk(numbers, destroyBatch) {
		k.writing.Lock()
		err := k.slots.Scatter(some, func(_ int, slot []byte) { clear(slot) })
		if err == nil {
			err = k.slots.Sync()
		}
		k.writing.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// Import durably stores secrets from another keyring, in slots that this one never leases.
func (k *Keyring) Import(numbers []chain.BlobNumber, secret func(i int) []byte) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	if err := k.slots.Scatter(numbers, func(i int, slot []byte) { copy(slot, secret(i)) }); err != nil {
		return err
	}
	return k.slots.Sync()
}

// Close waits for a lease that is being filled. No other call may be under way or follow.
func (k *Keyring) Close() error {
	k.awaitRefill()
	return errors.Join(k.slots.Close(), k.pair.Close())
}
