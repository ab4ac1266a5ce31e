package client

import (
	"cmp"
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

	// Next, Origin and SubjectNumbers are the From, Origin and SubjectNumbers of a [Subscription]
	// that goes on after this event. Store them with whatever the event changed.
	// The numbers are those of the filter's stream as well as its subject.
	Next           uint64
	Origin         string
	SubjectNumbers []uint64
}

// ErasedSeqs returns the entries that the event erases, wholly or partly. Forget what was taken from them.
func (e Event) ErasedSeqs() []uint64 {
	var seqs []uint64
	for _, erased := range e.Entry.GetRecord().GetErasure().GetEntries() {
		seqs = append(seqs, erased.GetSeq())
	}
	return seqs
}

// PartlyErasedSeqs returns those of [Event.ErasedSeqs] that lose only personal fields and their context.
// What is left of each may be taken again: see [Client.Remainder].
func (e Event) PartlyErasedSeqs() []uint64 {
	var seqs []uint64
	for _, erased := range e.Entry.GetRecord().GetErasure().GetEntries() {
		if erased.GetPartly() {
			seqs = append(seqs, erased.GetSeq())
		}
	}
	return seqs
}

// ErasedBlobs returns the Number of each [Content], name or stream's name that the event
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
//
// If a restore has lost its position, it ends with a [*RestoredError]. So it does
// for a From that lies past a restore and comes with no Origin.
//
// In the place of a damaged entry it yields a [*DamagedEntryError], with an event
// that holds only the position after it, and goes on if the loop does.
func (c *Client) Subscribe(ctx context.Context, subscription *Subscription) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		request := new(Subscription) // it resumes after the last response
		proto.Merge(request, subscription)
		request.Tenant = c.tenant
		retrier := c.retrier
		retrier.limit = math.MaxInt64
		caughtUp := false
		deliver := func(response *lacunav1.SubscribeResponse) error {
			numbers := response.GetSubjectNumbers()
			origin := response.GetOrigin()
			c.noteOrigin(origin)
			for _, arrived := range response.GetEntries() {
				entry, err := accept(arrived, origin)
				if err != nil && !arrived.GetDamaged() {
					return err
				}
				if !yield(Event{Entry: entry, Next: arrived.GetSeq() + 1, Origin: origin, SubjectNumbers: numbers}, err) {
					return errDone
				}
			}
			if response.GetCaughtUp() && !caughtUp {
				caughtUp = true
				if !yield(Event{CaughtUp: true, Next: response.GetNext(), Origin: origin, SubjectNumbers: numbers}, nil) {
					return errDone
				}
			}
			request.From = response.GetNext()
			request.Origin = origin
			request.SubjectNumbers = numbers
			retrier.progressed()
			return nil
		}
		err := retrier.run(ctx, func() error {
			return cmp.Or(receive(ctx, c.ledger.Subscribe, request, deliver), fromRPC(errEnded))
		})
		if !errors.Is(err, errDone) {
			yield(Event{}, err)
		}
	}
}
