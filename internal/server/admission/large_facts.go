package admission

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A Reservation is the room of a large fact on its way to a client. gRPC queues a
// response whether or not the client reads, so it lasts until the fact is written.
type Reservation struct {
	conn *connection
	held Grant
}

// A Read returns one fact. It may be called twice.
type Read func() (*lacunav1.GetResponse, error)

// readWithRoom returns a fact, and the room that it holds if it is large. One that finds
// no room is dropped and read again when there is, so a waiting call holds nothing.
func (g *Gate) readWithRoom(ctx context.Context, room func() Account, read Read) (*lacunav1.GetResponse, Grant, error) {
	response, err := read()
	size := int64(response.SizeVT())
	if err != nil || size <= smallResponse {
		return response, Grant{}, err
	}
	if held, ok := room().tryTake(size); ok {
		return response, held, nil
	}
	held, err := g.awaitRoom(ctx, room(), size)
	if err != nil {
		return nil, Grant{}, err
	}
	response, err = read()
	if err != nil {
		held.Release()
		return nil, Grant{}, err
	}
	return response, held, nil
}

// awaitRoom waits for the room of a large fact, for as long as a client may be slow.
func (g *Gate) awaitRoom(ctx context.Context, room Account, size int64) (Grant, error) {
	waiting, cancel := context.WithTimeout(ctx, g.slowClient)
	defer cancel()
	held, err := room.Take(waiting, size)
	if err != nil && ctx.Err() != nil {
		return Grant{}, status.FromContextError(ctx.Err()).Err()
	}
	if err != nil {
		return Grant{}, refusal.Overloaded("more responses wait for their clients than limits.in_flight_mib (%d) has room for", g.Limits.InFlightMiB)
	}
	return held, nil
}

// ReadFact returns a fact. If it is large, it comes with a reservation to send it with, or to release.
func (c *Call) ReadFact(t *tenant.Tenant, read Read) (*lacunav1.GetResponse, *Reservation, error) {
	response, held, err := c.gate.readWithRoom(c.ctx, func() Account { return c.gate.shareOf(t.Name).responses }, read)
	if held.size == 0 {
		return response, nil, err
	}
	return response, c.conn.reserve(held), nil
}

// AnswerWithFact is ReadFact for a unary call, whose handler must return what this returns.
func (c *Call) AnswerWithFact(read Read) (response *lacunav1.GetResponse, err error) {
	response, c.response, err = c.ReadFact(c.Tenant, read)
	return response, err
}

// SendReserved sends a response with large facts in it, and releases their room once they are written.
func (c *Call) SendReserved(response any, reservations ...*Reservation) error {
	release := func() {
		for _, r := range reservations {
			r.Release()
		}
	}
	if err := c.beforeSending(response); err != nil {
		release()
		return err
	}
	return c.ServerStream.SendMsg(outbound{response, func(data mem.BufferSlice) mem.BufferSlice { return whenFreed(data, release) }})
}

// RelayWithRoom intercepts the HTTP port's calls. The port takes a large fact from
// the service at once, and then holds it, and its JSON, until the request's context ends.
func (g *Gate) RelayWithRoom(
	ctx context.Context, method string, request, response any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	got, isGet := response.(*lacunav1.GetResponse)
	if !isGet {
		return invoke(ctx, method, request, response, conn, options...)
	}
	get, _ := request.(*lacunav1.GetRequest)
	room := func() Account { return g.shareOf(get.GetTenant()).relayed }
	read, held, err := g.readWithRoom(ctx, room, func() (*lacunav1.GetResponse, error) {
		read := new(lacunav1.GetResponse)
		return read, invoke(ctx, method, request, read, conn, options...)
	})
	if err != nil {
		return err
	}
	if held.size > 0 {
		context.AfterFunc(ctx, held.Release)
	}
	proto.Merge(got, read)
	return nil
}

func (c *connection) reserve(held Grant) *Reservation {
	r := &Reservation{c, held}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reservations == nil { // it is closed
		held.Release()
		return r
	}
	c.reservations[r] = struct{}{}
	c.gate.reserved.Add(held.size)
	return r
}

// Release gives the room back. It can be repeated.
func (r *Reservation) Release() {
	c := r.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, held := c.reservations[r]; held {
		delete(c.reservations, r)
		c.gate.reserved.Add(-r.held.size)
		r.held.Release()
	}
}

// stalled reports whether large facts have waited for the whole of patience, while
// the client took next to nothing. Only closing the connection frees them.
func (c *connection) stalled(now time.Time, patience time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.reservations) == 0 || c.written.Load() >= progressStep || c.movedAt.IsZero() {
		c.written.Store(0)
		c.movedAt = now
	}
	// The HTTP port and other members have deadlines of their own, and all their clients share one connection.
	return c.source == FromClients && now.Sub(c.movedAt) > patience
}
