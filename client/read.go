package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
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
// A partly erased one has them too, and a Remainder: see [Client.Remainder].
//
// The seq counts as being from the first origin that this Client met. For one that
// you have kept, or once the ledger has been restored, use [Client.GetUnder].
func (c *Client) Get(ctx context.Context, seq uint64, include ...Include) (*Entry, error) {
	return c.GetUnder(ctx, "", seq, include...)
}

// GetUnder is [Client.Get] for a seq with the origin that it came with.
// It fails with a [*RestoredError] if a restore has lost that entry.
func (c *Client) GetUnder(ctx context.Context, origin string, seq uint64, include ...Include) (*Entry, error) {
	request := &lacunav1.GetRequest{
		Tenant: c.tenant, Seq: seq, Origin: cmp.Or(origin, c.assumedOrigin(ctx)),
		Payload: slices.Contains(include, WithPayload), Context: slices.Contains(include, WithContext),
	}
	if !utf8.ValidString(request.GetTenant()) || !utf8.ValidString(request.GetOrigin()) {
		return nil, invalid(-1, &chain.FieldError{Field: "tenant or origin", Problem: "is not UTF-8"})
	}
	response, err := retry(ctx, c.retrier, c.piped.Get, request)
	if err != nil {
		return nil, adviseOrigin(err, origin, "GetUnder")
	}
	if response.GetEntry() == nil {
		return nil, errors.New("the daemon did not answer with an entry")
	}
	c.noteOrigin(response.GetOrigin())
	return accept(response.GetEntry(), response.GetOrigin())
}

// accept gives an entry that arrived its origin, and returns it unless it is damaged or its content fails its claim.
func accept(e *Entry, origin string) (*Entry, error) {
	e.Origin = origin
	if e.GetDamaged() {
		return nil, newError(codes.DataLoss, lacunav1.ReasonDamaged, &DamagedEntryError{Entry: e})
	}
	for _, content := range [...]*Content{e.GetPayload(), e.GetView(), e.GetProjection(), e.GetSignature()} {
		if inline(content) && !matches(content.GetClaim(), content.GetSalt(), chain.DigestOf(content.GetData())) {
			return nil, damaged("the content that arrived with entry %d does not match its claim", e.GetSeq())
		}
	}
	return e, nil
}

// errDone ends a stream whose consumer needs no more.
var errDone = errors.New("done")

// Read yields the entries that match, in flat memory. A nil query is every fact.
// The answer is whole only if it ends without an error.
//
// In the place of a damaged entry it yields a [*DamagedEntryError], and goes on
// if the loop does. Any other error is the last thing that it yields.
//
// If the connection breaks it goes on after the last entry, as the ledger stands
// by then; KnownAt pins what it sees. If a restore has lost its position, it ends
// with a [*RestoredError]. A query with no Origin is treated as in [Client.Get].
func (c *Client) Read(ctx context.Context, query *Query) iter.Seq2[*Entry, error] {
	return c.read(ctx, query, func(request *Query, deliver pageHandler) error {
		return receive(ctx, c.ledger.Read, request, deliver)
	})
}

// ReadOutlines is [Client.Read] for the auditor role. Entries come without content and
// without people's names, and the query may neither ask for those nor filter by subject.
func (c *Client) ReadOutlines(ctx context.Context, query *Query) iter.Seq2[*Entry, error] {
	method := lacunav1.NewConsoleServiceClient(c.conn).ReadOutlines
	return c.read(ctx, query, func(request *Query, deliver pageHandler) error {
		outlines := &lacunav1.ReadOutlinesRequest{Tenant: c.tenant, Read: request}
		return receive(ctx, method, outlines, func(r *lacunav1.ReadOutlinesResponse) error { return deliver(r.GetPage()) })
	})
}

type pageHandler = func(*lacunav1.ReadResponse) error

// read makes a call again after each break, from where the last one got to.
func (c *Client) read(ctx context.Context, query *Query, call func(*Query, pageHandler) error) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		// request goes on after the last page, and origin is the one that its position came with.
		request := new(Query)
		proto.Merge(request, query)
		request.Tenant = c.tenant
		origin := query.GetOrigin()
		retrier := c.retrier
		// finished says that every entry has been yielded. Only the end of the stream tells
		// whether the daemon vouches for the answer, so a break before it still needs another call.
		finished := false
		deliver := func(page *lacunav1.ReadResponse) error {
			if finished {
				return nil
			}
			c.noteOrigin(page.GetOrigin())
			for _, arrived := range page.GetEntries() {
				entry, err := accept(arrived, page.GetOrigin())
				if err != nil && !arrived.GetDamaged() {
					return err
				}
				if !yield(entry, err) {
					return errDone
				}
			}
			retrier.progressed()
			origin = page.GetOrigin()
			limit := request.GetLimit()
			count := uint64(len(page.GetEntries()))
			finished = page.Next == nil || limit > 0 && count >= limit
			if !finished {
				request.From = page.Next
				request.Limit -= min(count, limit) // 0, for no limit, stays 0
			}
			return nil
		}
		err := retrier.run(ctx, func() error {
			request.Origin = cmp.Or(origin, c.assumedOrigin(ctx))
			return call(request, deliver)
		})
		if err != nil && !errors.Is(err, errDone) {
			yield(nil, adviseOrigin(err, origin, "the query's Origin"))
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
