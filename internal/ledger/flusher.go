package ledger

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/signer"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

const (
	// A flush starts once this much is waiting, or has waited this long.
	flushSize  = 4 << 20
	flushDelay = 200 * time.Millisecond
	// Facts wait while this much is.
	maxBacklog = 24 << 20
	// restDelay is how long a ledger is idle before it gives back memory and disk.
	restDelay = 15 * time.Second
)

// The flusher moves what only the journal has to the packs and to bbolt, and so frees the journal.
type flusher struct {
	state     *state.State
	sequencer *sequencer.Sequencer
	signer    *signer.Signer
	files     *Files

	// applying is held while a member applies what its cluster has committed, which is outside the sequencer's turn.
	applying sync.Mutex
	flushing sync.Mutex
	last     atomic.Pointer[attempt]
	// work wakes run, and newRuns wakes mergeIndex.
	work, newRuns chan struct{}
	mergeFailure  fault.Last
}

// An attempt is the outcome of one flush.
type attempt struct {
	err  error
	next chan struct{} // closed after the next one
}

func newFlusher(files *Files, s *state.State, seq *sequencer.Sequencer, key *signer.Signer) *flusher {
	f := &flusher{state: s, sequencer: seq, signer: key, files: files, work: make(chan struct{}, 1), newRuns: make(chan struct{}, 1)}
	f.last.Store(&attempt{next: make(chan struct{})})
	signal(f.newRuns)
	return f
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// run also tries again a group whose commit failed, so that it lands even if no caller comes.
func (f *flusher) run(ctx context.Context) {
	ticks := time.Tick(flushDelay)
	size := f.state.Size()
	rested := false
	lastBusy := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.work:
			if f.state.Head().Backlog < flushSize {
				continue // the last flush has taken it
			}
		case <-ticks:
		}
		if head := f.state.Head(); head.Backlog > 0 || head.Size != size || f.last.Load().err != nil || f.sequencer.Failure() != nil {
			size = head.Size
			rested = false
			lastBusy = time.Now()
			_ = f.flush()           // callers and the status learn of a failure from f.last,
			_ = f.sequencer.Retry() // and of this one from the sequencer
		} else if !rested && time.Since(lastBusy) >= restDelay {
			rested = f.rest() == nil
			lastBusy = time.Now()
		}
	}
}

// flush makes one attempt, and tells the callers that wait for it.
func (f *flusher) flush() error {
	f.flushing.Lock()
	defer f.flushing.Unlock()
	err := f.files.options.Reserve.Retry(f.move)
	before := f.last.Swap(&attempt{fault.OfDisk(err), make(chan struct{})})
	close(before.next)
	if err != nil && before.err == nil {
		f.files.options.Log.Error("entries stay in the journal until this is mended", "error", err)
	}
	return err
}

func (f *flusher) move() error {
	if head := f.state.Head(); head.Flushed() < head.Size {
		checkpoint, err := f.signer.Sign(head)
		if err != nil {
			return err
		}
		if err := f.state.Flush(head, checkpoint); err != nil {
			return err
		}
		f.files.journal.Release(head.Size)
	}
	wrote, err := f.files.index.Persist()
	if wrote {
		signal(f.newRuns)
	}
	return err
}

// rest flushes everything, and gives back what only a busy ledger needs.
func (f *flusher) rest() error {
	if err := f.flush(); err != nil {
		return err
	}
	err := f.sequencer.Rest(func() error {
		f.applying.Lock()
		defer f.applying.Unlock()
		f.state.Rest()
		return f.files.journal.Rest()
	})
	return errors.Join(err, f.flush())
}

// admit comes before a batch or an upload, and refuses it while the disk is full.
func (f *flusher) admit(ctx context.Context) error {
	if err := f.files.options.Reserve.Hold(); err != nil {
		return fault.OfDisk(err)
	}
	if err := f.files.options.Quota(); err != nil {
		return err
	}
	return f.awaitRoom(ctx)
}

// awaitRoom waits while the backlog is maxBacklog or more, and fails if flushing does then.
func (f *flusher) awaitRoom(ctx context.Context) error {
	for {
		last := f.last.Load()
		backlog := f.state.Head().Backlog
		if backlog >= flushSize && last.err == nil {
			signal(f.work)
		}
		if backlog < maxBacklog {
			return nil
		}
		if last.err != nil {
			return last.err
		}
		select {
		case <-last.next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// mergeIndex keeps the index's runs few. It has a goroutine of its own, since a large merge takes seconds.
func (f *flusher) mergeIndex(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.newRuns:
		}
		err := f.mergeFailure.Keep("the index's runs are not merged", f.files.index.Merge(ctx))
		if err != nil && ctx.Err() == nil {
			f.files.options.Log.Warn(err.Error())
		}
	}
}
