package ledger

import (
	"context"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Selection picks entries. An entry must match every field that is set.
type Selection struct {
	// The seqs from From up to To.
	From, To chain.Seq
	Reverse  bool

	Stream, Type string
	// Subjects, if not nil, are the numbers of which a fact must have one as a subject.
	Subjects    []chain.BlobNumber
	DerivedFrom chain.Seq
	// Records lets in the entries that are not facts.
	Records bool
	// Retained leaves out, without reading them, the entries that were erased when the scan began.
	Retained bool
}

// Select turns a filter into a selection of everything that is durable now.
func (l *Ledger) Select(filter *lacunav1.Filter) Selection {
	s := Selection{
		To: l.Size(), Stream: filter.GetStream(), Type: filter.GetType(),
		DerivedFrom: chain.Seq(filter.GetDerivedFrom()), Records: filter.GetAll(),
	}
	if filter.GetSubject() != "" {
		s.Subjects = []chain.BlobNumber{}
		if name, ok := l.Name(filter.GetSubject()); ok {
			s.Subjects = append(s.Subjects, name.Number)
		}
	}
	return s
}

func (s *Selection) everyFact() bool {
	return s.Stream == "" && s.Type == "" && s.Subjects == nil && s.DerivedFrom == 0
}

func (s *Selection) matches(e *chain.Entry) bool {
	if !e.IsFact() {
		return s.Records && s.everyFact()
	}
	f := &e.Fact
	about := func(subject chain.BlobRef) bool { return slices.Contains(s.Subjects, subject.Number) }
	return (s.Stream == "" || f.Stream == s.Stream) && (s.Type == "" || f.Type == s.Type) &&
		(s.Subjects == nil || slices.ContainsFunc(f.Subjects, about)) &&
		(s.DerivedFrom == 0 || f.Supersedes == s.DerivedFrom || slices.Contains(f.DerivedFrom, s.DerivedFrom))
}

// candidates yields the seqs worth reading, by the term that has the fewest.
func (l *Ledger) candidates(s *Selection) iter.Seq[chain.Seq] {
	span := index.Span{From: s.From, To: s.To}
	var terms []index.Term
	if s.Stream != "" {
		terms = append(terms, l.terms.text(tagStream, s.Stream))
	}
	if s.Type != "" {
		terms = append(terms, l.terms.text(tagType, s.Type))
	}
	if s.DerivedFrom != 0 {
		terms = append(terms, number(tagDerives, s.DerivedFrom))
	}
	if len(s.Subjects) == 1 {
		terms = append(terms, number(tagSubject, s.Subjects[0]))
	}
	switch {
	case s.Subjects != nil && len(s.Subjects) == 0:
		return between(0, 0)
	case len(terms) > 0:
		rarest := slices.MinFunc(terms, func(a, b index.Term) int { return int(l.index.Count(a, span) - l.index.Count(b, span)) })
		return l.index.Each(rarest, span, s.Reverse)
	case !s.Reverse:
		return between(s.From, s.To)
	}
	return func(yield func(chain.Seq) bool) {
		for seq := s.To; seq > s.From && yield(seq-1); {
			seq--
		}
	}
}

// Scan yields the selected entries, erased or not. The next overwrites each
// but for its Record, its strings and its encoded bytes.
func (l *Ledger) Scan(ctx context.Context, s Selection) iter.Seq2[*Stored, error] {
	return func(yield func(*Stored, error) bool) {
		seqs := l.candidates(&s)
		if s.Retained {
			seqs = l.Past().retained(seqs)
		}
		for e, err := range l.decoded(ctx, seqs) {
			if (err != nil || s.matches(&e.Entry)) && !yield(e, err) {
				return
			}
		}
	}
}

// SizeAt returns the number of entries that were recorded by a time, inclusive.
func (l *Ledger) SizeAt(t time.Time) (chain.Seq, error) {
	past := l.Past()
	size := sort.Search(int(past.Size()), func(seq int) bool {
		e := past.entry(chain.Seq(seq))
		return e == nil || e.Time().After(t)
	})
	return chain.Seq(size), past.Err()
}

// A moment is the two time axes of a read.
type moment struct {
	asked   bool
	validAt *time.Time
	known   Past
}

func (l *Ledger) moment(req *lacunav1.ReadRequest, size chain.Seq) (m moment, err error) {
	if m.validAt, err = lacunav1.OptionalTime("valid_at", req.GetValidAt()); err != nil {
		return m, err
	}
	knownAt, err := lacunav1.OptionalTime("known_at", req.GetKnownAt())
	if knownAt != nil {
		var then chain.Seq
		then, err = l.SizeAt(*knownAt)
		size = min(size, then)
	}
	m.asked, m.known = m.validAt != nil || knownAt != nil, Past{l: l, span: index.Span{To: size}}
	return m, err
}

func (m *moment) shows(e *chain.Entry) bool {
	if !m.asked || !e.IsFact() {
		return true
	}
	if at, f := m.validAt, &e.Fact; at != nil {
		from := e.Time()
		if f.ValidFrom != nil {
			from = *f.ValidFrom
		}
		if at.Before(from) || f.ValidTo != nil && !at.Before(*f.ValidTo) {
			return false
		}
	}
	_, superseded := m.known.last(number(tagSupersedes, e.Seq))
	return !superseded
}

// checkRead refuses to go on with a read that a restore has overtaken.
func (l *Ledger) checkRead(req *lacunav1.ReadRequest) error {
	if err := l.checkLink(req.GetOrigin(), req.GetFilter().GetDerivedFrom()); err != nil {
		return err
	}
	if req.GetReverse() && req.From != nil {
		return l.CheckSeqs(req.GetOrigin(), req.GetFrom())
	}
	return l.CheckPosition(req.GetOrigin(), chain.Seq(req.GetFrom()))
}

// Read sends the entries that match, as the ledger stood when it was called, a page at a time.
func (l *Ledger) Read(ctx context.Context, req *lacunav1.ReadRequest, send func(*lacunav1.ReadResponse) error) error {
	if err := l.checkRead(req); err != nil {
		return err
	}
	s := l.Select(req.GetFilter())
	moment, err := l.moment(req, s.To)
	if err != nil {
		return err
	}
	s.To, s.Reverse = moment.known.Size(), req.GetReverse()
	if from := chain.Seq(req.GetFrom()); !s.Reverse {
		s.From = from
	} else if req.From != nil && from < s.To {
		s.To = from + 1
	}

	p := pages{l: l, include: Include{Payload: req.GetPayloads(), Context: req.GetContext()}, send: send, filling: new(page)}
	defer p.wait()
	var count uint64
	for e, err := range l.Scan(ctx, s) {
		switch {
		case err != nil:
			return err
		case !moment.shows(&e.Entry):
			continue
		case count > 0 && count == req.GetLimit():
			return p.end(new(uint64(e.Seq)))
		}
		if err := p.add(e); err != nil {
			return err
		}
		count++
	}
	return p.end(nil)
}
