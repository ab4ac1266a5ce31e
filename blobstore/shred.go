package blobstore

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Shred destroys the blobs' secrets, durably, and then their sealed bytes. It
// needs no content, and can be repeated.
// One blob that cannot be shredded does not spare the others.
func (s *Store) Shred(ids []chain.BlobID) error {
	numbers := make([]chain.BlobNumber, 0, len(ids))
	var forget []sharedKey
	var refusal error
	for _, id := range ids {
		if err := s.confirm(id); err != nil {
			refusal = fmt.Errorf("shred blob %d: %w", id.Number, err)
			continue
		}
		if s.shared.isDoomed(id.Number) {
			if b, flags, err := s.open(id.Number); err == nil {
				forget = append(forget, s.shared.key(flags.sharing(), b.Digest))
			}
		}
		numbers = append(numbers, id.Number)
	}
	if err := s.keys.destroy(numbers); err != nil {
		return err
	}
	s.shared.forget(forget, numbers)

	for some := range slices.Chunk(numbers, shredBatch) {
		if err := s.wipe(some); err != nil {
			return err
		}
	}
	return refusal
}

// shredBatch is how many blobs are shredded before a lease or a Flush that waits has its turn.
const shredBatch = 1 << 14

// confirm makes sure that overwriting a blob's slot costs no other blob its secret.
func (s *Store) confirm(id chain.BlobID) error {
	if s.keys.slots.get(id.Number) == nil {
		return errors.New("the keyring has no such slot, so a file of it is missing or cut short")
	}
	if secret := s.keys.secret(id.Number); secret.isZero() || secret.keyCheck() == id.KeyCheck {
		return nil
	}
	// A secret that fails its check and opens nothing is this blob's, damaged or
	// half overwritten, and what is left of it would still help a guess.
	_, _, err := s.open(id.Number)
	if err == nil {
		return errors.New("its slot holds the secret of another blob")
	} else if IsLoss(err) {
		return nil
	}
	return err
}

// Discard gives up blobs from Seal whose records reached no disk.
func (s *Store) Discard(numbers ...chain.BlobNumber) { s.keys.orphan(numbers) }

// Unswept returns the position from which Sweep must be told of blobs.
func (s *Store) Unswept() (since uint64) { return s.keys.pair.keys.state.Since }

// Sweep destroys the secrets that the last run leased and nothing owns, such
// as those of a torn write. It is for a store that has sealed nothing since
// Open. owned yields every blob that was staged from position Unswept on.
func (s *Store) Sweep(owned iter.Seq2[chain.BlobNumber, error]) error {
	if err := s.mend(); err != nil {
		return err
	}
	state := s.keys.pair.keys.state
	if state.Floor == state.End {
		return nil
	}
	isOwned := make([]bool, state.End-state.Floor)
	for number, err := range owned {
		if err != nil {
			return err
		}
		if number >= state.Floor && number < state.End {
			isOwned[number-state.Floor] = true
		}
	}
	var unowned []chain.BlobNumber
	for number := state.Floor; number < state.End; number++ {
		// A blob that reached the packs has an owner, even if damage hides it.
		if _, located := s.packs.locate(number); !isOwned[number-state.Floor] && !located {
			unowned = append(unowned, number)
		}
	}
	return s.retire(unowned)
}

// Retire ends a run in which every sealed blob was staged or discarded. It
// destroys the secrets that went unused, so that the next Sweep has no work.
// Only Close may follow.
func (s *Store) Retire() error {
	k := s.keys
	k.quiesce()
	unused := k.orphans
	for number := k.next; number < k.end; number++ {
		unused = append(unused, number)
	}
	unsettled := 0
	for _, l := range k.leases {
		unsettled += l.unsettled
	}
	if len(k.leases) == 0 || unsettled != len(unused) {
		return nil // nothing to do, or a blob's fate is unknown until the next Sweep
	}
	return s.retire(unused)
}

func (s *Store) retire(unowned []chain.BlobNumber) error {
	if err := s.keys.destroy(unowned); err != nil {
		return err
	}
	if err := s.large.remove(unowned); err != nil {
		return err
	}
	return s.keys.pair.advance(s.keys.end, s.keys.end, s.keys.pair.position())
}
