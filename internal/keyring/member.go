package keyring

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

// In a cluster the leader draws each secret, and the other members are given it. A member's keyring
// fills its slots in order and only once: nothing is written before the end of what it has, but
// zeros. So no delivery brings a destroyed secret back. The slots before the pair's Floor have been swept.

// A Grant is a lease that the cluster must agree to before its secrets are drawn.
type Grant struct {
	First, End chain.BlobNumber
	// No slot before Closed is pending, and no blob from it on was staged before the position ClosedSince.
	Closed      chain.BlobNumber
	ClosedSince uint64
}

var errNotGranted = errors.New("the cluster granted no lease of secrets")

// deliverySize is the most slots in one delivery.
const deliverySize = maxLease

func (k *Keyring) isMember() bool { return k.options.Grant != nil }

// End returns the slot after the last that was leased, delivered or passed over.
func (k *Keyring) End() chain.BlobNumber {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.end
}

// AbandonLeases gives up every lease, and makes the next begin at a slot that no leader has had.
func (k *Keyring) AbandonLeases(first chain.BlobNumber) {
	k.awaitRefill()
	k.storing.Lock()
	defer k.storing.Unlock()
	k.passOver(first)
}

// passOver leaves Take nothing before a slot. It is called with storing held.
func (k *Keyring) passOver(end chain.BlobNumber) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.end = max(k.end, end)
	k.next = k.end
	k.leases = nil
	k.discarded = nil
}

// Deliveries yields the secrets from a slot on, for Deliver. Each is cleared when the
// next is asked for. The last is empty, and says where the keyring ends.
func (k *Keyring) Deliveries(from chain.BlobNumber) iter.Seq2[chain.BlobNumber, []byte] {
	return func(yield func(chain.BlobNumber, []byte) bool) {
		end := k.End()
		for part := range k.Windows(from, end) {
			secrets := make([]byte, 0, int(part.End-part.First)*secretSize)
			for number := part.First; number < part.End; number++ {
				secret := k.Secret(number)
				secrets = append(secrets, secret[:]...)
			}
			more := yield(part.First, secrets)
			clear(secrets)
			if !more {
				return
			}
		}
		yield(end, nil)
	}
}

// Windows yields, in order and a few at a time, the slots in a range that the files hold. A restore skips billions.
func (k *Keyring) Windows(from, to chain.BlobNumber) iter.Seq[slots.Range] {
	return func(yield func(slots.Range) bool) {
		files := k.Ranges()
		slices.SortFunc(files, func(a, b slots.Range) int { return cmp.Compare(a.First, b.First) })
		for _, file := range files {
			last := min(file.End, to)
			for first := max(file.First, from); first < last; {
				end := min(first-first%deliverySize+deliverySize, last)
				if !yield(slots.Range{First: first, End: end}) {
					return
				}
				first = end
			}
		}
	}
}

// Deliver durably stores secrets from another member, but for the slots that this keyring is past. It overwrites secrets.
func (k *Keyring) Deliver(first chain.BlobNumber, secrets []byte) error {
	defer clear(secrets)
	if len(secrets)%secretSize != 0 {
		return errors.New("deliver secrets: the last is cut short")
	}
	end := first + chain.BlobNumber(len(secrets)/secretSize)
	// A lease that this member was granted as the leader must not land on top of the delivery.
	k.awaitRefill()
	// No rotation changes the table meanwhile, so a start finds the keys that these are wrapped in.
	k.storing.Lock()
	defer k.storing.Unlock()
	had := k.End()
	if end <= had {
		return nil
	}
	if first < had {
		secrets = secrets[int(had-first)*secretSize:]
		first = had
	}
	if err := k.store(); err != nil {
		return err
	}
	err := k.putDelivered(slots.Range{First: first, End: end}, secrets)
	if err := k.FillFailure.Keep("deliver secrets", err); err != nil {
		return err
	}
	k.passOver(end)
	return nil
}

func (k *Keyring) putDelivered(into slots.Range, secrets []byte) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	t := k.table.Load().Clone()
	if len(secrets) > 0 {
		t.List(into)
	}
	for number := into.First; number < into.End; number++ {
		page := t.Page(pagekeys.Of(number))
		page.Key.Mask(number, (*[secretSize]byte)(secrets[int(number-into.First)*secretSize:]))
	}
	if err := k.sides[0].Put(into.First, secrets); err != nil {
		return err
	}
	if err := k.sides[0].Sync(); err != nil {
		return err
	}
	k.table.Store(t)
	return k.advanceEnd(into.End)
}

// advanceEnd is called with writing held.
func (k *Keyring) advanceEnd(end chain.BlobNumber) error {
	state := k.pair.keys.state
	return k.pair.advance(state.Floor, max(state.End, end), state.Since)
}

// BeginSweep refuses every later delivery to the slots before closed. It returns the first that
// is not swept yet, and the position from which blobs may own it.
func (k *Keyring) BeginSweep(closed chain.BlobNumber) (first chain.BlobNumber, since uint64) {
	if k.End() < closed {
		k.AbandonLeases(closed)
	}
	k.writing.Lock()
	defer k.writing.Unlock()
	return k.pair.keys.state.Floor, k.pair.keys.state.Since
}

// EndSweep stores durably that every slot before closed is owned or zero.
func (k *Keyring) EndSweep(closed chain.BlobNumber, since uint64) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	if err := k.pair.advance(closed, max(k.pair.keys.state.End, closed), since); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.swept = closed
	return nil
}
