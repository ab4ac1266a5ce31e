package client

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"io"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An AppendOption changes how facts are appended.
type AppendOption func(*appendOptions)

type appendOptions struct {
	proofs  bool
	after   string
	origin  string
	key     ed25519.PrivateKey
	sources Sources
}

// WithProof asks for a self-contained proof in each receipt.
func WithProof() AppendOption { return func(o *appendOptions) { o.proofs = true } }

// After holds the facts back until the ledger has one with this id, so that batches
// can be in flight together and land in order. It fails with [ErrNotFound] if none comes in time.
// If that fact was acknowledged, a restore has lost it: go back to it, and do not send these without.
func After(id string) AppendOption { return func(o *appendOptions) { o.after = id } }

// SignedBy signs each fact, with its content and context, as its actor.
// Content that a fact cites as "claim:HEX" is downloaded to be signed.
func SignedBy(key ed25519.PrivateKey) AppendOption { return func(o *appendOptions) { o.key = key } }

// Sources give a fact's content in place of its own fields. Any may be nil.
type Sources struct {
	Payload, View, Projection io.Reader
}

// Append appends one fact, and returns once it is durable.
//
// A fact with no id is given a UUIDv7, in place, and is otherwise left as it is.
// So appending the same *Fact again, after a timeout or any other error, never
// adds a second one: it lands, or gets its first receipt.
//
// Content that was uploaded for the fact is shredded again if the fact is refused
// or never sent. If that fails, the error also holds an [*UploadsLeftError].
func (c *Client) Append(ctx context.Context, fact *Fact, options ...AppendOption) (*Receipt, error) {
	receipts, err := c.AppendBatch(ctx, []*Fact{fact}, options...)
	if err != nil {
		return nil, err
	}
	return receipts[0], nil
}

// AppendFrom is [Client.Append] for content that is read, in flat memory whatever
// its size. An upload that breaks off is retried only if its source can seek.
func (c *Client) AppendFrom(ctx context.Context, fact *Fact, sources Sources, options ...AppendOption) (*Receipt, error) {
	return c.Append(ctx, fact, append([]AppendOption{func(o *appendOptions) { o.sources = sources }}, options...)...)
}

// AppendBatch is [Client.Append] for facts that land together or not at all.
// Their receipts are in the same order.
func (c *Client) AppendBatch(ctx context.Context, facts []*Fact, options ...AppendOption) ([]*Receipt, error) {
	if len(facts) > lacunav1.MaxBatchFacts {
		return nil, overLimit("facts", int64(len(facts)), lacunav1.MaxBatchFacts, "facts")
	}
	o := new(appendOptions)
	for _, option := range options {
		option(o)
	}
	ready := o.key == nil && o.sources.Payload == nil && o.sources.View == nil && o.sources.Projection == nil
	for i, fact := range facts {
		if fact == nil {
			return nil, invalid(i, &chain.FieldError{Field: "fact", Problem: "is nil"})
		}
		if fact.GetId() == "" {
			fact.Id = NewID()
		}
		ready = ready && contentSize(facts[i:i+1]) <= lacunav1.MaxInline
	}
	origin, err := c.originOfLinks(ctx, facts, o.origin)
	if err != nil {
		return nil, err
	}
	request := &lacunav1.AppendRequest{Tenant: c.tenant, Facts: facts, Origin: origin, Proofs: o.proofs, AfterId: o.after}
	var response *lacunav1.AppendResponse
	if ready {
		response, err = c.send(ctx, c.piped, request)
	} else {
		response, err = c.prepareAndSend(ctx, request, o)
	}
	if err != nil {
		return nil, adviseOrigin(err, o.origin, "client.Under")
	}
	receipts := response.GetReceipts()
	if len(receipts) != len(facts) {
		return nil, errors.New("the daemon did not answer with a receipt for each fact")
	}
	c.noteOrigin(response.GetOrigin())
	for i, receipt := range receipts {
		receipt.Id = facts[i].GetId()
		receipt.Origin = response.GetOrigin()
	}
	return receipts, nil
}

// prepareAndSend is send for facts that need reading, uploads or signatures.
func (c *Client) prepareAndSend(ctx context.Context, request *lacunav1.AppendRequest, o *appendOptions) (*lacunav1.AppendResponse, error) {
	uploads, err := c.prepare(ctx, request, o)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, c.takeBack(ctx, uploads, err)
	}
	response, err := c.send(ctx, c.piped, request)
	if refused(err) {
		return nil, c.takeBack(ctx, uploads, err)
	}
	return response, err
}

func contentSize(facts []*Fact) (size int) {
	for _, fact := range facts {
		size += len(fact.GetPayload()) + len(fact.GetView()) + len(fact.GetProjection())
	}
	return size
}

func (c *Client) send(ctx context.Context, ledger lacunav1.LedgerServiceClient, request *lacunav1.AppendRequest) (*lacunav1.AppendResponse, error) {
	response, err := retry(ctx, c.retrier, ledger.Append, request)
	// gRPC itself refuses a message that is too long, but does not say where.
	if failure, ok := errors.AsType[*Error](err); ok && failure.Reason == "" {
		return nil, cmp.Or(validate(request.GetFacts()), checkSize(request.GetFacts()), err)
	}
	return response, err
}

// validate makes those of the daemon's checks that need no ledger.
func validate(facts []*Fact) error {
	var permanent chain.Fact
	for i, fact := range facts {
		if err := fact.Permanent(&permanent); err != nil {
			return invalid(i, err)
		}
	}
	return nil
}

func checkSize(facts []*Fact) error {
	size := 0
	for _, fact := range facts {
		size += proto.Size(fact)
	}
	if size > lacunav1.MaxBatchSize {
		return overLimit("facts", int64(size), lacunav1.MaxBatchSize, "bytes")
	}
	return nil
}

// NewID returns a UUIDv7. Those of one process ascend.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }
