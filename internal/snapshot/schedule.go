package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// readWait is how long Last waits for the store, which it needs only after a restart.
const readWait = 2 * time.Second

// An outcome is when a snapshot was taken, and how many damaged blobs it lacks.
// The chain does not say the latter, so a new run reads it from the snapshot's manifest.
type outcome struct {
	time    time.Time
	damaged int64
}

// A takenSnapshot is a snapshot as the chain records it.
type takenSnapshot struct {
	id        snapstore.ID
	time      time.Time
	forgotten bool
}

// CreateIfDue takes a snapshot if a period has passed since the last one, unless that is
// complete and nothing has happened since. It returns how long to wait before asking again.
// It fails for as long as the last snapshot is not known to be complete.
func (k *Keeper) CreateIfDue(ctx context.Context, period time.Duration) (time.Duration, error) {
	taken, err := k.takenSnapshots(ctx)
	if err != nil {
		return 0, err
	}
	// A time in the future comes from a clock that was ahead, and makes the next snapshot due.
	if len(taken) > 0 && !taken[0].time.After(k.state.Clock()) {
		last := taken[0]
		damaged, err := k.damagedIn(ctx, last)
		if err == nil {
			err = checkComplete(last.id.String(), damaged)
		}
		if left := last.time.Add(period).Sub(k.state.Clock()); left > 0 {
			return min(left, period), err
		}
		if err == nil && k.state.Size() == last.id.Size+1 {
			return period, nil
		}
	}
	created, err := k.Create(ctx, chain.Daemon, nil)
	if err != nil {
		return 0, err
	}
	k.options.Log.Info("took a snapshot", "id", created.ID, "bytes", created.Written)
	return period, checkComplete(created.ID, created.Damaged)
}

func checkComplete(id string, damaged int64) error {
	if damaged > 0 {
		return fmt.Errorf("snapshot %s lacks blobs that are damaged, %d in all; run `lacuna verify --deep`", id, damaged)
	}
	return nil
}

// Taken is when a snapshot was completed, and how many entries it holds.
type Taken struct {
	Time time.Time
	Size chain.Seq
}

// Last returns this era's last snapshot to the configured store that lacks nothing
// and is not forgotten, or the zero value if there is none or it is not known.
func (k *Keeper) Last(ctx context.Context) (Taken, error) {
	taken, err := k.takenSnapshots(ctx)
	if err != nil {
		return Taken{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, readWait)
	defer cancel()
	for _, s := range taken {
		damaged, err := k.damagedIn(ctx, s)
		if err != nil {
			return Taken{}, err
		}
		if damaged == 0 && !s.forgotten && !s.time.After(k.state.Clock()) {
			return Taken{s.time, s.id.Size}, nil
		}
	}
	return Taken{}, nil
}

// damagedIn returns how many damaged blobs a snapshot lacks.
// It returns when ctx ends, and leaves the read to go on for the next caller.
func (k *Keeper) damagedIn(ctx context.Context, s takenSnapshot) (int64, error) {
	id := s.id.String()
	known, ok := k.outcomeOf(id)
	if ok || s.forgotten {
		return known.damaged, nil
	}
	var err error
	select {
	case read := <-k.reading.DoChan(id, func() (any, error) { return k.readDamaged(context.WithoutCancel(ctx), s) }):
		if read.Err == nil {
			damaged, _ := read.Val.(int64)
			return damaged, nil
		}
		err = read.Err
	case <-ctx.Done():
		err = ctx.Err()
	}
	return 0, fmt.Errorf("it is not known whether snapshot %s is complete: %w", id, err)
}

func (k *Keeper) readDamaged(ctx context.Context, s takenSnapshot) (int64, error) {
	data, err := k.openData()
	if err != nil {
		return 0, err
	}
	h, err := snapstore.ReadSnapshot(ctx, data, s.id)
	if err != nil {
		return 0, err
	}
	read := outcome{time: s.time}
	if h.Inventory != nil { // release 0.1 wrote none
		read.damaged = h.Inventory.Damaged
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.outcomes[s.id.String()] = read
	return read.damaged, nil
}

func (k *Keeper) outcomeOf(id string) (outcome, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	known, ok := k.outcomes[id]
	return known, ok
}

// noteOutcome keeps the clock's time of a new snapshot, since the chain's stands still after the clock was ahead.
func (k *Keeper) noteOutcome(id string, damaged int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if damaged == 0 {
		clear(k.outcomes)
	}
	k.outcomes[id] = outcome{k.state.Clock(), damaged}
}

// takenSnapshots returns this era's snapshots to the configured store, newest first.
func (k *Keeper) takenSnapshots(ctx context.Context) (taken []takenSnapshot, _ error) {
	store := k.recorded().Seq
	place := map[snapstore.ID]int{}
	for e, err := range k.state.Records(ctx, chain.KindSnapshot, max(store, k.state.Lineage().Current().First)) {
		if err != nil {
			return nil, err
		}
		s := e.Record.GetSnapshot()
		id, _ := snapstore.ParseID(s.GetId())
		if i, known := place[id]; known && s.GetForgotten() {
			taken[i].forgotten = true
		}
		if chain.Seq(s.GetStore()) != store || s.GetForgotten() {
			continue
		}
		at := e.Time()
		if known, ok := k.outcomeOf(s.GetId()); ok {
			at = known.time
		}
		place[id] = len(taken)
		taken = append(taken, takenSnapshot{id: id, time: at})
	}
	slices.Reverse(taken)
	return taken, nil
}
