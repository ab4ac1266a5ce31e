package snapshot

import (
	"context"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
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
		size, pause := k.l.Size(), followPause
		err := k.Follow(ctx)
		if asked != nil {
			close(asked)
		}
		if err == nil {
			retry = firstRetry
		} else if ctx.Err() == nil {
			k.options.Log.Warn("a snapshot store lacks the latest erasures, holds or revocations", "error", err)
			size, pause, retry = 0, retry, min(2*retry, lastRetry)
		}
		asked = k.rest(ctx, size, pause)
	}
}

// rest waits until the ledger is larger than size, and for a pause after that,
// or returns early with the channel of a Hurry.
func (k *Keeper) rest(ctx context.Context, size chain.Seq, pause time.Duration) (asked chan struct{}) {
	var paused <-chan time.Time
	for grown := k.l.Grown(size); ; {
		select {
		case <-grown:
			grown, paused = nil, time.After(pause)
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

// RunSchedule takes a snapshot each period, counted from the last one in the
// chain, unless nothing has happened since. It returns when ctx ends.
func (k *Keeper) RunSchedule(ctx context.Context, period time.Duration) {
	for retry := firstRetry; ; {
		pause, err := k.createIfDue(ctx, period)
		if err == nil {
			retry = firstRetry
		} else if ctx.Err() == nil {
			k.options.Log.Error("a scheduled snapshot failed", "error", err)
			pause, retry = min(retry, period), min(2*retry, lastRetry)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// createIfDue returns how long to wait before asking again.
func (k *Keeper) createIfDue(ctx context.Context, period time.Duration) (time.Duration, error) {
	if last, err := k.lastSnapshot(ctx); err != nil {
		return 0, err
	} else if last != nil {
		if left := last.Time().Add(period).Sub(k.l.Now()); left > 0 {
			return min(left, period), nil
		} else if k.l.Size() == chain.Seq(last.Record.GetSnapshot().GetSize())+1 {
			return period, nil
		}
	}
	created, err := k.Create(ctx, chain.Daemon, nil)
	if err != nil {
		return 0, err
	}
	k.options.Log.Info("took a snapshot", "id", created.ID, "bytes", created.Written)
	if created.Damaged > 0 {
		k.options.Log.Error("the snapshot lacks blobs that are damaged; run `lacuna verify --deep`", "count", created.Damaged)
	}
	return period, nil
}

// LastTime returns when this era's last snapshot to the configured store was completed, or the zero time.
func (k *Keeper) LastTime(ctx context.Context) (time.Time, error) {
	last, err := k.lastSnapshot(ctx)
	if last == nil {
		return time.Time{}, err
	}
	return last.Time(), nil
}

// lastSnapshot returns the entry of this era's last snapshot to the configured store, or nil.
func (k *Keeper) lastSnapshot(ctx context.Context) (last *chain.Entry, _ error) {
	store := k.recorded().Seq
	for e, err := range k.l.Records(ctx, chain.KindSnapshot, max(store, k.l.Lineage().Current().First)) {
		if err != nil {
			return nil, err
		}
		if s := e.Record.GetSnapshot(); chain.Seq(s.GetStore()) == store && !s.GetForgotten() {
			last = &chain.Entry{RecordedAt: e.RecordedAt, Record: e.Record}
		}
	}
	return last, nil
}
