package keyring

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

// Leases start small, so that an idle store stays small, and double from there.
const (
	MinLease = 1 << 8
	maxLease = 1 << 16
)

// A lease is a range of slots that were filled with one sync.
type lease struct {
	first, end chain.BlobNumber
	since      uint64 // the data's position when it was made
	pending    int    // how many of its slots are neither owned nor destroyed
}

// A refill makes the next lease in the background.
type refill struct {
	end  chain.BlobNumber
	done chan struct{}
	err  error
}

// Take returns an unused secret that is already durable. Its slot is pending until Resolve or Discard.
func (k *Keyring) Take() (chain.BlobNumber, Secret, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.next == k.end {
		if err := k.awaitLease(); err != nil {
			return 0, Secret{}, err
		}
	}
	number := k.next
	k.next++
	if last := k.leases[len(k.leases)-1]; number == last.first+(last.end-last.first)/2 {
		k.startRefill()
	}
	s := k.Secret(number)
	if s.IsZero() {
		return 0, s, fmt.Errorf("slot %d of the keyring has lost its secret", number)
	}
	return number, s, nil
}

// awaitLease is called with mu held, and gives it up until the next lease is filled.
func (k *Keyring) awaitLease() error {
	r := k.startRefill()
	k.mu.Unlock()
	<-r.done
	k.mu.Lock()
	return r.err
}

// startRefill is called with mu held.
func (k *Keyring) startRefill() *refill {
	if k.refill != nil {
		return k.refill
	}
	// A lease ends with a page, so that no page is filled while a rotation copies it.
	end := pagekeys.Of(k.end + k.nextLeaseSize()).First()
	fresh := lease{first: k.end, end: end, since: k.pair.position(), pending: int(end - k.end)}
	r := &refill{end: end, done: make(chan struct{})}
	k.refill = r
	go func() {
		defer close(r.done)
		r.err = k.fill(fresh)
		if !errors.Is(r.err, errNotGranted) {
			r.err = k.FillFailure.Keep("lease secrets", r.err)
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.refill = nil
		if r.err == nil {
			k.leases = append(k.leases, fresh)
			k.end = fresh.end
		}
	}()
	return r
}

// nextLeaseSize is called with mu held.
func (k *Keyring) nextLeaseSize() chain.BlobNumber {
	if len(k.leases) == 0 {
		return MinLease
	}
	last := k.leases[len(k.leases)-1]
	return min(2*(last.end-last.first), maxLease)
}

// leaseWholePage returns the slot after the last lease, once that begins a page. It need not after format 1 or SkipTo.
func (k *Keyring) leaseWholePage() (chain.BlobNumber, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.end%pagekeys.PageSlots != 0 {
		if k.isMember() {
			return 0, errors.New("this member has not been given all the secrets of its last page yet")
		}
		if err := k.awaitLease(); err != nil {
			return 0, err
		}
	}
	return k.end, nil
}

// limitLeases keeps leases from passing a slot until the table is stored, and returns the end of the last lease and that slot.
// With ahead it leaves room for two more, so that appends do not wait for a rotation.
func (k *Keyring) limitLeases(ahead bool) (leased, limit chain.BlobNumber) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.limit = k.end
	if k.refill != nil {
		k.limit = k.refill.end
	}
	if ahead {
		k.limit += min(3*k.nextLeaseSize(), 2*maxLease)
	}
	return k.end, k.limit
}

