package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// ackEvery is the longest that a busy reader goes on without asking whether it still has its consumer.
	ackEvery = time.Second
	// backlogAckEvery spaces the acknowledgements of a backlog, whose answers queue behind its pages.
	// Gain: 65% on catch-up.
	backlogAckEvery = 100 * time.Millisecond
)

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
	// Position ties the consumer to its read model. It returns the last [PositionOf] that a handler has stored
	// with its change, or the zero value if the model is empty. A model that was emptied, or put back from a backup,
	// is then sent all that it lacks, erasures too. Without it the daemon's position alone counts. It needs OnRestore.
	Position func(ctx context.Context) (Position, error)
}

// Position says how far a read model has come: it has the entries before Next, which is a seq under Origin.
type Position struct {
	Next   uint64
	Origin string
}

// Erasure is what a consumer must forget, which is both Facts and Blobs. A long erasure comes as several.
type Erasure struct {
	// Seq is the seq of the erasure's entry. Origin is that of all the seqs here.
	Seq    uint64
	Origin string
	// Facts are the entries that are erased, those of Partly among them. Forget all that was taken from them.
	Facts []uint64
	// Partly are those of Facts that lose only somebody's personal fields. To keep the rest, get them again: see [Client.Remainder].
	Partly []uint64
	// Blobs are the names, such as an actor's or a stream's, and the content that go from facts which otherwise
	// stay, and which Facts does not list. Only their numbers are left, so store [BlobsOf] with what you take from a fact.
	Blobs []uint64
}

// BlobsOf returns the numbers of a fact's names and content. When an [Erasure] has one of them in its Blobs, get the fact again.
func BlobsOf(fact *Entry) (numbers []uint64) {
	for number := range markersOf(fact) {
		numbers = append(numbers, number)
	}
	return numbers
}

// markersOf yields the number of each name and content of a fact, with its marker if it is erased.
func markersOf(e *Entry) iter.Seq2[uint64, *lacunav1.Marker] {
	return func(yield func(uint64, *lacunav1.Marker) bool) {
		for _, content := range []*Content{e.GetPayload(), e.GetView(), e.GetProjection(), e.GetSignature()} {
			if content != nil && !yield(content.GetNumber(), content.GetErased()) {
				return
			}
		}
		for _, name := range append([]*lacunav1.Name{e.GetActor(), e.GetStreamName()}, e.GetSubjects()...) {
			if name != nil && !yield(name.GetNumber(), name.GetErased()) {
				return
			}
		}
	}
}

// A handling is what the context of a handler knows.
type handling struct {
	client   *Client
	reader   uint64
	position Position
}

type handlingKey struct{}

func handlingOf(ctx context.Context) handling {
	h, _ := ctx.Value(handlingKey{}).(handling)
	return h
}

// PositionOf returns, in a handler of [Client.Consume], how far the read model has come once the handler is done.
// Store it in the same transaction as the change, for the [Consumer]'s Position to return.
func PositionOf(ctx context.Context) Position { return handlingOf(ctx).position }

// ReaderOf returns, in a handler of [Client.Consume], a number that is larger for each reader that takes
// over. A store that refuses writes with a smaller number than it has seen is safe from a handler that hung and woke.
func ReaderOf(ctx context.Context) uint64 { return handlingOf(ctx).reader }

