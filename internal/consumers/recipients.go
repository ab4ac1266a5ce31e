package consumers

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// selectionOf returns what a filter selects, under every number that its names have had.
func selectionOf(f *entryv1.ConsumerFilter) state.Selection {
	sel := state.Selection{
		Types: f.GetTypes(), DerivedFrom: chain.Seq(f.GetDerivedFrom()), Records: f.GetAll(),
		Valid:    state.Interval{From: timeOf(f.GetValidFrom()), To: timeOf(f.GetValidTo())},
		Recorded: state.Interval{From: timeOf(f.GetRecordedFrom()), To: timeOf(f.GetRecordedTo())},
	}
	if f.GetBySubject() {
		sel.Subjects = []chain.BlobNumber{}
	}
	if f.GetByStream() {
		sel.Streams = state.FoundStream{Text: f.GetStream()}.IDs()
	}
	for _, name := range f.GetNames() {
		if ref := chain.RefFromProto(name); ref.Sharing == chain.SharedStream {
			sel.Streams = append(sel.Streams, chain.StreamID{Name: ref.Number})
		} else {
			sel.Subjects = append(sel.Subjects, ref.Number)
		}
	}
	return sel
}

func timeOf(stamp *timestamppb.Timestamp) *time.Time {
	if stamp == nil {
		return nil
	}
	return new(stamp.AsTime())
}

// Matching returns the consumers that were in force at an erasure, and whose filters match something
// that it takes. Where damage leaves that open a consumer is among them, so no completion waits for it.
func Matching(ctx context.Context, s *state.State, erasure chain.Seq) (matching []*entryv1.Recipient, _ error) {
	for _, c := range s.Standing().ConsumersAt(erasure) {
		matches, err := isSent(ctx, s, c, erasure, erasure)
		if err != nil {
			return nil, err
		}
		if matches {
			matching = append(matching, &entryv1.Recipient{Consumer: uint64(c.Seq), Name: c.Name})
		}
	}
	return matching, nil
}

// isSent reports whether a consumer is sent, or may be, any entry of an erasure from a seq on.
func isSent(ctx context.Context, s *state.State, c chain.Consumer, erasure, from chain.Seq) (bool, error) {
	sel := selectionOf(c.Filter)
	past := s.Past()
	next, _ := firstOf(past.ErasuresFrom(erasure + 1))
	for seq := from; seq < cmp.Or(next, past.Size()) && past.Is(chain.KindErasure, seq); seq++ {
		covered, err := s.ErasureFor(ctx, &sel, seq)
		if _, damaged := fault.DamagedSeq(err); damaged {
			return true, nil
		}
		if err != nil || covered != nil {
			return true, err
		}
	}
	return false, nil
}

func firstOf(seqs iter.Seq[chain.Seq]) (chain.Seq, bool) {
	for seq := range seqs {
		return seq, true
	}
	return 0, false
}

// Recipients returns what the completion of an erasure is to list.
func Recipients(ctx context.Context, s *state.State, erasure chain.Seq) (all []*entryv1.Recipient, _ error) {
	inForce := s.Standing().ConsumersAt(erasure)
	if len(inForce) == 0 {
		return nil, nil
	}
	first, err := s.Entry(erasure)
	if _, damaged := fault.DamagedSeq(err); err != nil && !damaged {
		return nil, err
	}
	if err == nil && first.Record.GetRepeats() == nil {
		return Matching(ctx, s, erasure)
	}
	// A restore has cut the erasure down, and any consumer may hold the facts that were lost.
	for _, c := range inForce {
		all = append(all, &entryv1.Recipient{Consumer: uint64(c.Seq), Name: c.Name})
	}
	return all, nil
}

// recipientsOf returns what the completion of an erasure lists, or is to.
func recipientsOf(ctx context.Context, s *state.State, erasure chain.Seq) ([]*entryv1.Recipient, error) {
	at, complete := s.CompletionOf(erasure)
	if !complete {
		return Recipients(ctx, s, erasure)
	}
	completion, err := s.Entry(at)
	if err != nil {
		return nil, err
	}
	return completion.Record.GetCompletion().GetConsumers(), nil
}

// Answer is what became of an erasure at one consumer. With neither entry, it is unconfirmed so far.
type Answer struct {
	Name string
	// Confirmation is the first entry that confirms it. Dismissal removed the consumer without one.
	Confirmation, Dismissal chain.Seq
}

// Answers returns one for each consumer that must confirm an erasure.
func Answers(ctx context.Context, s *state.State, erasure chain.Seq) (answers []Answer, _ error) {
	if len(s.Standing().ConsumersAt(erasure)) == 0 {
		return nil, nil
	}
	recipients, err := recipientsOf(ctx, s, erasure)
	if err != nil {
		return nil, err
	}
	past := s.Past()
	confirmed := map[uint64]chain.Seq{}
	var unread error
	for _, seq := range slices.Backward(slices.Collect(past.Confirmations(erasure))) {
		e, err := s.Entry(seq)
		if err != nil {
			unread = err
			continue
		}
		confirmed[e.Record.GetConfirmation().GetConsumer()] = seq
	}
	for _, recipient := range recipients {
		answer := Answer{Name: recipient.GetName(), Confirmation: confirmed[recipient.GetConsumer()]}
		if answer.Confirmation == 0 && unread != nil {
			return nil, unread
		}
		if c, _ := s.Standing().Consumer(chain.Seq(recipient.GetConsumer())); answer.Confirmation == 0 && c.Dismissal < past.Size() {
			answer.Dismissal = c.Dismissal
		}
		answers = append(answers, answer)
	}
	return answers, nil
}
