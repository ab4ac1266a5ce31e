package client

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ackEvery is the longest that a busy reader goes on without asking whether it still has its consumer.
const ackEvery = time.Second

// Consumer is a named subscription whose filter and position the daemon keeps.
// All processes that consume under one name must work on one and the same read model.
type Consumer struct {
	Name string
	// Filter is nil for every fact. It cannot change once the consumer is created.
	Filter *Filter
	// Payloads and Context say which content comes with each fact.
	Payloads, Context bool
	// UntilCaughtUp makes [Client.Consume] return nil once it has handled all that the ledger had.
	UntilCaughtUp bool
	// OnRestore must drop whatever was taken from the entries from a seq on, which a restore
	// has lost. Without it, Consume ends with a [*RestoredError] then, and at every later call.
	OnRestore func(ctx context.Context, from uint64) error
}

// Erasure is what a consumer must forget. A long erasure comes as several.
type Erasure struct {
	// Seq is the seq of the erasure's entry. Origin is that of all the seqs here, for [Client.GetUnder].
	Seq    uint64
	Origin string
	// Facts are the entries that are erased, wholly or partly. Forget all that was taken from them.
	Facts []uint64
	// Partly are those of Facts that keep a remainder, which may be taken again: see [Client.Remainder].
	Partly []uint64
	// Blobs has the Number of each [Content], name or stream's name that goes by itself, from facts that otherwise stay.
	Blobs []uint64
}

type readerKey struct{}

// ReaderOf returns, in a handler of [Client.Consume], a number that is larger for each reader that takes
// over. A store that refuses writes with a smaller number than it has seen is safe from a handler that hung and woke.
func ReaderOf(ctx context.Context) uint64 {
	reader, _ := ctx.Value(readerKey{}).(uint64)
	return reader
}

// Consume creates a consumer unless it exists, and gives its facts and their erasures to the two handlers,
// one at a time, in order and at least once. It waits while another process has the consumer, and reconnects by itself.
//
// A handler returns nil once its change is durable. Only then is the entry acknowledged, and for an
// erasure that is the consumer's statement, in the chain and on the certificate, that it has forgotten.
// A fact that is erased already comes with markers: keep nothing of what they replace. With the filter's All, onFact gets the other records too.
//
// It ends with a handler's error, the context's, a refusal, or a [*DamagedEntryError], which it never passes over.
func (c *Client) Consume(ctx context.Context, consumer Consumer,
	onFact func(context.Context, *Entry) error, onErasure func(context.Context, Erasure) error,
) error {
	if onFact == nil || onErasure == nil {
		return invalid(-1, errors.New("a consumer needs a handler for facts and one for erasures"))
	}
	r := &reading{Client: c, consumer: consumer, service: lacunav1.NewConsumerServiceClient(c.conn), onFact: onFact, onErasure: onErasure}
	r.pace = c.retrier
	r.pace.limit = math.MaxInt64
	create := &lacunav1.CreateConsumerRequest{Tenant: c.tenant, Name: consumer.Name, Filter: consumer.Filter}
	if _, err := retry(ctx, r.pace, r.service.CreateConsumer, create); err != nil {
		return err
	}
	err := r.pace.run(ctx, func() error { return r.takeTurn(ctx) })
	if failed, ok := errors.AsType[handlerError](err); ok {
		return failed.error
	}
	return err
}

// A handlerError keeps the error of a handler's own call to the ledger from being retried as if it were the reading's.
type handlerError struct{ error }

// A reading is one call of Consume.
type reading struct {
	*Client
	consumer  Consumer
	service   lacunav1.ConsumerServiceClient
	onFact    func(context.Context, *Entry) error
	onErasure func(context.Context, Erasure) error
	pace      retrier

	// handled acknowledges what was handled in this turn. The daemon last took one at ackedAt.
	handled *lacunav1.AcknowledgeRequest
	ackedAt time.Time
	// unsure is the last fact that was handled, until the daemon has said that this reader still had the consumer then.
	unsure *Entry
}

// takeTurn reads for as long as one stream lasts.
func (r *reading) takeTurn(ctx context.Context) error {
	// The next turn may never come. If this fails, as it does at a store that refuses an earlier reader, that turn begins with it.
	_ = r.forgetIfOvertaken(context.WithValue(ctx, readerKey{}, r.handled.GetReader()))
	request := &lacunav1.ReadConsumerRequest{
		Tenant: r.tenant, Name: r.consumer.Name, Filter: r.consumer.Filter, HandlesRestore: r.consumer.OnRestore != nil,
		Payloads: r.consumer.Payloads, Context: r.consumer.Context,
	}
	r.handled = nil
	err := receive(ctx, r.service.ReadConsumer, request, func(response *lacunav1.ReadConsumerResponse) error {
		return r.handleResponse(context.WithValue(ctx, readerKey{}, response.GetReader()), response)
	})
	if errors.Is(err, errDone) {
		return nil
	}
	if _, own := errors.AsType[handlerError](err); own {
		return err
	}
	_, restored := errors.AsType[*RestoredError](err)
	// A restore that an acknowledgement meets is told again to the next read, which has the consumer to itself.
	if isReplaced(err) || restored && r.handled != nil {
		return fromRPC(errEnded)
	}
	return cmp.Or(err, fromRPC(errEnded))
}

