package ledger

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/chaindb"
)

const (
	// The applier starts once this much is waiting, or has waited this long.
	applySize  = 4 << 20
	applyDelay = 200 * time.Millisecond
	// Facts wait while this much is.
	maxBacklog = 24 << 20
	// restDelay is how long a ledger is idle before it gives back memory and disk.
	restDelay = 15 * time.Second
)

// The applier moves the journal's tail to the packs and to bbolt.
type applier struct {
	l        *Ledger
	work     chan struct{}
	merges   chan struct{}
	applying sync.Mutex
	progress atomic.Pointer[progress]
}

// A progress is the outcome of the last attempt.
type progress struct {
	err  error
	next chan struct{} // closed after the next attempt
}

func (a *applier) init(l *Ledger) {
	a.l, a.work, a.merges = l, make(chan struct{}, 1), make(chan struct{}, 1)
	a.progress.Store(&progress{next: make(chan struct{})})
	signal(a.merges)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// notice wakes the applier when a backlog begins, and when it is worth applying.
func (a *applier) notice(before, now int) {
	if before == 0 || before < applySize && now >= applySize {
		signal(a.work)
	}
}

func (a *applier) run(ctx context.Context) {
	timer := time.NewTimer(applyDelay)
	defer timer.Stop()
	for idle := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-a.work:
			if a.l.head.Load().backlog < applySize {
				if idle {
					timer.Reset(applyDelay)
				}
				idle = false
				continue
			}
		case <-timer.C:
			if idle && a.l.head.Load().backlog == 0 && a.rest() == nil {
				continue
			}
		}
		// A group whose write failed is tried again, even if no caller comes.
		err := a.apply()
		if a.l.sequencer.failure.Load() != nil {
			err = errors.Join(err, a.l.sequencer.exclusively(func(*linker) error { return nil }))
		}
		backlog := a.l.head.Load().backlog
		if idle = err == nil && backlog == 0; idle {
			timer.Reset(restDelay)
		} else if timer.Reset(applyDelay); err == nil && backlog >= applySize {
			signal(a.work)
		}
	}
}

// apply makes one attempt, and tells the callers that wait for it.
func (a *applier) apply() error {
	a.applying.Lock()
	defer a.applying.Unlock()
	err := a.move()
	if a.l.options.Reserve.Spend(err) {
		err = a.move()
	}
	last := a.progress.Swap(&progress{writeError(err), make(chan struct{})})
	close(last.next)
	if err != nil && last.err == nil {
		a.l.options.Log.Error("entries stay in the journal until this is mended", "error", err)
	}
	return err
}

// move can be repeated, and a crash at any step leaves the journal to repeat it from.
func (a *applier) move() error {
	l := a.l
	if h := l.head.Load(); len(h.tail) > 0 {
		// Blobs go first, so that bbolt never holds an entry whose content only the journal has.
		if err := l.blobs.Flush(); err != nil {
			return err
		}
		signed, err := l.checkpointOf(h)
		if err != nil {
			return err
		}
		err = l.db.Append(chaindb.Batch{
			Head:    chaindb.Head{Ledger: l.ID(), Size: h.size, Checkpoint: signed},
			Entries: h.tail, FirstNode: storedNodes(h.applied()), Nodes: h.nodes,
		})
		if err != nil {
			return err
		}
		l.trim(h)
		l.journal.Release(h.size)
	}
	wrote, err := l.index.Persist()
	if wrote {
		signal(a.merges)
	}
	return err
}

// trim drops from the head what an earlier head has brought into bbolt.
func (l *Ledger) trim(applied *head) {
	l.publish.Lock()
	defer l.publish.Unlock()
	h := *l.head.Load()
	h.tail = append([][]byte(nil), h.tail[len(applied.tail):]...)
	h.nodes = append(h.nodes[:0:0], h.nodes[len(applied.nodes):]...)
	h.backlog -= applied.backlog
	l.head.Store(&h)
}

// rest applies everything, and gives back what only a busy ledger needs.
func (a *applier) rest() error {
	l := a.l
	if err := a.apply(); err != nil {
		return err
	}
	err := l.sequencer.exclusively(func(k *linker) error {
		if k.next != k.first {
			return nil // callers have come back
		}
		k.rest()
		l.names.forget()
		l.blobs.Rest()
		l.index.Freeze(true)
		return l.journal.Rest()
	})
	return errors.Join(err, a.apply())
}

// wait returns once the backlog has room, or with the reason that it will not.
func (a *applier) wait(ctx context.Context) error {
	for {
		p := a.progress.Load()
		if a.l.head.Load().backlog < maxBacklog {
			return nil
		}
		if p.err != nil {
			return p.err
		}
		select {
		case <-p.next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// merge keeps the index's runs few. It has a goroutine of its own, since a large merge takes seconds.
func (a *applier) merge(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.merges:
		}
		if err := a.l.index.Merge(ctx); err != nil && ctx.Err() == nil {
			a.l.options.Log.Warn("the index's runs were not merged", "error", err)
		}
	}
}

// Flush returns once everything that is durable now is in bbolt and the packs.
func (l *Ledger) Flush() error { return writeError(l.applier.apply()) }
