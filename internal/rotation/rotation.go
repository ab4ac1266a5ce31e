// Package rotation makes erasures reach the copies of a ledger's keys. It knows
// which erasures wait for a rotation, has the keyring make one, and records that in the chain.
// In a cluster each member rotates its own keys, and the leader records what is true of them all.
package rotation

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/protobuf/proto"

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

	changing sync.Mutex
	last     *Done // the last change of this keyring since the start
}

// New returns the rotator of a ledger. mayBeCopy is asked before each change to a root outside the keys folder.
func New(l *ledger.Ledger, mayBeCopy func() bool) *Rotator {
	return &Rotator{ledger: l, mayBeCopy: mayBeCopy}
}

// Done is a rotation or a move of this keyring.
type Done struct {
	keyring.Rotated
	// Reach is what an entry can say of this keyring. It must not be changed.
	Reach *entryv1.Rotation
	// Entry is nil until it is recorded.
	Entry *chain.Entry
}

// Others has the other members of a cluster call RotateOwn, and returns what an entry can say of each keyring but this one.
type Others func(ctx context.Context, anew bool) ([]*entryv1.Rotation, error)

// Alone is the Others of a single daemon.
func Alone(context.Context, bool) ([]*entryv1.Rotation, error) { return nil, nil }

// Rotate rotates every member's keys. It records that only once it is over: if a crash comes between, the erasures stay due.
//
// This keyring comes first. So a member that is added meanwhile is given no secret that the entry covers.
func (r *Rotator) Rotate(ctx context.Context, who chain.Principal, others Others, anew bool) (Done, error) {
	r.rotating.Lock()
	defer r.rotating.Unlock()
	done, ownFailure := r.RotateOwn(ctx, anew)
	reaches, err := others(ctx, anew)
	if err := errors.Join(ownFailure, err); err != nil {
		return Done{}, err
	}
	draft := records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Rotation{Rotation: common(done.Reach, reaches)}}}
	done.Entry, err = r.ledger.Record(context.WithoutCancel(ctx), who, draft)
	if err != nil {
		return Done{}, fmt.Errorf("the keys were rotated, but that could not be recorded: %w", err)
	}
	return done, nil
}

// common returns what is true of several keyrings.
func common(own *entryv1.Rotation, others []*entryv1.Rotation) *entryv1.Rotation {
	all := proto.CloneOf(own)
	for _, other := range others {
		all.Through = min(all.GetThrough(), other.GetThrough())
		all.Outside = all.GetOutside() && other.GetOutside()
		all.FirstProtectedBlob = max(all.GetFirstProtectedBlob(), other.GetFirstProtectedBlob())
	}
	if !all.GetOutside() {
		all.FirstProtectedBlob = 0
	}
	return all
}

// RotateOwn gives new keys to the pages that lost a secret, and destroys the root's earlier versions. Unless anew is
// set, the last rotation or move serves if nothing was erased since. So a wait for one member costs the others nothing.
func (r *Rotator) RotateOwn(ctx context.Context, anew bool) (Done, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	if !anew && r.last != nil && !r.ledger.ShreddedSince(chain.Seq(r.last.Reach.GetThrough())) {
		return *r.last, nil
	}
	if err := r.checkOriginal(); err != nil {
		return Done{}, err
	}
	return r.change(ctx, r.ledger.Keys().Rotate)
}

// MoveOwn is a rotation to a new root in the configured home. A Rotate that is not anew records it.
func (r *Rotator) MoveOwn(ctx context.Context) (Done, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := r.checkOriginal(); err != nil {
		return Done{}, err
	}
	return r.change(ctx, r.ledger.Keys().Move)
}

// Detach gives a copy a root of its own, and leaves the original's alone. A root in the keys folder was copied with it, and stays.
func (r *Rotator) Detach(ctx context.Context, who chain.Principal) error {
	if !r.ledger.Keys().Status().Outside {
		return nil
	}
	r.changing.Lock()
	_, err := r.change(ctx, r.ledger.Keys().Detach)
	r.changing.Unlock()
	if err == nil {
		_, err = r.Rotate(ctx, who, Alone, false)
	}
	return err
}

func (r *Rotator) checkOriginal() error {
	if r.ledger.Keys().Status().Outside && r.mayBeCopy() {
		return ErrMayBeCopy
	}
	return nil
}

// change is called with changing held.
func (r *Rotator) change(ctx context.Context, rotate func(context.Context) (keyring.Rotated, error)) (Done, error) {
	r.last = nil // a failure may leave the keys under another root
	through, err := r.shreddedThrough(ctx)
	if err != nil {
		return Done{}, err
	}
	rotated, err := rotate(ctx)
	if err != nil {
		return Done{}, err
	}
	reach := &entryv1.Rotation{Through: uint64(through), Outside: rotated.Status.Outside, FirstProtectedBlob: uint64(r.FirstProtected())}
	r.last = &Done{Rotated: rotated, Reach: reach}
	return *r.last, nil
}

// FirstProtected returns the first blob that a rotation of an outside root reaches in every copy of this keyring.
// The blobs from before a restore are in the keys of the machine that was lost, too.
func (r *Rotator) FirstProtected() chain.BlobNumber {
	return max(r.ledger.Keys().Status().FirstProtected, r.ledger.Lineage().Current().FirstBlob, r.ledger.Exposed())
}
