package search

import (
	"context"
	"iter"
	"runtime"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

const (
	// stretchSize is how many entries a worker takes at a time.
	stretchSize = 256
	// maxRemembered bounds what a search remembers of large shared blobs.
	maxRemembered = 1 << 17
)

// Stretch is what the entries up to Next held, since the last stretch. Each list ascends.
type Stretch struct {
	// Matches are the retained facts whose payload, view, projection or subjects hold the text as whole words.
	// None of them is in another list. The other lists may share facts.
	Matches []chain.Seq
	// InsideWords are the facts that hold it in those places, but only inside longer words.
	InsideWords []chain.Seq
	// Actors are the facts whose actor's name holds it.
	Actors []ActorMatch
	// Damaged are the entries of which something could not be searched.
	Damaged []chain.Seq
	// Uploads hold the text as whole words, and wait for a fact to cite them. UploadsInsideWords hold it only inside longer words.
	Uploads, UploadsInsideWords []chain.BlobRef
	Next                        chain.Seq

	// streams are the first facts, erased or not, of the streams whose names hold it. Only Find asks for them.
	streams []chain.Seq
}

// ActorMatch is a fact whose actor's name holds a text.
type ActorMatch struct {
	Seq   chain.Seq
	Name  chain.BlobRef
	Match Match
}

// Add extends s by the stretch that follows it.
func (s *Stretch) Add(next Stretch) {
	s.Matches = append(s.Matches, next.Matches...)
	s.InsideWords = append(s.InsideWords, next.InsideWords...)
	s.Actors = append(s.Actors, next.Actors...)
	s.Damaged = append(s.Damaged, next.Damaged...)
	s.Uploads = append(s.Uploads, next.Uploads...)
	s.UploadsInsideWords = append(s.UploadsInsideWords, next.UploadsInsideWords...)
	s.Next = next.Next
}

// Facts returns every fact that holds the text, in whatever way.
func (s *Stretch) Facts() []chain.Seq {
	seqs := slices.Concat(s.Matches, s.InsideWords)
	for _, actor := range s.Actors {
		seqs = append(seqs, actor.Seq)
	}
	slices.Sort(seqs)
	return slices.Compact(seqs)
}

// A task is one stretch. Its worker closes done once found and err are set.
type task struct {
	from  chain.Seq
	found []Stretch
	err   error
	done  chan struct{}
}

// Facts searches the entries from one seq up to another on every core, and yields the stretches in order.
func Facts(ctx context.Context, ledger *state.State, text *Text, from, to chain.Seq) iter.Seq2[Stretch, error] {
	return func(yield func(Stretch, error) bool) {
		for found, err := range stretches(ctx, ledger, []*Text{text}, nil, from, to) {
			if !yield(found[0], err) {
				return
			}
		}
	}
}

// FactsOfEach is Facts for several texts in one pass. It yields a stretch for each.
func FactsOfEach(ctx context.Context, ledger *state.State, texts []*Text, from, to chain.Seq) iter.Seq2[[]Stretch, error] {
	return stretches(ctx, ledger, texts, nil, from, to)
}

// stretches is FactsOfEach, and also looks for some words in the names of streams if it is given any.
func stretches(ctx context.Context, ledger *state.State, texts []*Text, words *names.Words, from, to chain.Seq) iter.Seq2[[]Stretch, error] {
	return func(yield func([]Stretch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		workers := runtime.GOMAXPROCS(0)
		tasks := make(chan *task, 4*workers)
		var running sync.WaitGroup
		defer running.Wait()
		defer close(tasks)
		defer cancel()
		var shared []sharedMatches
		for range texts {
			shared = append(shared, newSharedMatches(to-min(from, to)))
		}
		for range workers {
			var c crew
			o := &opener{state: ledger}
			for i, text := range texts {
				c = append(c, worker{state: ledger, text: text.clone(), streamWords: words, shared: shared[i], opener: o})
			}
			running.Go(func() {
				for t := range tasks {
					t.found, t.err = c.stretch(ctx, t.from, min(t.from+stretchSize, to))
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

// MayMatch returns a test that is quick enough for the sequencer's turn. It says false only of a durable fact
// that Facts would not call damaged, and in which it would find no match as good as least, in the actor's name or elsewhere.
func MayMatch(ctx context.Context, ledger *state.State, text *Text, least Match) func(*chain.Entry) bool {
	w := worker{state: ledger, text: text, shared: newSharedMatches(0), opener: &opener{state: ledger}, hurried: true}
	return func(e *chain.Entry) bool {
		w.opener.forget()
		content, actor := w.fact(ctx, e)
		return max(content.match, actor) >= least || content.err != nil
	}
}
