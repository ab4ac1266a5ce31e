package ledger

import (
	"context"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxSubjectNumbers bounds how many erased names one subscription follows.
	maxSubjectNumbers = 1024

	manyErasures = 2
	fewFacts     = 4096
)

// A subscription is only a position. It reads the ledger as any reader does, so
// one that is slow holds nothing back.
type subscription struct {
	renderer
	selection Selection
	page      []*lacunav1.Entry
	send      func(*lacunav1.SubscribeResponse) error
}

// Subscribe sends the facts that match and their erasures, in order, until ctx ends or send fails.
func (l *Ledger) Subscribe(ctx context.Context, req *lacunav1.SubscribeRequest, send func(*lacunav1.SubscribeResponse) error) error {
	if n := len(req.GetSubjectNumbers()); n > maxSubjectNumbers {
		return chain.OverLimit("subject_numbers", int64(n), maxSubjectNumbers, "numbers")
	}
	if err := l.checkResumption(req.GetOrigin(), chain.Seq(req.GetFrom())); err != nil {
		return err
	}
	if err := l.checkLink(req.GetOrigin(), req.GetFilter().GetDerivedFrom()); err != nil {
		return err
	}
	s := subscription{renderer: renderer{l: l, include: Include{Payload: req.GetPayloads(), Context: req.GetContext()}}, send: send}
	var names []chain.BlobNumber
	for _, name := range req.GetSubjectNumbers() {
		names = append(names, chain.BlobNumber(name))
	}
	for next, caughtUp := chain.Seq(req.GetFrom()), false; ; caughtUp = true {
		// A subject gets a new number each time that it returns after an erasure.
		if s.selection = l.Select(req.GetFilter()); s.selection.Subjects != nil {
			names = append(names, s.selection.Subjects...)
			slices.Sort(names)
			names = slices.Compact(names)
			s.selection.Subjects = append(s.selection.Subjects[:0], names...)
		}
		size := s.selection.To
		if err := s.advance(ctx, next, size); err != nil {
			return err
		}
		if next = max(next, size); len(s.page) > 0 || !caughtUp {
			if err := s.flush(next, !caughtUp); err != nil {
				return err
			}
		}
		select {
		case <-l.Grown(next):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// advance takes in the entries from one seq up to another.
func (s *subscription) advance(ctx context.Context, from, to chain.Seq) error {
	if !s.selection.Records || !s.selection.everyFact() {
		erasures, err := s.erasures(ctx, index.Span{From: from, To: to})
		if err != nil {
			return err
		}
		for seq := range erasures {
			if err := s.scan(ctx, from, seq); err != nil {
				return err
			}
			if err := s.erasure(ctx, seq); err != nil {
				return err
			}
			from = seq + 1
		}
	}
	return s.scan(ctx, from, to)
}

// erasures yields the erasure entries in a span that may bear on the filter. When
// those are many and its facts few, it finds them from the facts.
func (s *subscription) erasures(ctx context.Context, in index.Span) (iter.Seq[chain.Seq], error) {
	kind := s.l.terms.text(tagKind, string(chain.KindErasure))
	all := s.l.index.Each(kind, in, false)
	if s.selection.everyFact() || s.l.index.Count(kind, in) < manyErasures {
		return all, nil
	}
	covered := s.selection
	covered.From, covered.To = 0, in.To
	var seqs, erasures []chain.Seq
	for seq := range s.l.candidates(&covered) {
		if seqs = append(seqs, seq); len(seqs) > fewFacts {
			return all, nil
		}
	}
	past := s.l.Past()
	note := func(by chain.Seq, ok bool) {
		if ok && by >= in.From && by < in.To {
			erasures = append(erasures, by)
		}
	}
	for e, err := range s.l.EntriesAt(ctx, slices.Values(seqs)) {
		if err != nil {
			return nil, err
		}
		note(past.ErasedBy(e.Seq))
		for ref := range e.Blobs() {
			note(past.ShreddedBy(ref.Number))
		}
	}
	slices.Sort(erasures)
	return slices.Values(slices.Compact(erasures)), nil
}

func (s *subscription) scan(ctx context.Context, from, to chain.Seq) error {
	s.selection.From, s.selection.To = from, to
	for e, err := range s.l.Scan(ctx, s.selection) {
		if err != nil {
			return err
		}
		// A copy, so that a few entries do not keep in memory all that were read with them.
		if err := firstError(e.decode(e.Seq, slices.Clone(e.Encoded)), s.add(e)); err != nil {
			return err
		}
	}
	return nil
}

func (s *subscription) add(e *Stored) error {
	entry, err := s.render(e)
	if err != nil {
		return err
	}
	if s.page = append(s.page, entry); s.size >= pageSize {
		return s.flush(e.Seq+1, false)
	}
	return nil
}

func (s *subscription) flush(next chain.Seq, caughtUp bool) error {
	response := &lacunav1.SubscribeResponse{Entries: s.page, Next: uint64(next), CaughtUp: caughtUp, Origin: s.l.Origin()}
	for _, name := range s.selection.Subjects {
		response.SubjectNumbers = append(response.SubjectNumbers, uint64(name))
	}
	s.page, s.renderer = nil, renderer{l: s.l, include: s.include} // what it shares would keep a group in memory
	return s.send(response)
}

// erasure adds an erasure entry, cut down to what the filter covers, unless that is nothing.
func (s *subscription) erasure(ctx context.Context, seq chain.Seq) error {
	e, err := s.l.Stored(seq)
	if err != nil {
		return err
	}
	erasure, past := e.Record.GetErasure(), s.l.Past()
	covered := func(seq chain.Seq) bool {
		if s.selection.everyFact() {
			return past.IsFact(seq)
		}
		fact := past.entry(seq)
		return fact != nil && s.selection.matches(fact)
	}
	erasure.Entries = slices.DeleteFunc(erasure.Entries, func(erased *entryv1.Erased) bool { return !covered(chain.Seq(erased.GetSeq())) })
	erasure.Named = slices.DeleteFunc(erasure.Named, func(blob *entryv1.BlobRef) bool {
		for citing := range past.Citing(chain.RefFromProto(blob)) {
			if ctx.Err() != nil || covered(citing) {
				return false
			}
		}
		return true
	})
	erasure.Uncited, erasure.Surviving = nil, nil
	if err := firstError(past.Err(), ctx.Err()); err != nil || len(erasure.Entries)+len(erasure.Named) == 0 {
		return err
	}
	return s.add(e)
}
