package search

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// A worker searches entries for one text, one entry at a time.
type worker struct {
	state  *state.State
	text   *Text
	shared sharedMatches
	opener *opener
	// streamWords, if set, is the text as the name of a stream may have it.
	streamWords *names.Words
	// hurried reads no large blob, and fails with errHurried in its place.
	hurried bool
}

var errHurried = errors.New("the blob is too large to search now")

// A finding is the best match in some blobs, and the gravest reason why one of them could not be searched.
type finding struct {
	match Match
	err   error
}

func (f *finding) add(match Match, err error) {
	if fault.IsErased(err) {
		return
	}
	f.match = max(f.match, match)
	if err != nil && (f.err == nil || errors.Is(f.err, fault.ErrDamaged)) {
		f.err = err
	}
}

// A crew is a worker for each text of a search. They have one opener, and run on one goroutine.
type crew []worker

// stretch returns a stretch for each worker.
func (c crew) stretch(ctx context.Context, from, to chain.Seq) ([]Stretch, error) {
	found := slices.Repeat([]Stretch{{Next: to}}, len(c))
	past := c[0].state.Past()
	for e, failure := range c[0].state.Entries(ctx, from, to) {
		seq, damaged := fault.DamagedSeq(failure)
		if failure == nil {
			seq = e.Seq
		} else if !damaged {
			return found, failure
		}
		if damaged && past.IsErased(seq) {
			continue
		}
		c[0].opener.forget()
		for i := range c {
			err := failure
			if !damaged {
				err = c[i].addEntry(ctx, past, e, &found[i])
			}
			if errors.Is(err, fault.ErrDamaged) {
				found[i].Damaged = append(found[i].Damaged, seq)
			} else if err != nil {
				return found, err
			}
		}
	}
	return found, past.Err()
}

func (w *worker) addEntry(ctx context.Context, past *state.Past, e *chain.Entry, s *Stretch) error {
	var failures finding
	if w.streamWords != nil && e.Fact.Revision == 1 {
		failures.add(NoMatch, w.addStream(past, e, s))
	}
	switch {
	case past.IsErased(e.Seq):
	case e.IsFact():
		failures.add(NoMatch, w.addFact(ctx, e, s))
	default:
		failures.add(NoMatch, w.addUpload(ctx, past, e, s))
	}
	return failures.err
}

// addStream takes the first fact of a stream. A damaged name stops being a failure once no retained fact is in its stream.
func (w *worker) addStream(past *state.Past, e *chain.Entry, s *Stretch) error {
	name, err := w.streamName(e)
	if errors.Is(err, fault.ErrDamaged) {
		for range past.Retained(past.Citing(e.Fact.StreamName)) {
			return err
		}
		return nil
	}
	if err == nil && (w.streamWords.InCompound(name) || w.text.In([]byte(name))) {
		s.streams = append(s.streams, e.Seq)
	}
	return err
}

// streamName passes by the cache of names, from which a search would push all that readers need.
func (w *worker) streamName(e *chain.Entry) (string, error) {
	if e.Fact.StreamName.IsZero() {
		return e.Fact.Stream, nil
	}
	blob, err := w.state.Content(e, e.Fact.StreamName)
	return string(blob.Data), err
}

func (w *worker) addFact(ctx context.Context, e *chain.Entry, s *Stretch) error {
	content, actor := w.fact(ctx, e)
	if content.match == WholeWords {
		s.Matches = append(s.Matches, e.Seq)
		return nil
	}
	if content.match == InsideWord {
		s.InsideWords = append(s.InsideWords, e.Seq)
	}
	if actor != NoMatch {
		s.Actors = append(s.Actors, ActorMatch{Seq: e.Seq, Name: e.Fact.Actor, Match: actor})
	}
	return content.err
}

// addUpload passes over any record but an upload that no fact has cited.
func (w *worker) addUpload(ctx context.Context, past *state.Past, e *chain.Entry, s *Stretch) error {
	upload, waits := past.Waiting(e)
	if !waits {
		return nil
	}
	match, err := w.blob(ctx, e, upload)
	if fault.IsErased(err) || w.state.Past().Shredded(upload.Number) {
		return nil
	}
	if match == WholeWords {
		s.Uploads = append(s.Uploads, upload)
	}
	if match == InsideWord {
		s.UploadsInsideWords = append(s.UploadsInsideWords, upload)
	}
	return err
}

// fact looks at a fact's blobs, though some be damaged, until one holds whole words. The finding has the actor's error too.
func (w *worker) fact(ctx context.Context, e *chain.Entry) (content finding, actor Match) {
	f := &e.Fact
	look := func(ref chain.BlobRef) {
		if content.match != WholeWords && !ref.IsZero() && !ref.DigestOnly {
			content.add(w.blob(ctx, e, ref))
		}
	}
	if f.HasParts() {
		content.add(w.pieces(ctx, e))
	} else {
		look(f.Payload)
	}
	look(f.View)
	look(f.Projection)
	for i, subject := range f.Subjects {
		if !w.lostPart(f, i) {
			look(subject)
		}
	}
	if content.match == WholeWords || f.Actor.IsZero() {
		return content, NoMatch
	}
	actor, err := w.blob(ctx, e, f.Actor)
	content.add(NoMatch, err)
	return content, actor
}

// lostPart reports whether a subject's part is erased. Her name may then live on as the actor's.
func (w *worker) lostPart(f *chain.Fact, subject int) bool {
	for _, part := range f.Parts {
		if part.Subject == subject {
			return w.state.Past().Shredded(part.Blob.Number)
		}
	}
	return false
}

// pieces searches a payload with personal fields as it reads now. If it cannot be put together, each piece is searched alone.
func (w *worker) pieces(ctx context.Context, e *chain.Entry) (Match, error) {
	payload, err := w.opener.payloadOfPieces(e)
	if !errors.Is(err, fault.ErrDamaged) {
		return w.text.Match(payload), err
	}
	found := finding{err: err}
	found.add(w.open(ctx, e, e.Fact.StoredPayload()))
	for _, part := range e.Fact.Parts {
		found.add(w.open(ctx, e, part.Blob))
	}
	return found.match, found.err
}

func (w *worker) blob(ctx context.Context, e *chain.Entry, ref chain.BlobRef) (Match, error) {
	if ref.Sharing == chain.Own {
		return w.open(ctx, e, ref)
	}
	match, known := w.shared.get(ref.Number)
	if known && match == NoMatch {
		return NoMatch, nil
	}
	if known {
		// The blob may be shredded by now, or this fact may have let go of it with one of its parts.
		if err := w.state.CheckRetained(e, ref); err != nil {
			return NoMatch, err
		}
		return match, nil
	}
	match, err := w.open(ctx, e, ref)
	if err == nil {
		w.shared.set(ref.Number, match)
	}
	return match, err
}

func (w *worker) open(ctx context.Context, e *chain.Entry, ref chain.BlobRef) (Match, error) {
	blob, err := w.opener.content(e, ref)
	if err != nil {
		return NoMatch, err
	}
	if !blob.Large {
		return w.text.Match(blob.Data), nil
	}
	stream := func() (Match, error) {
		if w.hurried {
			return NoMatch, errHurried
		}
		r, err := w.state.Reader(e, ref, blob)
		if err != nil {
			return NoMatch, err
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
