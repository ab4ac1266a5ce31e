package mentions

import (
	"context"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/recurrence"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Survey is what a search of the whole ledger found of a person.
type Survey struct {
	// Facts hold her name as whole words in their content, their subjects, or an actor's name that is not hers.
	Facts []chain.Seq
	// Uploads counts those that hold it, and wait for a fact.
	Uploads uint64
	// Values is nil if the ledger has none of her names.
	Values *Values
	// Unsearched are the entries that could not be searched, ascending.
	Unsearched []chain.Seq
	// The search broke off at the seq BrokeOff, if that is below Size.
	BrokeOff, Size chain.Seq
}

// Person is whom a survey is for.
type Person struct {
	// Given are her names as a request gave them, if it did.
	Given []string
	// Names are the blobs of her names, and Spellings those that differ from them only in letter case.
	Names, Spellings []chain.BlobNumber
}

// SurveyOf searches every retained fact, in one pass, for a person's names and for the values of her parts.
// Content that cannot be read does not fail it, since a store that is out of reach must not keep her from being erased.
func SurveyOf(ctx context.Context, ledger *state.State, her Person) (_ *Survey, err error) {
	s := &Survey{Size: ledger.Size()}
	if len(her.Names) > 0 {
		s.Values, err = gatherValues(ctx, ledger, her.Names, recurrence.Of(her.Given), math.MaxInt)
		if err != nil {
			return nil, err
		}
	}
	s.BrokeOff = s.search(ctx, ledger, her)
	s.Unsearched = slices.DeleteFunc(s.Unsearched, func(seq chain.Seq) bool { return seq >= s.BrokeOff })
	slices.Sort(s.Unsearched)
	s.Unsearched = slices.Compact(s.Unsearched)
	return s, ctx.Err()
}

// search returns the seq that it came to. It goes on with her names where it must give up on her values.
func (s *Survey) search(ctx context.Context, ledger *state.State, her Person) chain.Seq {
	var texts []*search.Text
	seeksNames := len(her.Given) > 0
	if seeksNames {
		texts = append(texts, Names(her.Given).Text)
	}
	seeksValues := s.Values != nil && len(s.Values.all) > 0
	if seeksValues {
		texts = append(texts, s.Values.set.Text)
	}
	if len(texts) == 0 {
		return s.Size
	}
	told := slices.Concat(her.Names, her.Spellings)
	var reached chain.Seq
	valuesEnd := s.Size
	for found, err := range search.FactsOfEach(ctx, ledger, texts, 0, s.Size) {
		if err != nil || !seeksNames && !seeksValues {
			break
		}
		if seeksNames {
			s.addNames(found[0], told)
		}
		if seeksValues {
			unsearched, end := s.Values.addStretch(ctx, ledger, found[len(found)-1])
			s.Unsearched = append(s.Unsearched, unsearched...)
			if end < found[0].Next {
				valuesEnd = end
				seeksValues = false
			}
		}
		reached = found[0].Next
	}
	return min(reached, valuesEnd)
}

// addNames passes over the actors whose names the plan tells of anyway.
func (s *Survey) addNames(stretch search.Stretch, told []chain.BlobNumber) {
	facts := stretch.Matches
	for _, actor := range stretch.Actors {
		if actor.Match == search.WholeWords && !slices.Contains(told, actor.Name.Number) {
			facts = append(facts, actor.Seq)
		}
	}
	slices.Sort(facts)
	s.Facts = append(s.Facts, facts...)
	s.Uploads += uint64(len(stretch.Uploads))
	s.Unsearched = append(s.Unsearched, stretch.Damaged...)
}

// Exports calls visit with each export or disclosure that covered a fact about some names, oldest first.
// It returns the entries that may record one, and cannot be read.
func Exports(
	ctx context.Context, ledger *state.State, person []chain.BlobNumber, visit func(*lacunav1.PastExport),
) (damaged []chain.Seq, _ error) {
	if len(person) == 0 {
		return nil, nil
	}
	for e, err := range ledger.Records(ctx, chain.KindExport, 0) {
		if seq, isDamaged := fault.DamagedSeq(err); isDamaged {
			damaged = append(damaged, seq)
			continue
		}
		if err != nil {
			return nil, err
		}
		kind, err := exportKind(ctx, ledger, e, person)
		if err != nil {
			return nil, err
		}
		if kind != "" {
			visit(&lacunav1.PastExport{
				Seq: uint64(e.Seq), ExportedAt: timestamppb.New(e.FirstTime()), ExportedBy: e.Principal.Proto(),
				Kind: kind, Disclosed: e.Record.GetExport().GetDisclosed(),
			})
		}
	}
	return damaged, nil
}

// exportKind returns nothing for an export that had none of her facts.
func exportKind(ctx context.Context, ledger *state.State, e *chain.Entry, person []chain.BlobNumber) (string, error) {
	export := e.Record.GetExport()
	hers := state.Selection{To: e.Seq, Subjects: person}
	var kind string
	switch {
	case export.GetSubject() != 0:
		for _, name := range person {
			if uint64(name) == export.GetSubject() {
				return "subject", nil
			}
		}
		return "", nil
	case export.GetDisclosed() != 0:
		kind = "disclosure"
		hers.From = chain.Seq(export.GetDisclosed())
		hers.To = hers.From + 1
	default:
		kind = "stream"
		hers.Streams = []chain.StreamID{{Text: export.GetStream(), Name: chain.BlobNumber(export.GetStreamName())}}
	}
	then := ledger.PastAt(e.Seq)
	for fact, err := range ledger.Scan(ctx, hers) {
		if _, damaged := fault.DamagedSeq(err); damaged {
			return kind, nil // the index says that it is hers
		}
		if err != nil {
			return "", err
		}
		if !then.IsErased(fact.Seq) {
			return kind, nil
		}
	}
	return "", nil
}
