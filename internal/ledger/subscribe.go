package ledger

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxSubjectNumbers bounds how many erased names one subscription follows.
const maxSubjectNumbers = 1024

// A subscription is only a position. It reads the ledger as any reader does, so
// one that is slow holds nothing back.
type subscription struct {
	renderer
	selection Selection
	send      func(*lacunav1.SubscribeResponse) error

	// page is what waits to be sent, as the ledger stood at size basis or later.
	page  []*lacunav1.Entry
	basis chain.Seq
}

// Subscribe sends the facts that match and their erasures, in order, until ctx ends or send fails.
func (l *Ledger) Subscribe(ctx context.Context, req *lacunav1.SubscribeRequest, send func(*lacunav1.SubscribeResponse) error) error {
	if n := len(req.GetSubjectNumbers()); n > maxSubjectNumbers {
		return chain.OverLimit("subject_numbers", int64(n), maxSubjectNumbers, "numbers")
	}
	next := chain.Seq(req.GetFrom())
	if err := firstError(l.checkResumption(req.GetOrigin(), next), l.checkLink(req.GetOrigin(), req.GetFilter().GetDerivedFrom())); err != nil {
		return err
	}
	s := subscription{renderer: renderer{l: l, include: Include{Payload: req.GetPayloads(), Context: req.GetContext()}}, send: send}
	for _, name := range req.GetSubjectNumbers() {
		s.selection.Subjects = append(s.selection.Subjects, chain.BlobNumber(name))
	}
	for caughtUp := false; ; caughtUp = true {
		if err := s.reselect(req.GetFilter()); err != nil {
			return err
		}
		size := s.selection.To
		if err := s.advance(ctx, next, size); err != nil {
			return err
		}
		next = size
		if len(s.page) > 0 || !caughtUp {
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

// reselect keeps the numbers that the subject had before: she gets a new one each time that she returns after an erasure.
func (s *subscription) reselect(filter *lacunav1.Filter) (doubt error) {
	earlier := s.selection.Subjects
	s.selection, doubt = s.l.Select(filter)
	if s.selection.Subjects != nil {
		numbers := append(s.selection.Subjects, earlier...)
		slices.Sort(numbers)
		s.selection.Subjects = slices.Compact(numbers)
	}
	return doubt
}

// advance takes in the entries from one seq up to another.
func (s *subscription) advance(ctx context.Context, from, to chain.Seq) error {
	if s.selection.everyEntry() {
		return s.scan(ctx, from, to)
	}
	erasures, err := s.l.erasuresFor(ctx, &s.selection, index.Span{From: from, To: to})
	if err != nil {
		return err
	}
	for seq := range erasures {
		// A subscriber must not go on past an erasure that cannot be read.
		erasure, err := s.l.owedErasure(ctx, &s.selection, seq)
		if err != nil {
			return err
		}
		if erasure == nil {
			continue
		}
		if err := s.scan(ctx, from, seq); err != nil {
			return err
		}
		if err := s.add(seq, erasure); err != nil {
			return err
		}
		from = seq + 1
	}
	return s.scan(ctx, from, to)
}

func (s *subscription) scan(ctx context.Context, from, to chain.Seq) error {
	s.selection.From, s.selection.To = from, to
	for e, err := range s.l.Scan(ctx, s.selection) {
		seq, damaged := DamagedSeq(err)
		if err == nil {
			// A copy, so that a few entries do not keep in memory all that were read with them.
			seq, err = e.Seq, e.decode(e.Seq, slices.Clone(e.Encoded))
		}
		if err != nil && (!damaged || s.l.isErasure(seq)) {
			return err
		}
		if err := s.add(seq, e); err != nil {
			return err
		}
	}
	return nil
}

// add takes the entry at seq into the page. e is nil if it is damaged.
func (s *subscription) add(seq chain.Seq, e *Stored) (err error) {
	if len(s.page) == 0 {
		s.basis = s.l.Size()
	}
	var entry *lacunav1.Entry
	if e == nil {
		entry = s.damaged(seq)
	} else if entry, err = s.render(e); err != nil {
		return err
	}
	s.page = append(s.page, entry)
	if s.size >= pageSize {
		return s.flush(seq+1, false)
	}
	return nil
}

func (s *subscription) flush(next chain.Seq, caughtUp bool) error {
	if err := s.l.Refresh(s.page, s.basis, s.include); err != nil {
		return err
	}
	response := &lacunav1.SubscribeResponse{Entries: s.page, Next: uint64(next), CaughtUp: caughtUp, Origin: s.l.Origin()}
	for _, name := range s.selection.Subjects {
		response.SubjectNumbers = append(response.SubjectNumbers, uint64(name))
	}
	s.page = nil
	s.renderer = renderer{l: s.l, include: s.include} // what it shares would keep a group in memory
	return s.send(response)
}
