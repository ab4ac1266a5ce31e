// Package rotation makes erasures reach the copies of a ledger's keys. It knows
// which erasures wait for a rotation, has the keyring make one, and records that in the chain.
package rotation

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// ErrMayBeCopy refuses a change to a root that the original may depend on.
var ErrMayBeCopy = errors.New("this folder may be a copy, and its root key may be the original's; " +
	"`lacuna adopt --moved` or `lacuna adopt --copy` says which it is")

// Rotator is safe for concurrent use.
type Rotator struct {
	ledger    *ledger.Ledger
	mayBeCopy func() bool

	rotating sync.Mutex // so that the entries are in the order of the rotations
}

// New returns the rotator of a ledger. mayBeCopy is asked before each change to a root outside the keys folder.
func New(l *ledger.Ledger, mayBeCopy func() bool) *Rotator {
	return &Rotator{ledger: l, mayBeCopy: mayBeCopy}
}

// Done is a rotation or a move, with its entry.
type Done struct {
	keyring.Rotated
	Entry *chain.Entry
}

// Rotate gives new keys to the pages that lost a secret, and destroys the root's earlier versions.
func (r *Rotator) Rotate(ctx context.Context, who chain.Principal) (Done, error) {
	if err := r.checkOriginal(); err != nil {
		return Done{}, err
	}
	return r.run(ctx, who, r.ledger.Keys().Rotate)
}

// Move is a rotation to a new root in the configured home.
func (r *Rotator) Move(ctx context.Context, who chain.Principal) (Done, error) {
	if err := r.checkOriginal(); err != nil {
		return Done{}, err
	}
	return r.run(ctx, who, r.ledger.Keys().Move)
}

// Detach gives a copy a root of its own, and leaves the original's alone. A root in the keys folder was copied with it, and stays.
func (r *Rotator) Detach(ctx context.Context, who chain.Principal) error {
	if !r.ledger.Keys().Status().Outside {
		return nil
	}
	_, err := r.run(ctx, who, r.ledger.Keys().Detach)
	return err
}

func (r *Rotator) checkOriginal() error {
	if r.ledger.Keys().Status().Outside && r.mayBeCopy() {
		return ErrMayBeCopy
	}
	return nil
}

// run records a rotation only once it is over. If a crash comes between, its erasures stay due and get another.
func (r *Rotator) run(ctx context.Context, who chain.Principal, rotate func(context.Context) (keyring.Rotated, error)) (Done, error) {
	r.rotating.Lock()
	defer r.rotating.Unlock()
	through, err := r.shreddedThrough(ctx)
	if err != nil {
		return Done{}, err
	}
	rotated, err := rotate(ctx)
	if err != nil {
		return Done{}, err
	}
	rotation := &entryv1.Rotation{Through: uint64(through), Outside: rotated.Status.Outside}
	if rotation.GetOutside() {
		rotation.FirstProtectedBlob = uint64(r.FirstProtected())
	}
	draft := records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Rotation{Rotation: rotation}}}
	e, err := r.ledger.Record(context.WithoutCancel(ctx), who, draft)
	if err != nil {
		return Done{}, fmt.Errorf("the keys were rotated, but that could not be recorded: %w", err)
	}
	return Done{rotated, e}, nil
}

// FirstProtected returns the first blob that a rotation of an outside root reaches in every copy of the keys.
// The blobs from before a restore are in the keys of the machine that was lost, too.
func (r *Rotator) FirstProtected() chain.BlobNumber {
	return max(r.ledger.Keys().Status().FirstProtected, r.ledger.Lineage().Current().FirstBlob)
}