// Consume creates a consumer unless it exists, and gives its facts and their erasures to the two handlers,
// one at a time, in order and at least once. It waits while another process has the consumer, and reconnects by itself.
//
// A handler returns nil once its change is durable. Only then is the entry acknowledged, and for an
// erasure that is the consumer's statement, in the chain and on the certificate, that it has forgotten.
// A fact that is erased already comes with markers: keep nothing of what they replace. With the filter's All, onFact gets the other records too.
//
// Calls to this Client with a handler's context take their seqs as being of the entry's origin. If one of
// them meets a restore, return its error: Consume then goes on with OnRestore.
//
// It ends with a handler's error, the context's, a refusal, or a [*DamagedEntryError], which it never passes over.
func (c *Client) Consume(ctx context.Context, consumer Consumer,
	onFact func(context.Context, *Entry) error, onErasure func(context.Context, Erasure) error,
) error {
	if onFact == nil || onErasure == nil {
		return invalid(-1, errors.New("a consumer needs a handler for facts and one for erasures"))
	}
	if consumer.Position != nil && consumer.OnRestore == nil {
		return invalid(-1, errors.New("a consumer with Position needs OnRestore, since its read model may be from before a restore"))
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
	// inBacklog is set until a response of this turn says that it has caught up.
	inBacklog bool
	// reader is that of the last response. asked is the model's position when this turn was asked for.
	reader uint64
	asked  Position
	// unsure is the last fact that was handled, until the daemon has said that this reader still had the consumer then.
	unsure *Entry
}

// takeTurn reads for as long as one stream lasts.
func (r *reading) takeTurn(ctx context.Context) error {
	// The next turn may never come. If this fails, as it does at a store that refuses an earlier reader, that turn begins with it.
	_ = r.forgetIfOvertaken(ctx)
	request := &lacunav1.ReadConsumerRequest{
		Tenant: r.tenant, Name: r.consumer.Name, Filter: r.consumer.Filter, HandlesRestore: r.consumer.OnRestore != nil,
		Payloads: r.consumer.Payloads, Context: r.consumer.Context,
	}
	if r.consumer.Position != nil {
		stored, err := r.consumer.Position(ctx)
		if err != nil {
			return handlerError{err}
		}
		r.asked = stored
		request.From = &stored.Next
		request.Origin = stored.Origin
	}
	r.handled = nil
	r.inBacklog = true
	err := receive(ctx, r.service.ReadConsumer, request, func(response *lacunav1.ReadConsumerResponse) error {
		return r.handleResponse(ctx, response)
	})
	if errors.Is(err, errDone) {
		return nil
	}
	if _, own := errors.AsType[handlerError](err); own {
		return err
	}
	// A restore that an acknowledgement meets is told again to the next read, which has the consumer to itself.
	if isReplaced(err) || isRestored(err) && r.handled != nil {
		return fromRPC(errEnded)
	}
	return cmp.Or(err, fromRPC(errEnded))
}

func isReplaced(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Reason == lacunav1.ReasonReplaced
}

func isRestored(err error) bool {
	_, restored := errors.AsType[*RestoredError](err)
	return restored
}

// at returns the context for a handler that brings the model to a position.
func (r *reading) at(ctx context.Context, next uint64, origin string) context.Context {
	return context.WithValue(ctx, handlingKey{}, handling{r.Client, r.reader, Position{next, origin}})
}

// checkPosition ends a turn that was asked for before another process moved the model on, since it would repeat all of that.
func (r *reading) checkPosition(ctx context.Context) error {
	if r.consumer.Position == nil {
		return nil
	}
	stored, err := r.consumer.Position(ctx)
	if err != nil {
		return handlerError{err}
	}
	if stored != r.asked {
		return fromRPC(errEnded)
	}
	return nil
}

func (r *reading) handleResponse(ctx context.Context, response *lacunav1.ReadConsumerResponse) error {
	origin := response.GetOrigin()
	r.noteOrigin(origin)
	if r.handled == nil {
		r.reader = response.GetReader()
		r.handled = &lacunav1.AcknowledgeRequest{Tenant: r.tenant, Name: r.consumer.Name, Origin: origin, Reader: r.reader}
		if err := r.checkPosition(ctx); err != nil {
			return err
		}
		if err := r.forgetIfOvertaken(ctx); err != nil {
			return err
		}
	}
	if response.DropFrom != nil {
		if err := r.consumer.OnRestore(r.at(ctx, response.GetThrough()+1, origin), response.GetDropFrom()); err != nil {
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
		if err := r.handleEntry(r.at(ctx, arrived.GetSeq()+1, origin), arrived, origin); err != nil {
			// A handler that has lost its turn, or met a restore, may fail for just that reason. Any other refusal only has some entries sent again.
			if refused := r.acknowledge(ctx); isReplaced(refused) || isRestored(refused) {
				return refused
			}
			return err
		}
		r.handled.Seq = arrived.GetSeq()
	}
	r.handled.Seq = response.GetThrough()
	r.inBacklog = r.inBacklog && !response.GetCaughtUp()
	if r.inBacklog && time.Since(r.ackedAt) < backlogAckEvery && hasOnlyFacts(response) {
		return nil
	}
	if err := r.acknowledge(ctx); err != nil {
		return err
	}
	if response.GetCaughtUp() && r.consumer.UntilCaughtUp {
		return errDone
	}
	return nil
}

// hasOnlyFacts is false for a response whose acknowledgement is a statement, as for an erasure or a restore.
func hasOnlyFacts(response *lacunav1.ReadConsumerResponse) bool {
	isRecord := func(e *Entry) bool { return e.GetRecord() != nil }
	return response.DropFrom == nil && len(response.GetEntries()) > 0 && !slices.ContainsFunc(response.GetEntries(), isRecord)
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
	if err != nil && !isRestored(err) {
		return err
	}
	if erasure, erased := erasedOf(response.GetEntry()); erased {
		erasure.Origin = response.GetOrigin()
		// The model is known to have come as far as the fact, and may lack what lies between that and the erasure.
		if err := r.onErasure(r.at(ctx, r.unsure.GetSeq(), r.unsure.GetOrigin()), erasure); err != nil {
			return handlerError{err}
		}
	}
	r.unsure = nil
	return nil
}

// erasedOf returns all that the markers of an entry stand for.
func erasedOf(e *Entry) (erasure Erasure, erased bool) {
	for blob, marker := range markersOf(e) {
		if marker != nil && e.GetErased() == nil {
			erasure.Blobs = append(erasure.Blobs, blob)
		}
		erasure.Seq = max(erasure.Seq, marker.GetErasure())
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
