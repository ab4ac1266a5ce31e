package search

import (
	"context"
	"errors"
	"io"
	"iter"
	"runtime"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

const (
	// stretchSize is how many entries a worker takes at a time.
	stretchSize = 256
	// maxRemembered bounds what a worker remembers of shared blobs.
	maxRemembered = 1 << 17
)

// Stretch is what the entries up to Next held, since the last stretch.
type Stretch struct {
	// Matches are the retained facts whose payload, view, projection or names hold the text.
	Matches []chain.Seq
	// Damaged are the other entries of which something could not be searched.
	Damaged []chain.Seq
	// Uploads hold the text too, and wait for a fact to cite them.
	Uploads []chain.BlobRef
	Next    chain.Seq
}

// A task is one stretch. Its worker closes done once found and err are set.
type task struct {
	from  chain.Seq
	found Stretch
	err   error
	done  chan struct{}
}

// Facts searches the entries from one seq up to another on every core, and yields the stretches in order.
func Facts(ctx context.Context, ledger *state.State, text *Text, from, to chain.Seq) iter.Seq2[Stretch, error] {
	return func(yield func(Stretch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		workers := runtime.GOMAXPROCS(0)
		tasks := make(chan *task, 4*workers)
		var running sync.WaitGroup
		defer running.Wait()
		defer close(tasks)
		defer cancel()
		for range workers {
			w := worker{state: ledger, text: text.clone(), shared: map[chain.BlobNumber]bool{}}
			running.Go(func() {
				for t := range tasks {
					t.found, t.err = w.stretch(ctx, t.from, min(t.from+stretchSize, to))
					close(t.done)
				}
			})
		}
		for next, waiting := from, []*task(nil); next < to || len(waiting) > 0; waiting = waiting[1:] {
			for ; next < to && len(waiting) < cap(tasks); next += stretchSize {
				t := &task{from: next, done: make(chan struct{})}
				waiting = append(waiting, t)
				tasks <- t
			}
			<-waiting[0].done
			if t := waiting[0]; !yield(t.found, t.err) || t.err != nil {
				return
			}
		}
	}
}

type worker struct {
	state  *state.State
	text   *Text
	shared map[chain.BlobNumber]bool
	// hurried reads no large blob, and fails with errHurried in its place.
	hurried bool
}

var errHurried = errors.New("the blob is too large to search now")

// MayMatch returns a test that is quick enough for the sequencer's turn. It says
// false only of a durable fact that Facts would neither match nor call damaged.
func MayMatch(ctx context.Context, ledger *state.State, text *Text) func(*chain.Entry) bool {
	w := worker{state: ledger, text: text, shared: map[chain.BlobNumber]bool{}, hurried: true}
	return func(e *chain.Entry) bool {
		match, err := w.fact(ctx, e)
		return match || err != nil
	}
}

func (w *worker) stretch(ctx context.Context, from, to chain.Seq) (Stretch, error) {
	s := Stretch{Next: to}
	past := w.state.Past()
	for e, err := range w.state.Entries(ctx, from, to) {
		seq, damaged := fault.DamagedSeq(err)
		if err == nil {
			seq = e.Seq
		} else if !damaged {
			return s, err
		}
		if past.IsErased(seq) {
			continue
		}
		if !damaged {
			err = w.entry(ctx, past, e, &s)
		}
		if errors.Is(err, fault.ErrDamaged) {
			s.Damaged = append(s.Damaged, seq)
		} else if err != nil {
			return s, err
		}
	}
	return s, past.Err()
}

// entry adds to s a fact that holds the text, or an upload that does and that no fact has cited.
func (w *worker) entry(ctx context.Context, past *state.Past, e *chain.Entry, s *Stretch) error {
	if e.IsFact() {
		match, err := w.fact(ctx, e)
		if match {
			s.Matches = append(s.Matches, e.Seq)
		}
		return err
	}
	upload, waits := past.Waiting(e)
	if !waits {
		return nil
	}
	match, err := w.blob(ctx, e, upload)
	if match {
		s.Uploads = append(s.Uploads, upload)
	}
	if fault.IsErased(err) || w.state.Past().Shredded(upload.Number) {
		return nil
	}
	return err
}

// fact looks at every blob, though one be damaged.
func (w *worker) fact(ctx context.Context, e *chain.Entry) (match bool, failure error) {
	for ref := range e.Blobs() {
		if ref == e.Fact.Signature || ref == e.Fact.StreamName || ref.DigestOnly {
			continue
		}
		match, err := w.blob(ctx, e, ref)
		if match {
			return true, nil
		}
		if !fault.IsErased(err) && err != nil {
			failure = err
			if !errors.Is(err, fault.ErrDamaged) {
				break
			}
		}
	}
	return false, failure
}

func (w *worker) blob(ctx context.Context, e *chain.Entry, ref chain.BlobRef) (bool, error) {
	if ref.Sharing == chain.Own {
		return w.open(ctx, e, ref)
	}
	if match, known := w.shared[ref.Number]; known {
		return match && !w.state.Past().Shredded(ref.Number), nil
	}
	match, err := w.open(ctx, e, ref)
	if err == nil {
		if len(w.shared) == maxRemembered {
			clear(w.shared)
		}
		w.shared[ref.Number] = match
	}
	return match, err
}

func (w *worker) open(ctx context.Context, e *chain.Entry, ref chain.BlobRef) (bool, error) {
	blob, err := w.state.Content(e, ref)
	if err != nil || !blob.Large {
		return err == nil && w.text.In(blob.Data), err
	}
	stream := func() (bool, error) {
		if w.hurried {
			return false, errHurried
		}
		r, err := w.state.Reader(e, ref, blob)
		if err != nil {
			return false, err
		}
		defer r.Close()
		return w.text.InStream(cancellable{ctx.Err, r})
	}
	if ref.Sharing == chain.Own {
		return stream()
	}
	return w.text.large.Get(ref.Number, stream)
}

type cancellable struct {
	ended func() error
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ended(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