func isReplaced(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Reason == lacunav1.ReasonReplaced
}

func (r *reading) handleResponse(ctx context.Context, response *lacunav1.ReadConsumerResponse) error {
	origin := response.GetOrigin()
	r.noteOrigin(origin)
	if r.handled == nil {
		r.handled = &lacunav1.AcknowledgeRequest{Tenant: r.tenant, Name: r.consumer.Name, Origin: origin, Reader: response.GetReader()}
		if err := r.forgetIfOvertaken(ctx); err != nil {
			return err
		}
	}
	if response.DropFrom != nil {
		if err := r.consumer.OnRestore(ctx, response.GetDropFrom()); err != nil {
			return handlerError{err}
		}
	}
	for _, arrived := range response.GetEntries() {
		// What has waited here may have been erased, and confirmed by a reader that took over.
		if time.Since(r.ackedAt) > ackEvery {
			if err := r.acknowledge(ctx); err != nil {
				return err
			}
		}
		if err := r.handleEntry(ctx, arrived, origin); err != nil {
			// A handler that has lost its turn may fail for just that reason. Any other refusal only has some entries sent again.
			if refused := r.acknowledge(ctx); isReplaced(refused) {
				return refused
			}
			return err
		}
		r.handled.Seq = arrived.GetSeq()
	}
	r.handled.Seq = response.GetThrough()
	if err := r.acknowledge(ctx); err != nil {
		return err
	}
	if response.GetCaughtUp() && r.consumer.UntilCaughtUp {
		return errDone
	}
	return nil
}

func (r *reading) handleEntry(ctx context.Context, arrived *Entry, origin string) error {
	entry, err := accept(arrived, origin)
	if err != nil {
		return err
	}
	if entry.GetRecord().GetErasure() != nil {
		event := Event{Entry: entry}
		err = r.onErasure(ctx, Erasure{
			Seq: entry.GetSeq(), Origin: origin, Facts: event.ErasedSeqs(), Partly: event.PartlyErasedSeqs(), Blobs: event.ErasedBlobs(),
		})
	} else {
		r.unsure = &Entry{Seq: entry.GetSeq(), Origin: origin}
		err = r.onFact(ctx, entry)
	}
	if err != nil {
		return handlerError{err}
	}
	return nil
}

func (r *reading) acknowledge(ctx context.Context) error {
	sentAt := time.Now()
	if _, err := r.service.Acknowledge(ctx, r.handled); err != nil {
		return fromRPC(err)
	}
	r.ackedAt = sentAt
	r.unsure = nil
	r.pace.progressed()
	return nil
}

// forgetIfOvertaken undoes the work of a handler that hung. It may have stored its
// fact after another reader had taken over and handled that fact's erasure, which nobody is sent again.
func (r *reading) forgetIfOvertaken(ctx context.Context) error {
	if r.unsure == nil {
		return nil
	}
	request := &lacunav1.GetRequest{Tenant: r.tenant, Seq: r.unsure.GetSeq(), Origin: r.unsure.GetOrigin()}
	response, err := r.ledger.Get(ctx, request)
	err = fromRPC(err)
	if _, lost := errors.AsType[*RestoredError](err); err != nil && !lost {
		return err
	}
	if erasure, erased := erasedOf(response.GetEntry()); erased {
		erasure.Origin = response.GetOrigin()
		if err := r.onErasure(ctx, erasure); err != nil {
			return handlerError{err}
		}
	}
	r.unsure = nil
	return nil
}

// erasedOf returns all that the markers of an entry stand for.
func erasedOf(e *Entry) (erasure Erasure, erased bool) {
	note := func(marker *lacunav1.Marker, blob uint64) {
		if marker != nil && e.GetErased() == nil {
			erasure.Blobs = append(erasure.Blobs, blob)
		}
		erasure.Seq = max(erasure.Seq, marker.GetErasure())
	}
	for _, content := range []*Content{e.GetPayload(), e.GetView(), e.GetProjection(), e.GetSignature()} {
		note(content.GetErased(), content.GetNumber())
	}
	for _, name := range append([]*lacunav1.Name{e.GetActor(), e.GetStreamName()}, e.GetSubjects()...) {
		note(name.GetErased(), name.GetNumber())
	}
	if e.GetErased() != nil {
		erasure.Seq = max(erasure.Seq, e.GetErased().GetErasure())
		erasure.Facts = []uint64{e.GetSeq()}
	}
	if e.GetRemainder() != nil {
		erasure.Partly = erasure.Facts
	}
	return erasure, erasure.Seq != 0
}
