package erasure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// LocalStore is what a completion calls the ledger's own keyring and packs.
const LocalStore = "ledger"

// maxBackoff is the longest pause between attempts, as a multiple of the first.
const maxBackoff = 8

// A job is an erasure that is ordered and not complete. Eraser.mu guards it.
// One attempt at its steps runs at a time, in a goroutine of its own.
type job struct {
	attempt                    *attempt // nil between attempts
	shredded, inDeletionLedger bool
	trouble                    error
	pause                      time.Duration
	notBefore                  time.Time
}

type attempt struct {
	shredded chan struct{} // closed once step 3 has succeeded
	done     chan struct{}
	err      error // set before done is closed
}

// try returns the attempt that is running, or starts one.
func (x *Eraser) try(seq chain.Seq) *attempt {
	x.mu.Lock()
	defer x.mu.Unlock()
	j := cmp.Or(x.jobs[seq], new(job))
	x.jobs[seq] = j
	if j.attempt == nil {
		a := &attempt{shredded: make(chan struct{}), done: make(chan struct{})}
		j.attempt = a
		x.workers.Go(func() {
			a.err = x.finish(x.life, seq, j, a)
			x.endAttempt(seq, j, a.err)
			close(a.done)
		})
	}
	return j.attempt
}

// finish is steps 3 to 6. A crash before any of them leaves the order in the
// chain, from which the next start repeats them all. Each reads the order from
// the durable chain, so none can act on one that may not land.
func (x *Eraser) finish(ctx context.Context, seq chain.Seq, j *job, a *attempt) error {
	if _, complete := x.state.CompletionOf(seq); complete {
		close(a.shredded)
		return nil
	}
	if err := x.once(&j.shredded, func() error { return x.shred(ctx, seq) }); err != nil {
		return fmt.Errorf("shred: %w", err)
	}
	close(a.shredded)

	completion := &entryv1.Completion{Erasure: uint64(seq), Stores: []string{LocalStore}, Recorded: x.options.DeletionLedger != nil}
	if x.options.Copies != nil {
		stores, retired, err := x.options.Copies.Scrub(ctx, seq)
		if err != nil {
			return fmt.Errorf("reach the other copies: %w", err)
		}
		completion.Stores = append(completion.Stores, stores...)
		completion.Retired = retired
	}
	if completion.GetRecorded() {
		if err := x.once(&j.inDeletionLedger, func() error { return x.writeRemovals(ctx, seq) }); err != nil {
			return err
		}
	}
	recipients, err := consumers.Recipients(ctx, x.state, seq)
	if err != nil {
		return fmt.Errorf("find the consumers: %w", err)
	}
	completion.Consumers = recipients
	_, err = x.records.Record(ctx, chain.Daemon, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Completion{Completion: completion}}})
	return err
}

// once spares later attempts a step that has succeeded. Only the running attempt writes done.
func (x *Eraser) once(done *bool, step func() error) error {
	if *done {
		return nil
	}
	err := step()
	x.mu.Lock()
	defer x.mu.Unlock()
	*done = err == nil
	return err
}

// writeRemovals is step 5.
func (x *Eraser) writeRemovals(ctx context.Context, seq chain.Seq) error {
	for part, err := range x.state.Parts(ctx, seq) {
		if err != nil {
			return err
		}
		e := part.Record.GetErasure()
		if removals := removalsOf(e); len(removals) > 0 {
			if err := x.options.DeletionLedger.Record(chain.PrincipalFromProto(e.GetDecidedBy()), removals); err != nil {
				return err
			}
		}
	}
	return nil
}

