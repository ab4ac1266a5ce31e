package blobstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Leases start small, so that an idle store stays small, and double from there.
const (
	minLease = 1 << 8
	maxLease = 1 << 16
)

// A keyring hands out secrets that are already durable.
type keyring struct {
	slots *slots
	pair  *pair

	// writing is held from a write until its sync. The kernel reports a failed
	// sync once, so another caller's sync must not take that report away.
	writing sync.Mutex

	mu      sync.Mutex
	next    chain.BlobNumber // the slot that take gives next
	end     chain.BlobNumber // the slot after the last lease
	leases  []lease          // from the oldest that has an unsettled slot
	refill  *refill          // the one under way
	orphans []chain.BlobNumber
}

type lease struct {
	first, end chain.BlobNumber
	since      uint64
	unsettled  int // slots that are neither staged nor zeroed
}

type refill struct {
	done chan struct{}
	err  error
}

func openKeyring(o Options) (*keyring, error) {
	pair, err := openPair(o)
	if err != nil {
		return nil, err
	}
	slots, err := openSlots(o.Disk, o.KeysDir, "keyring", int64(len(secret{})), o.ReadOnly)
	if err != nil {
		return nil, errors.Join(err, pair.Close())
	}
	end := pair.keys.state.End
	return &keyring{slots: slots, pair: pair, next: end, end: end}, nil
}

func (k *keyring) secret(number chain.BlobNumber) (s secret) {
	copy(s[:], k.slots.get(number))
	return s
}

func (k *keyring) take() (chain.BlobNumber, secret, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.next == k.end {
		r := k.startRefill()
		k.mu.Unlock()
		<-r.done
		k.mu.Lock()
		if r.err != nil {
			return 0, secret{}, fmt.Errorf("lease secrets: %w", r.err)
		}
	}
	number := k.next
	k.next++
	if last := k.leases[len(k.leases)-1]; number == last.first+(last.end-last.first)/2 {
		k.startRefill()
	}
	s := k.secret(number)
	if s.isZero() {
		return 0, s, fmt.Errorf("slot %d of the keyring has lost its secret", number)
	}
	return number, s, nil
}

// startRefill is called with mu held.
func (k *keyring) startRefill() *refill {
	if k.refill != nil {
		return k.refill
	}
	r, size := &refill{done: make(chan struct{})}, chain.BlobNumber(minLease)
	if len(k.leases) > 0 {
		last := k.leases[len(k.leases)-1]
		size = min(2*(last.end-last.first), maxLease)
	}
	k.refill = r
	fresh := lease{first: k.end, end: k.end + size, since: k.pair.position(), unsettled: int(size)}
	go func() {
		r.err = k.fill(fresh)
		k.mu.Lock()
		if k.refill = nil; r.err == nil {
			k.leases, k.end = append(k.leases, fresh), fresh.end
		}
		k.mu.Unlock()
		close(r.done)
	}()
	return r
}

func (k *keyring) fill(fresh lease) error {
	if err := k.destroyOrphans(); err != nil {
		return err
	}
	k.writing.Lock()
	defer k.writing.Unlock()
	secrets := make([]byte, fresh.unsettled*len(secret{}))
	defer clear(secrets)
	if _, err := rand.Read(secrets); err != nil {
		return err
	}
	if err := k.slots.put(fresh.first, secrets); err != nil {
		return err
	}
	if err := k.slots.sync(); err != nil {
		return err
	}

	k.mu.Lock()
	oldest := fresh
	if i := slices.IndexFunc(k.leases, func(l lease) bool { return l.unsettled > 0 }); i >= 0 {
		oldest, k.leases = k.leases[i], k.leases[i:]
	}
	k.mu.Unlock()
	return k.pair.advance(oldest.first, fresh.end, oldest.since)
}

// settle notes slots that no sweep need look at: they are owned, or zero.
func (k *keyring) settle(count int, number func(int) chain.BlobNumber) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range count {
		for j, n := len(k.leases)-1, number(i); j >= 0; j-- {
			if n >= k.leases[j].first {
				k.leases[j].unsettled--
				break
			}
		}
	}
}

// settled returns the number before which every slot is owned or zero.
func (k *keyring) settled() chain.BlobNumber {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.leases) > 0 {
		return k.leases[0].first
	}
	return k.end
}

// destroy is the only code that overwrites secrets. It overwrites a slot that
// reads as zero too, since an earlier sync of those zeros may have failed.
func (k *keyring) destroy(numbers []chain.BlobNumber) error {
	slices.Sort(numbers)
	for len(numbers) > 0 {
		some := numbers[:min(len(numbers), shredBatch)]
		numbers = numbers[len(some):]
		k.writing.Lock()
		err := k.slots.scatter(some, func(_ int, slot []byte) { clear(slot) })
		if err == nil {
			err = k.slots.sync()
		}
		k.writing.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// orphan marks secrets that sealed nothing on any disk. They go with the next
// lease, so that a refused call costs no sync.
func (k *keyring) orphan(numbers []chain.BlobNumber) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.orphans = append(k.orphans, numbers...)
}

func (k *keyring) destroyOrphans() error {
	k.mu.Lock()
	orphans := k.orphans
	k.orphans = nil
	k.mu.Unlock()
	if err := k.destroy(orphans); err != nil {
		k.orphan(orphans)
		return err
	}
	k.settle(len(orphans), func(i int) chain.BlobNumber { return orphans[i] })
	return nil
}

// quiesce waits for a refill under way. Nothing may call take meanwhile.
func (k *keyring) quiesce() {
	k.mu.Lock()
	r := k.refill
	k.mu.Unlock()
	if r != nil {
		<-r.done
	}
}

func (k *keyring) close() error {
	k.quiesce()
	return errors.Join(k.slots.Close(), k.pair.Close())
}
