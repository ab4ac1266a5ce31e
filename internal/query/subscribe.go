package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/state"
	"github.com/lacuna-ledger/lacuna/internal/terms"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxSubjectNumbers bounds how many erased names one subscription follows.
const maxSubjectNumbers = 1024

// minStriped is how far behind a subscriber must be for several cores to render its pages.
const minStriped = 16 * pageCount

// A subscription is only a position. It reads the ledger as any reader does, so
// one that is slow holds nothing back.
type subscription struct {
	*Queries
	selection state.Selection
	// earlier are the numbers that the filter's subject and stream have had, since the subscriber may hold facts under any.
	earlier []chain.BlobNumber
	// unnumbered is set while a subscriber that has resumed by subject cannot say which numbers she had.
	unnumbered bool
	// numbered is set if the selection is known to have every number that its names have had.
	numbered bool
	page     *Page
	send     func(*lacunav1.SubscribeResponse) error
}

// Subscribe sends the facts that match and their erasures, in order, until ctx ends or send fails.
func (q *Queries) Subscribe(ctx context.Context, req *lacunav1.SubscribeRequest, send func(*lacunav1.SubscribeResponse) error) error {
	if n := len(req.GetSubjectNumbers()); n > maxSubjectNumbers {
		return chain.OverLimit("subject_numbers", int64(n), maxSubjectNumbers, "numbers")
	}
	if err := req.GetFilter().Check(); err != nil {
		return err
	}
	next := chain.Seq(req.GetFrom())
	err := cmp.Or(q.state.CheckResumption(req.GetOrigin(), next), q.state.CheckLink(req.GetOrigin(), req.GetFilter().GetDerivedFrom()))
	if err != nil {
		return err
	}
	s := subscription{Queries: q, page: q.NewPage(Include{Payload: req.GetPayloads(), Context: req.GetContext()}), send: send}
	for _, name := range req.GetSubjectNumbers() {
		s.earlier = append(s.earlier, chain.BlobNumber(name))
	}
	s.unnumbered = req.GetFilter().GetSubject() != "" && next > 0 && len(req.GetSubjectNumbers()) == 0
	for first := true; ; first = false {
		if err := s.reselect(req.GetFilter()); err != nil {
			return err
		}
		size := s.selection.To
		if err := s.advance(ctx, next, size); err != nil {
			return err
		}
		next = size
		s.unnumbered = s.unnumbered && len(s.earlier) == 0
		if len(s.page.entries) > 0 || first {
			if err := s.sendPage(s.page, next, first); err != nil {
				return err
			}
		}
		select {
		case <-q.state.Grown(next):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// covering returns the facts whose erasures in a span the subscriber gets. That is
// all facts if a name was erased there, and nothing tells whether it was its stream's or its subject's.
func (s *subscription) covering(ctx context.Context, from, to chain.Seq) (*state.Selection, error) {
	covering := s.selection
	if s.numbered {
		return &covering, nil
	}
	if covering.Streams != nil {
		if s.state.PastAt(to).HasSince(from, terms.StreamShreddings) {
			return new(state.Selection), nil
		}
		covering.Streams = slices.Clone(covering.Streams)
		for _, number := range s.earlier {
			covering.Streams = append(covering.Streams, chain.StreamID{Name: number})
		}
	}
	if !s.unnumbered {
		return &covering, nil
	}
	isName := func(blob *entryv1.BlobRef) bool { return blob.GetSharing() == entryv1.Sharing_SHARING_NAME }
	for e, err := range s.state.RecordsOf(ctx, []chain.Kind{chain.KindErasure}, from, to) {
		if err != nil || slices.ContainsFunc(e.ShredsByRef(), isName) {
			return new(state.Selection), err
		}
	}
	return &covering, nil
}

// reselect keeps the numbers that the names had before: a name gets a new one each time that it returns after an erasure.
// No number is both a subject's and a stream's, so one list holds both.
func (s *subscription) reselect(filter *lacunav1.Filter) (doubt error) {
	found := s.lookUp(filter)
	s.selection = found.Selection
	s.earlier = append(s.earlier, found.Subjects...)
	for _, stream := range found.Streams {
		if stream.Name != 0 {
			s.earlier = append(s.earlier, stream.Name)
		}
	}
	slices.Sort(s.earlier)
	s.earlier = slices.Compact(s.earlier)
	if found.Subjects != nil {
		s.selection.Subjects = append(found.Subjects[:0], s.earlier...)
	}
	return found.doubt
}

// advance takes in the entries from one seq up to another.
func (s *subscription) advance(ctx context.Context, from, to chain.Seq) error {
	if s.selection.EveryEntry() {
		return s.scan(ctx, from, to)
	}
	// Nothing that came before the period can be, or erase, an entry of it.
	from = s.state.RecordedIn(state.Interval{From: s.selection.Recorded.From}, index.Span{From: from, To: to}).From
	if s.selection.TakesRecords() {
		return s.advanceWithRecords(ctx, from, to)
	}
	covering, err := s.covering(ctx, from, to)
	if err != nil {
		return err
	}
	erasures, err := s.state.ErasuresFor(ctx, covering, index.Span{From: from, To: to})
	if err != nil {
		return err
	}
	for seq := range erasures {
		erasure, err := s.state.ErasureFor(ctx, covering, seq)
		if err != nil {
			return err
		}
		if erasure == nil {
			continue
		}
		if err := s.scan(ctx, from, seq); err != nil {
			return err
		}
		if err := s.add(erasure, nil); err != nil {
			return err
		}
		from = seq + 1
	}
	return s.scan(ctx, from, to)
}

// advanceWithRecords is advance for every entry of a period of recorded time.
// The erasures that follow the period come uncut, since they may take a record's reason too.
func (s *subscription) advanceWithRecords(ctx context.Context, from, to chain.Seq) error {
	end := s.state.RecordedIn(s.selection.Recorded, index.Span{From: from, To: to}).To
	if err := s.scan(ctx, from, end); err != nil {
		return err
	}
	erasures, err := s.state.ErasuresFor(ctx, new(state.Selection), index.Span{From: end, To: to})
	if err != nil {
		return err
	}
	for erasure, failure := range s.state.StoredAt(ctx, erasures) {
		if err := s.add(erasure, failure); err != nil {
			return err
		}
	}
	return nil
}

func (s *subscription) scan(ctx context.Context, from, to chain.Seq) error {
	s.selection.From, s.selection.To = from, to
	if s.selection.EveryFact() && !s.selection.Records && to > from+minStriped {
		return s.scanInStripes(ctx)
	}
	for e, failure := range s.state.Scan(ctx, s.selection) {
		if err := s.add(e, failure); err != nil {
			return err
		}
	}
	return nil
}

// scanInStripes is for a subscriber that is far behind. Its selection has no erasures, so add would refuse nothing.
func (s *subscription) scanInStripes(ctx context.Context) error {
	if len(s.page.entries) > 0 {
		if err := s.sendPage(s.page, s.selection.From, false); err != nil {
			return err
		}
	}
	_, err := s.readInStripes(ctx, s.selection, s.page.include, func(page *Page, next *uint64) error {
		return s.sendPage(page, chain.Seq(*next), false)
	})
	return err
}

// add is [Page.Add], but a subscriber must not go on past an erasure that cannot be read.
func (s *subscription) add(e *committed.Stored, failure error) error {
	seq, err := committed.SeqOf(e, failure)
	if err != nil || failure != nil && s.state.Past().Is(chain.KindErasure, seq) {
		return failure
	}
	if err := s.page.Add(e, failure); err != nil || !s.page.Full() {
		return err
	}
	return s.sendPage(s.page, seq+1, false)
}

func (s *subscription) sendPage(page *Page, next chain.Seq, caughtUp bool) error {
	entries, err := page.Take()
	if err != nil {
		return err
	}
	response := &lacunav1.SubscribeResponse{Entries: entries, Next: uint64(next), CaughtUp: caughtUp, Origin: s.state.Origin()}
	for _, name := range s.earlier {
		response.SubjectNumbers = append(response.SubjectNumbers, uint64(name))
	}
	return s.send(response)
}
