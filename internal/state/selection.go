package state

import (
	"context"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// Selection picks entries. An entry must match every field that is set.
type Selection struct {
	// The seqs from From up to To.
	From, To chain.Seq
	Reverse  bool
	// Streams, if not nil, are those of which a fact must be in one.
	Streams []chain.StreamID
	// Types, if not empty, are those of which a fact must have one.
	Types []string
	// Subjects, if not nil, are the numbers of which a fact must have one as a subject.
	Subjects    []chain.BlobNumber
	DerivedFrom chain.Seq
	// Valid must share an instant with the time in which a fact holds.
	Valid Interval
	// Recorded must hold an entry's recorded time.
	Recorded Interval
	// Records lets in the entries that are not facts.
	Records bool
	// Retained leaves out, without reading them, the entries that were erased when the scan began.
	Retained bool
}

// EveryFact reports whether no fact is left out for what it is.
func (sel *Selection) EveryFact() bool {
	return !sel.indexed() && sel.Valid.endless() && sel.Recorded.endless()
}

// indexed reports whether a field is set that the index answers.
func (sel *Selection) indexed() bool {
	return sel.Streams != nil || len(sel.Types) > 0 || sel.Subjects != nil || sel.DerivedFrom != 0
}

// EveryEntry reports whether only the seqs limit the selection.
func (sel *Selection) EveryEntry() bool { return sel.Records && sel.EveryFact() }

// TakesRecords reports whether records can match: they are let in, and no field is set that only facts have.
func (sel *Selection) TakesRecords() bool {
	return sel.Records && !sel.indexed() && sel.Valid.endless()
}

func (sel *Selection) matches(e *chain.Entry) bool {
	if !sel.Recorded.endless() && !sel.Recorded.holds(e.Time()) {
		return false
	}
	if !e.IsFact() {
		return sel.TakesRecords()
	}
	if !sel.Valid.endless() && !sel.Valid.overlaps(validity(e)) {
		return false
	}
	f := &e.Fact
	about := func(subject chain.BlobRef) bool { return slices.Contains(sel.Subjects, subject.Number) }
	return (sel.Streams == nil || slices.Contains(sel.Streams, f.StreamID())) && (len(sel.Types) == 0 || slices.Contains(sel.Types, f.Type)) &&
		(sel.Subjects == nil || slices.ContainsFunc(f.Subjects, about)) &&
		(sel.DerivedFrom == 0 || f.Supersedes == sel.DerivedFrom || slices.Contains(f.DerivedFrom, sel.DerivedFrom))
}

// conditions returns, for each indexed field that is set, the terms of which a fact must have one.
func (s *State) conditions(sel *Selection) (conditions [][]index.Term) {
	if sel.Streams != nil {
		var streams []index.Term
		for _, stream := range sel.Streams {
			streams = append(streams, s.terms.Stream(stream))
		}
		conditions = append(conditions, streams)
	}
	if sel.Subjects != nil {
		var subjects []index.Term
		for _, subject := range sel.Subjects {
			subjects = append(subjects, terms.Of(terms.Subject, subject))
		}
		conditions = append(conditions, subjects)
	}
	if len(sel.Types) > 0 {
		var types []index.Term
		for _, factType := range sel.Types {
			types = append(types, s.terms.Type(factType))
		}
		conditions = append(conditions, types)
	}
	if sel.DerivedFrom != 0 {
		conditions = append(conditions, []index.Term{terms.Of(terms.Derives, sel.DerivedFrom)})
	}
	return conditions
}

// rarest returns the condition that the fewest facts in a span meet. The selection must have one.
func (s *State) rarest(sel *Selection, span index.Span) []index.Term {
	return slices.MinFunc(s.conditions(sel), func(a, b []index.Term) int { return s.count(a, span) - s.count(b, span) })
}

func (s *State) count(anyOf []index.Term, span index.Span) (count int) {
	for _, term := range anyOf {
		count += int(s.index.Count(term, span))
	}
	return count
}

// HasFacts reports whether the index has any fact for a selection that sets one indexed field.
func (s *State) HasFacts(sel Selection) bool {
	for range s.Candidates(sel) {
		return true
	}
	return false
}

// Candidates yields the seqs that are worth reading for a selection.
func (s *State) Candidates(sel Selection) iter.Seq[chain.Seq] {
	span := s.RecordedIn(sel.Recorded, index.Span{From: sel.From, To: sel.To})
	if sel.indexed() {
		return s.index.EachOf(s.rarest(&sel, span), span, sel.Reverse)
	}
	return inOrder(span, sel.Reverse)
}

func inOrder(span index.Span, reverse bool) iter.Seq[chain.Seq] {
	if !reverse {
		return committed.Between(span.From, span.To)
	}
	return func(yield func(chain.Seq) bool) {
		for seq := span.To; seq > span.From && yield(seq-1); {
			seq--
		}
	}
}

// indexMatches is matches for an entry that cannot be read. Its times are unknown, and so may match.
func (s *State) indexMatches(sel *Selection, seq chain.Seq) bool {
	if !s.Past().IsFact(seq) {
		return sel.TakesRecords()
	}
	unmet := func(anyOf []index.Term) bool { return s.count(anyOf, index.Span{From: seq, To: seq + 1}) == 0 }
	return !slices.ContainsFunc(s.conditions(sel), unmet)
}

// Scan yields the selected entries, erased or not. The next overwrites each but for its
// Record, its strings and its encoded bytes. It goes on after a [*fault.DamagedEntryError] if the caller does.
func (s *State) Scan(ctx context.Context, sel Selection) iter.Seq2[*committed.Stored, error] {
	return func(yield func(*committed.Stored, error) bool) {
		var seqs iter.Seq[chain.Seq]
		if sel.indexed() || sel.Valid.endless() {
			seqs = s.Candidates(sel)
		} else {
			seqs = s.mayHoldIn(ctx, sel.Valid, s.RecordedIn(sel.Recorded, index.Span{From: sel.From, To: sel.To}), sel.Reverse)
		}
		if sel.Retained {
			seqs = s.Past().Retained(seqs)
		}
		for e, err := range s.StoredAt(ctx, seqs) {
			if seq, damaged := fault.DamagedSeq(err); damaged && !s.indexMatches(&sel, seq) {
				continue
			}
			if err == nil && !sel.matches(&e.Entry) {
				continue
			}
			if !yield(e, err) {
				return
			}
		}
	}
}
