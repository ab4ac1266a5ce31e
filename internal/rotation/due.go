package rotation

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Last returns the entry of the last rotation, or nil.
func (r *Rotator) Last() (*chain.Entry, error) {
	past := r.ledger.Past()
	for seq := range past.OfKind(chain.KindRotation, true) {
		e, err := r.ledger.Entry(seq)
		if err != nil {
			return nil, err
		}
		return e, nil
	}
	return nil, past.Err()
}

// Covering returns the first rotation that began after an erasure was shredded.
func (r *Rotator) Covering(erasure chain.Seq) (_ chain.Seq, found bool, _ error) {
	past := r.ledger.Past()
	var later []chain.Seq
	for seq := range past.OfKind(chain.KindRotation, true) {
		if seq < erasure {
			break
		}
		later = append(later, seq)
	}
	for _, seq := range slices.Backward(later) {
		e, err := r.ledger.Entry(seq)
		if err != nil {
			return 0, false, err
		}
		if chain.Seq(e.Record.GetRotation().GetThrough()) > erasure {
			return seq, true, past.Err()
		}
	}
	return 0, false, past.Err()
}

// Due is what waits for a rotation.
type Due struct {
	// Oldest is the first erasure or expiry that no rotation has followed, or 0.
	Oldest chain.Seq
	// Erasures counts the erasures among them.
	Erasures uint64
}

// Due leaves out what was shredded before this keyring had a root: in format 1, or before a restore. No rotation reaches those copies.
func (r *Rotator) Due() (Due, error) {
	last, err := r.Last()
	if err != nil {
		last = nil // more is due then, and the next rotation has an entry that reads
	}
	from := r.ledger.Lineage().Current().First
	if last != nil {
		from = max(from, chain.Seq(last.Record.GetRotation().GetThrough()))
	}
	past := r.ledger.Past()
	for upgrade := range past.OfKind(chain.KindUpgrade, false) {
		from = max(from, upgrade)
	}
	var due Due
	for seq := range past.Erasures(true) {
		if seq < from {
			break
		}
		due.Oldest = seq
		due.Erasures++
	}
	for seq := range past.OfKind(chain.KindExpiry, true) {
		if seq < from {
			break
		}
		if due.Oldest == 0 || seq < due.Oldest {
			due.Oldest = seq
		}
	}
	return due, past.Err()
}

// CheckShredded fails if a rotation would not cover this erasure or expiry yet.
func (r *Rotator) CheckShredded(ctx context.Context, seq chain.Seq) error {
	through, err := r.shreddedThrough(ctx)
	if err == nil && through <= seq {
		return fmt.Errorf("the secrets that entry %d lists are not all destroyed yet, and a rotation must come after that", through)
	}
	return err
}

// shreddedThrough returns a seq before which every erasure and expiry has lost its secrets in this keyring.
// An erasure that only waits for a store has.
func (r *Rotator) shreddedThrough(ctx context.Context) (chain.Seq, error) {
	size := r.ledger.Size()
	open, err := r.ledger.Unshredded(ctx)
	if err != nil {
		return 0, err
	}
	for _, seq := range open {
		if seq < size && !r.isShredded(ctx, seq) {
			return seq, nil
		}
	}
	return size, ctx.Err()
}

// isShredded does not take an entry that cannot be read, or a slot whose file is missing, for a secret that is gone.
func (r *Rotator) isShredded(ctx context.Context, seq chain.Seq) bool {
	keys := r.ledger.Keys()
	for e, err := range r.ledger.Parts(ctx, seq) {
		if err != nil {
			return false
		}
		for id := range e.Shreds() {
			// A restore makes no slot for an upload that had expired.
			if keys.HasSecret(id.Number) || e.Kind() == chain.KindErasure && !keys.HasSlot(id.Number) {
				return false
			}
		}
	}
	return true
}
