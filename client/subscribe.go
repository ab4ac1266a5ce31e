package client

import (
	"context"
	"errors"
	"iter"
	"math"

	"google.golang.org/protobuf/proto"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Event is one step of a subscription: an entry, or the news that it has caught up.
type Event struct {
	// Entry is a fact that matches, an erasure of such facts, or nil if CaughtUp.
	// A fact that was erased before it was sent has markers in place of its content.
	Entry *Entry
	// CaughtUp is set once, when all that was in the ledger at the start has been yielded.
	CaughtUp bool

	// Next and SubjectNumbers are the From and SubjectNumbers of a [Subscription]
	// that goes on after this event. Store them with whatever the event changed.
	Next           uint64
	SubjectNumbers []uint64
}

// ErasedSeqs returns the entries that the event erases. Forget what was taken from them.
func (e Event) ErasedSeqs() []uint64 {
	var seqs []uint64
	for _, erased := range e.Entry.GetRecord().GetErasure().GetEntries() {
		seqs = append(seqs, erased.GetSeq())
	}
	return seqs
}

// ErasedBlobs returns the Number of each [Content] or name that the event
// erases by itself, in facts that otherwise stay.
func (e Event) ErasedBlobs() []uint64 {
	var numbers []uint64
	for _, blob := range e.Entry.GetRecord().GetErasure().GetNamed() {
		numbers = append(numbers, blob.GetNumber())
	}
	return numbers
}

// Subscribe yields the facts that match and their erasures, in the order of the
// chain and with no gap or repeat, first from the ledger and then as they come.
// It reconnects by itself, and ends with an error: the context's, or a refusal.
// A nil subscription is every fact from the start.
func (c *Client) Subscribe(ctx context.Context, subscription *Subscription) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		s := subscriber{request: &Subscription{}, retrier: c.retrier, yield: yield}
		proto.Merge(s.request, subscription)
		s.request.Tenant, s.retrier.limit = c.tenant, math.MaxInt64
		for {
			err := receive(ctx, c.ledger.Subscribe, s.request, s.deliver)
			if errors.Is(err, errDone) {
				return
			} else if err == nil {
				err = fromRPC(errEnded)
			}
			if err := s.retrier.wait(ctx, err); err != nil {
				yield(Event{}, err)
				return
			}
		}
	}
}

type subscriber struct {
	// request resumes after the last response.
	request  *Subscription
	retrier  retrier
	caughtUp bool
	yield    func(Event, error) bool
}

func (s *subscriber) deliver(response *lacunav1.SubscribeResponse) error {
	numbers := response.GetSubjectNumbers()
	for _, entry := range response.GetEntries() {
		if err := checkEntry(entry); err != nil {
			return err
		} else if !s.yield(Event{Entry: entry, Next: entry.GetSeq() + 1, SubjectNumbers: numbers}, nil) {
			return errDone
		}
	}
	if response.GetCaughtUp() && !s.caughtUp {
		if s.caughtUp = true; !s.yield(Event{CaughtUp: true, Next: response.GetNext(), SubjectNumbers: numbers}, nil) {
			return errDone
		}
	}
	s.request.From, s.request.SubjectNumbers = response.GetNext(), numbers
	s.retrier.progressed()
	return nil
}
