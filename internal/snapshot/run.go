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

// wakeFollower has RunFollower make a round, if it is resting.
func (k *Keeper) wakeFollower() {
	select {
	case k.hurry <- make(chan struct{}):
	default:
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
	last, err := k.lastSnapshot(ctx)
	if err != nil {
		return 0, err
	}
	if taken, _ := k.timesOf(last); !taken.IsZero() {
		if left := taken.Add(period).Sub(k.l.Clock()); left > 0 {
			return min(left, period), nil
		}
		if k.l.Size() == chain.Seq(last.Record.GetSnapshot().GetSize())+1 {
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

// LastTime returns when this era last completed a snapshot to the configured
// store that lacked nothing, or the zero time if there is none or it is not known.
func (k *Keeper) LastTime(ctx context.Context) (time.Time, error) {
	last, err := k.lastSnapshot(ctx)
	_, whole := k.timesOf(last)
	return whole, err
}

// timesOf returns when the last snapshot was taken, and the last whole one. A time
// in the future comes from a clock that was ahead, and is returned as zero.
func (k *Keeper) timesOf(last *chain.Entry) (taken, whole time.Time) {
	if last == nil {
		return taken, whole
	}
	k.mu.Lock()
	taken, whole = k.lastTaken, k.lastWhole
	k.mu.Unlock()
	if taken.IsZero() {
		taken, whole = last.Time(), last.Time()
	}
	now := k.l.Clock()
	if taken.After(now) {
		taken = time.Time{}
	}
	if whole.After(now) {
		whole = time.Time{}
	}
	return taken, whole
}

// noteTime keeps the clock's time of a snapshot, since the chain's stands still after the clock was ahead.
func (k *Keeper) noteTime(whole bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastTaken = k.l.Clock()
	if whole {
		k.lastWhole = k.lastTaken
	}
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