func removalsOf(e *entryv1.Erasure) (removals []deletionledger.Removal) {
	for _, erased := range e.GetEntries() {
		seq := chain.Seq(erased.GetSeq())
		switch {
		case erased.GetRecord():
			removals = append(removals, deletionledger.Removal{Record: seq})
		case erased.GetPartly():
			removals = append(removals, deletionledger.Removal{Part: seq})
		default:
			removals = append(removals, deletionledger.Removal{Fact: seq})
		}
	}
	for i, ref := range slices.Concat(e.GetNamed(), e.GetUncited()) {
		number := chain.BlobNumber(ref.GetNumber())
		switch {
		case ref.GetSharing() == entryv1.Sharing_SHARING_NAME:
			removals = append(removals, deletionledger.Removal{Name: number})
		case ref.GetSharing() == entryv1.Sharing_SHARING_STREAM:
			removals = append(removals, deletionledger.Removal{Stream: number})
		case i < len(e.GetNamed()): // uncited content went with its facts, which have their lines
			removals = append(removals, deletionledger.Removal{Blob: number})
		}
	}
	return removals
}

// endAttempt forgets a job that is done, or says when to try it again.
func (x *Eraser) endAttempt(seq chain.Seq, j *job, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	select {
	case x.freed <- struct{}{}:
	default:
	}
	j.attempt = nil
	if err == nil {
		delete(x.jobs, seq)
		if j.trouble != nil {
			x.options.Log.Info("an erasure that was held up is complete", "erasure", seq)
		}
		return
	}
	if j.trouble == nil && x.life.Err() == nil {
		x.options.Log.Error("an erasure is not complete, and will be tried again", "erasure", seq, "error", err)
	}
	j.trouble = err
	j.pause = min(max(2*j.pause, x.options.Retry), maxBackoff*x.options.Retry)
	j.notBefore = time.Now().Add(j.pause)
}

// await waits for step 3, and with some patience for the rest. It fails only if step 3 does.
func (x *Eraser) await(ctx context.Context, seq chain.Seq) error {
	a := x.try(seq)
	var impatient <-chan time.Time
	for shredded := a.shredded; ; {
		select {
		case <-shredded:
			shredded = nil
			impatient = time.After(x.options.Patience)
		case <-impatient:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-a.done:
			select {
			case <-a.shredded:
				return nil
			default:
				return fmt.Errorf("erasure %d is ordered and readers see markers, but its secrets may remain "+
					"while the daemon goes on trying: %w: %w", seq, fault.ErrUnavailable, a.err)
			}
		}
	}
}

// Which jobs resume takes.
const (
	beforeShredding = false
	afterShredding  = true
)

// resume tries again the jobs that are past step 3, or else those that are not.
// The two have a goroutine each, so that a store that hangs delays no shredding.
func (x *Eraser) resume(shredded bool) {
	ticks := time.Tick(x.options.Retry)
	for {
		for _, seq := range x.due(shredded) {
			if x.life.Err() != nil {
				return
			}
			a := x.try(seq)
			if shredded {
				<-a.done
			}
		}
		select {
		case <-x.life.Done():
			return
		case <-ticks:
		}
	}
}

// due returns the erasures to try now. It goes by the chain, so it also finds
// those of an earlier run, and an order that landed after its caller was told of a failure.
func (x *Eraser) due(shredded bool) []chain.Seq {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(x.incomplete(), func(seq chain.Seq) bool {
		j := cmp.Or(x.jobs[seq], new(job))
		return j.shredded != shredded || j.attempt != nil || time.Now().Before(j.notBefore)
	})
}

// reclaim gives freed room back, at start and after each erasure, without keeping a caller waiting.
func (x *Eraser) reclaim() {
	for {
		if err := x.records.Reclaim(x.life); err != nil && x.life.Err() == nil {
			x.options.Log.Warn(err.Error())
		}
		select {
		case <-x.life.Done():
			return
		case <-x.freed:
		case <-time.After(time.Minute): // a pack may have waited for room
		}
	}
}

// incomplete returns the erasures that have no completion, oldest first.
func (x *Eraser) incomplete() []chain.Seq {
	// One that is being applied is in the standing a moment before it can be read.
	return slices.DeleteFunc(x.state.Standing().Incomplete(), func(seq chain.Seq) bool { return seq >= x.state.Size() })
}

func (x *Eraser) trouble(seq chain.Seq) string {
	x.mu.Lock()
	defer x.mu.Unlock()
	if j := x.jobs[seq]; j != nil && j.trouble != nil {
		return j.trouble.Error()
	}
	return ""
}