func (k *Keyring) fill(fresh lease) error {
	k.mu.Lock()
	limit := k.limit
	k.mu.Unlock()
	if fresh.end > limit {
		if err := k.storeIfUnstored(); err != nil {
			return err
		}
	}
	if err := k.destroyDiscarded(); err != nil {
		return err
	}
	oldest := k.oldestPending(fresh)
	if k.isMember() {
		// The range is committed first, so that no two leaders ever draw secrets for one slot.
		if err := k.options.Grant(Grant{First: fresh.first, End: fresh.end, Closed: oldest.first, ClosedSince: oldest.since}); err != nil {
			return fmt.Errorf("%w: %w", errNotGranted, err)
		}
	}
	k.writing.Lock()
	defer k.writing.Unlock()
	// Random bytes unwrap to a random secret, so a lease wraps nothing.
	secrets := make([]byte, fresh.pending*secretSize)
	defer clear(secrets)
	rand.Read(secrets) // it never returns an error
	if err := k.sides[0].Put(fresh.first, secrets); err != nil {
		return err
	}
	if err := k.sides[0].Sync(); err != nil {
		return err
	}
	t := k.table.Load().Clone()
	t.List(slots.Range{First: fresh.first, End: fresh.end})
	k.table.Store(t)

	if k.isMember() {
		return k.advanceEnd(fresh.end)
	}
	return k.pair.advance(oldest.first, fresh.end, oldest.since)
}

// oldestPending forgets the leases before the oldest that has a pending slot, and returns that one, or else the fresh one.
func (k *Keyring) oldestPending(fresh lease) lease {
	k.mu.Lock()
	defer k.mu.Unlock()
	i := slices.IndexFunc(k.leases, func(l lease) bool { return l.pending > 0 })
	if i < 0 {
		return fresh
	}
	k.leases = k.leases[i:]
	return k.leases[0]
}

// awaitRefill waits for a refill under way. Nothing may call Take meanwhile.
func (k *Keyring) awaitRefill() {
	k.mu.Lock()
	r := k.refill
	k.mu.Unlock()
	if r != nil {
		<-r.done
	}
}

// Resolve notes that slots are no longer pending: a stored blob owns each, or it was destroyed.
func (k *Keyring) Resolve(numbers ...chain.BlobNumber) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, number := range numbers {
		for i := len(k.leases) - 1; i >= 0; i-- {
			if number >= k.leases[i].first {
				k.leases[i].pending--
				break
			}
		}
	}
}

// Floor returns a number before which no slot is pending.
func (k *Keyring) Floor() chain.BlobNumber {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.isMember() {
		return k.swept
	}
	if len(k.leases) > 0 {
		return k.leases[0].first
	}
	return k.end
}

// Discard gives up secrets that sealed nothing on any disk. They are destroyed
// with the next lease, so that a refused call costs no sync.
func (k *Keyring) Discard(numbers []chain.BlobNumber) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.discarded = append(k.discarded, numbers...)
}

func (k *Keyring) destroyDiscarded() error {
	k.mu.Lock()
	numbers := k.discarded
	k.discarded = nil
	k.mu.Unlock()
	if err := k.Destroy(numbers); err != nil {
		k.Discard(numbers)
		return err
	}
	k.Resolve(numbers...)
	return nil
}

// LeftPending returns the range of slots that the last run may have left pending,
// and the position from which blobs may own them. It must come before any Take.
func (k *Keyring) LeftPending() (first, end chain.BlobNumber, since uint64) {
	state := k.pair.keys.state
	return state.Floor, state.End, state.Since
}

// Unused returns the slots that were discarded or never taken, and reports whether this
// run has leases in which no other slot is pending. No Take may be under way or follow.
func (k *Keyring) Unused() (numbers []chain.BlobNumber, ok bool) {
	k.awaitRefill()
	if k.isMember() {
		return nil, false // only the cluster closes a lease
	}
	numbers = slices.Clone(k.discarded)
	for number := k.next; number < k.end; number++ {
		numbers = append(numbers, number)
	}
	pending := 0
	for _, l := range k.leases {
		pending += l.pending
	}
	return numbers, len(k.leases) > 0 && pending == len(numbers)
}

// EndLeases stores durably that no slot is pending. The caller has destroyed all that were.
func (k *Keyring) EndLeases() error { return k.pair.advance(k.end, k.end, k.pair.position()) }

// SkipTo makes first the number that Take gives next, in a keyring that has given none.
func (k *Keyring) SkipTo(first chain.BlobNumber) error {
	if len(k.leases) > 0 || first < k.end {
		return errors.New("skip blob numbers: the store has used some")
	}
	k.next = first
	k.end = first
	return k.pair.advance(first, first, k.pair.position())
}
