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
	forget := map[chain.BlobNumber]sharedKeys{}
	var refusal error
	for _, id := range ids {
		if err := s.confirm(id); err != nil {
			refusal = fmt.Errorf("shred blob %d: %w", id.Number, err)
			continue
		}
		if s.shared.isUnshared(id.Number) {
			if b, err := s.open(id.Number); err == nil {
				forget[id.Number] = s.shared.keysOf(&b)
			}
		}
		numbers = append(numbers, id.Number)
	}
	if err := s.keys.Destroy(numbers); err != nil {
		return err
	}
	s.shared.forget(forget, numbers)

	for some := range slices.Chunk(numbers, wipeBatch) {
		if err := s.wipe(some); err != nil {
			return err
		}
	}
	return refusal
}

// wipeBatch is how many blobs are wiped before a Flush that waits has its turn.
const wipeBatch = 1 << 14

// confirm makes sure that overwriting a blob's slot costs no other blob its secret.
func (s *Store) confirm(id chain.BlobID) error {
	if !s.keys.HasSlot(id.Number) {
		return errors.New("the keyring has no such slot, so a file of it is missing or cut short")
	}
	if secret := s.keys.Secret(id.Number); secret.IsZero() || secret.KeyCheck() == id.KeyCheck {
		return nil
	}
	// A secret that fails its check and opens nothing is this blob's, damaged or
	// half overwritten, and what is left of it would still help a guess.
	_, err := s.open(id.Number)
	if err == nil {
		return errors.New("its slot holds the secret of another blob")
	} else if IsLoss(err) {
		return nil
	}
	return err
}

// Discard gives up blobs from Seal whose envelopes reached no disk.
func (s *Store) Discard(numbers ...chain.BlobNumber) { s.keys.Discard(numbers) }

// Unswept returns the position from which Sweep must be told of blobs.
func (s *Store) Unswept() (since uint64) {
	_, _, since = s.keys.LeftPending()
	return since
}

// Sweep destroys the secrets that the last run leased and nothing owns, such
// as those of a torn write. It is for a store that has sealed nothing since
// Open. owned yields every blob that was staged from position Unswept on.
func (s *Store) Sweep(owned iter.Seq2[chain.BlobNumber, error]) error {
	if err := s.Mend(); err != nil {
		return err
	}
	first, end, _ := s.keys.LeftPending()
	if first == end {
		return nil
	}
	isOwned := make([]bool, end-first)
	for number, err := range owned {
		if err != nil {
			return err
		}
		if number >= first && number < end {
			isOwned[number-first] = true
		}
	}
	var unowned []chain.BlobNumber
	for number := first; number < end; number++ {
		// A blob that reached the packs has an owner, even if damage hides it.
		if _, located := s.packs.locate(number); !isOwned[number-first] && !located {
			unowned = append(unowned, number)
		}
	}
	return s.retire(unowned)
}

// Retire ends a run in which every sealed blob was staged or discarded. It
// destroys the secrets that went unused, so that the next Sweep has no work.
// Only Close may follow.
func (s *Store) Retire() error {
	unused, ok := s.keys.Unused()
	if !ok {
		return nil // nothing to do, or a blob's fate is unknown until the next Sweep
	}
	return s.retire(unused)
}

// Abandon destroys the secrets, and any files, of blobs that nothing owns or ever will. It sorts unowned.
func (s *Store) Abandon(unowned []chain.BlobNumber) error {
	if err := s.keys.Destroy(unowned); err != nil {
		return err
	}
	return s.large.remove(unowned)
}

func (s *Store) retire(unowned []chain.BlobNumber) error {
	if err := s.Abandon(unowned); err != nil {
		return err
	}
	return s.keys.EndLeases()
}
