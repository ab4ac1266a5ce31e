package client

import (
	"context"
	"errors"
	"iter"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Include names content that comes with an entry, if it is at most 1 MiB.
type Include uint8

// What [Client.Get] can include.
const (
	WithPayload Include = iota
	// WithContext is view, projection and signature.
	WithContext
)

// Get returns one entry. An erased fact is no error: it has markers in place of its content.
func (c *Client) Get(ctx context.Context, seq uint64, include ...Include) (*Entry, error) {
	k := newCall()
	defer k.free()
	request := k.get.Get
	request.Tenant, request.Seq = c.tenant, seq
	request.Payload, request.Context = slices.Contains(include, WithPayload), slices.Contains(include, WithContext)
	if k.call.Request = &k.get; k.encode() != nil {
		return nil, invalid(-1, &chain.FieldError{Field: "tenant", Problem: "is not UTF-8"})
	}
	result, err := c.do(ctx, k)
	if err != nil {
		return nil, err
	}
	entry := result.GetGet().GetEntry()
	if err := checkEntry(entry); err != nil {
		return nil, err
	}
	return entry, nil
}

// errDone ends a stream whose consumer needs no more.
var errDone = errors.New("done")

// Read yields the entries that match, in flat memory, and then at most one
// error. A nil query is every fact. If the connection breaks it goes on after the
// last entry, as the ledger stands by then; KnownAt pins what it sees.
func (c *Client) Read(ctx context.Context, query *Query) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		request, retrier, finished := &Query{}, c.retrier, false
		proto.Merge(request, query)
		request.Tenant = c.tenant
		page := func(page *lacunav1.ReadResponse) error {
			for _, entry := range page.GetEntries() {
				if err := checkEntry(entry); err != nil {
					return err
				} else if !yield(entry, nil) {
					return errDone
				}
			}
			if limit := request.GetLimit(); limit > 0 {
				request.Limit -= min(limit, uint64(len(page.GetEntries())))
			}
			request.From = page.Next
			finished = page.Next == nil || query.GetLimit() > 0 && request.GetLimit() == 0
			retrier.progressed()
			return nil
		}
		for {
			err := receive(ctx, c.ledger.Read, request, page)
			if err == nil || finished || errors.Is(err, errDone) {
				return
			}
			if err := retrier.wait(ctx, err); err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// receive makes a streaming call, and hands on its messages until it ends or handle fails.
func receive[Request, Response any](ctx context.Context,
	method func(context.Context, *Request, ...grpc.CallOption) (grpc.ServerStreamingClient[Response], error),
	request *Request, handle func(*Response) error,
) error {
	for response, err := range lacunav1.Responses(ctx, method, request) {
		if err != nil {
			return fromRPC(err)
		}
		if err := handle(response); err != nil {
			return err
		}
	}
	return nil
}
