package ledger

import (
	"context"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Selection picks entries. An entry must match every field that is set.
type Selection struct {
	// The seqs from From up to To.
	From, To chain.Seq
	Reverse  bool
	// Streams are those of which a fact must be in one.
	Streams []string
	Type    string
	// Subjects, if not nil, are the numbers of which a fact must have one as a subject.
	Subjects    []chain.BlobNumber
	DerivedFrom chain.Seq
	// Records lets in the entries that are not facts.
	Records bool
	// Retained leaves out, without reading them, the entries that were erased when the scan began.
	Retained bool
}

// Select turns a filter into a selection of everything that is durable now.
// doubt says why the selection may miss facts of the filter's subject.
func (l *Ledger) Select(filter *lacunav1.Filter) (s Selection, doubt error) {
	s = Selection{To: l.Size(), Type: filter.GetType(), DerivedFrom: chain.Seq(filter.GetDerivedFrom()), Records: filter.GetAll()}
	if filter.GetStream() != "" {
		s.Streams = []string{filter.GetStream()}
	}
	if filter.GetSubject() == "" {
		return s, nil
	}
	name := l.FindName(filter.GetSubject())
	s.Subjects = name.Numbers()
	return s, name.Doubt()
}

func (s *Selection) everyFact() bool {
	return s.Streams == nil && s.Type == "" && s.Subjects == nil && s.DerivedFrom == 0
}

func (s *Selection) everyEntry() bool { return s.Records && s.everyFact() }

func (s *Selection) matches(e *chain.Entry) bool {
	if !e.IsFact() {
		return s.everyEntry()
	}
	f := &e.Fact
	about := func(subject chain.BlobRef) bool { return slices.Contains(s.Subjects, subject.Number) }
	return (s.Streams == nil || slices.Contains(s.Streams, f.Stream)) && (s.Type == "" || f.Type == s.Type) &&
		(s.Subjects == nil || slices.ContainsFunc(f.Subjects, about)) &&
		(s.DerivedFrom == 0 || f.Supersedes == s.DerivedFrom || slices.Contains(f.DerivedFrom, s.DerivedFrom))
}

// conditions returns, for each field that is set, the terms of which a fact must have one.
func (l *Ledger) conditions(s *Selection) (conditions [][]index.Term) {
	if s.Streams != nil {
		var streams []index.Term
		for _, stream := range s.Streams {
			streams = append(streams, l.terms.text(tagStream, stream))
		}
		conditions = append(conditions, streams)
	}
	if s.Subjects != nil {
		var subjects []index.Term
		for _, subject := range s.Subjects {
			subjects = append(subjects, number(tagSubject, subject))
		}
		conditions = append(conditions, subjects)
	}
	if s.Type != "" {
		conditions = append(conditions, []index.Term{l.terms.text(tagType, s.Type)})
	}
	if s.DerivedFrom != 0 {
		conditions = append(conditions, []index.Term{number(tagDerives, s.DerivedFrom)})
	}
	return conditions
}

// rarest returns the condition that the fewest facts in a span meet. The selection must have one.
func (l *Ledger) rarest(s *Selection, span index.Span) []index.Term {
	return slices.MinFunc(l.conditions(s), func(a, b []index.Term) int { return l.count(a, span) - l.count(b, span) })
}

func (l *Ledger) count(terms []index.Term, span index.Span) (count int) {
	for _, term := range terms {
		count += int(l.index.Count(term, span))
	}
	return count
}

// HasFacts reports whether the index has any fact for a selection that sets one field.
func (l *Ledger) HasFacts(s Selection) bool {
	for range l.Candidates(s) {
		return true
	}
	return false
}

// Candidates yields the seqs that are worth reading for a selection.
func (l *Ledger) Candidates(s Selection) iter.Seq[chain.Seq] {
	span := index.Span{From: s.From, To: s.To}
	switch {
	case !s.everyFact():
		return l.index.EachOf(l.rarest(&s, span), span, s.Reverse)
	case !s.Reverse:
		return between(s.From, s.To)
	}
	return func(yield func(chain.Seq) bool) {
		for seq := s.To; seq > s.From && yield(seq-1); {
			seq--
		}
	}
}

// indexMatches is matches for an entry that cannot be read.
func (l *Ledger) indexMatches(s *Selection, seq chain.Seq) bool {
	if !l.Past().IsFact(seq) {
		return s.everyEntry()
	}
	unmet := func(terms []index.Term) bool { return l.count(terms, index.Span{From: seq, To: seq + 1}) == 0 }
	return !slices.ContainsFunc(l.conditions(s), unmet)
}

// Scan yields the selected entries, erased or not. The next overwrites each but for its
// Record, its strings and its encoded bytes. It goes on after a [*DamagedEntryError] if the caller does.
func (l *Ledger) Scan(ctx context.Context, s Selection) iter.Seq2[*Stored, error] {
	return func(yield func(*Stored, error) bool) {
		seqs := l.Candidates(s)
		if s.Retained {
			seqs = l.Past().retained(seqs)
		}
		for e, err := range l.checked(ctx, seqs) {
			if seq, damaged := DamagedSeq(err); damaged && !l.indexMatches(&s, seq) {
				continue
			}
			if err == nil && !s.matches(&e.Entry) {
				continue
			}
			if !yield(e, err) {
				return
			}
		}
	}
}
