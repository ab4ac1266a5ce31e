package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

const (
	// followPause keeps a busy ledger from waking the follower for every append.
	followPause = 100 * time.Millisecond
	// After a failure the pause doubles from firstRetry to lastRetry.
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// RunFollower calls Follow whenever the ledger grows, or Hurry asks, until ctx ends.
func (k *Keeper) RunFollower(ctx context.Context) {
	var asked chan struct{}
	for retry := firstRetry; ctx.Err() == nil; {
		size := k.state.Size()
		pause := followPause
		err := k.Follow(ctx)
		if asked != nil {
			close(asked)
		}
		if err == nil {
			retry = firstRetry
		} else if ctx.Err() == nil {
			k.options.Log.Warn("a snapshot store lacks the latest erasures, holds or revocations", "error", err)
			size = 0
			pause = retry
			retry = min(2*retry, lastRetry)
		}
		asked = k.rest(ctx, size, pause)
	}
}

// rest waits until the ledger is larger than size, and for a pause after that,
// or returns early with the channel of a Hurry.
func (k *Keeper) rest(ctx context.Context, size chain.Seq, pause time.Duration) (asked chan struct{}) {
	var paused <-chan time.Time
	for grown := k.state.Grown(size); ; {
		select {
		case <-grown:
			grown = nil
			paused = time.After(pause)
			continue
		case asked = <-k.hurry:
		case <-paused:
		case <-ctx.Done():
		}
		return asked
	}
}

// Hurry has RunFollower make a round now, and waits for it until ctx ends. The
// round goes on regardless, so a store that hangs holds up no caller.
func (k *Keeper) Hurry(ctx context.Context) {
	done := make(chan struct{})
	select {
	case k.hurry <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// wakeFollower has RunFollower make a round, if it is resting.
func (k *Keeper) wakeFollower() {
	select {
	case k.hurry <- make(chan struct{}):
	default:
	}
}

// promisedKinds are the listed records whose calls return even if a store does not answer.
var promisedKinds = []chain.Kind{
	chain.KindHold, chain.KindRelease, chain.KindRetention, chain.KindRepeal, chain.KindRejection, chain.KindRevocation,
	chain.KindConsumer, chain.KindDismissal,
}

// CheckFollowed fails while a store in force is not known to list every hold,
// release, retention rule, repeal, rejection, revocation and consumer. It touches no store.
func (k *Keeper) CheckFollowed(ctx context.Context) error {
	var failures []error
	for _, s := range k.InForce() {
		e, err := k.firstUnfollowed(ctx, s, promisedKinds)
		if e != nil {
			err = fmt.Errorf("%s has not confirmed the %s in entry %d", s.Keys, e.Kind(), e.Seq)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// firstUnfollowed returns the first record of some kinds that a store is not known to list, or nil.
func (k *Keeper) firstUnfollowed(ctx context.Context, s snapstore.Store, kinds []chain.Kind) (*chain.Entry, error) {
	k.mu.Lock()
	followed := k.followed[s.Seq]
	k.mu.Unlock()
	for e, err := range k.state.RecordsOf(ctx, kinds, followed, k.state.Size()) {
		if err != nil {
			return nil, err
		}
		return e, nil
	}
	return nil, nil
}

// Follow brings to every store the erasures, holds, rules and revocations that
// it lacks, and finishes a Forget that was interrupted. It touches no store that needs nothing.
func (k *Keeper) Follow(ctx context.Context) error {
	var behind []snapstore.Store
	for _, s := range k.InForce() {
		// The scrub meets the same error, and reports it.
		if e, err := k.firstUnfollowed(ctx, s, snapstore.ListedKinds); e != nil || err != nil {
			behind = append(behind, s)
		}
	}
	err := k.scrubAll(ctx, behind)
	return errors.Join(err, k.resumeForgetting(ctx))
}
