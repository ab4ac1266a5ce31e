package server

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// smallResponse is the size up to which the bound on calls is bound enough.
const smallResponse = 16 << 10

// A parcel is the room of a large fact on its way to a client. gRPC queues a
// response whether or not the client reads, so a parcel lasts until it is written.
type parcel struct {
	conn *connection
	held grant
}

// readWithRoom returns a fact, and the room that it holds if it is large. One that finds
// no room is dropped and read again when there is, so a waiting call holds nothing.
func (b *bounds) readWithRoom(
	ctx context.Context, room func() account, read func() (*lacunav1.GetResponse, error),
) (*lacunav1.GetResponse, grant, error) {
	response, err := read()
	size := int64(response.SizeVT())
	if err != nil || size <= smallResponse {
		return response, grant{}, err
	}
	if held, ok := room().tryTake(size); ok {
		return response, held, nil
	}
	waiting, cancel := context.WithTimeout(ctx, time.Duration(b.limits.SlowClient))
	defer cancel()
	held, err := room().take(waiting, size)
	if err != nil && ctx.Err() != nil {
		return nil, grant{}, status.FromContextError(ctx.Err()).Err()
	} else if err != nil {
		return nil, grant{}, overloaded(fmt.Sprintf("more responses wait for their clients than limits.in_flight_mib (%d) has room for", b.limits.InFlightMiB))
	}
	response, err = read()
	if err != nil {
		held.release()
		return nil, grant{}, err
	}
	return response, held, nil
}

// readParcel returns a fact, and its parcel if it is large.
func (c *call) readParcel(t *tenant, read func() (*lacunav1.GetResponse, error)) (*lacunav1.GetResponse, *parcel, error) {
	room := func() account { return c.s.shareOf(t.name).responses }
	response, held, err := c.s.bounds.readWithRoom(c.ctx, room, read)
	if held.size == 0 {
		return response, nil, err
	}
	return response, c.conn.newParcel(held), nil
}

// getWithRoom is the interceptor of Get.
func getWithRoom(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	c := callOf(ctx)
	response, p, err := c.readParcel(c.tenant, func() (*lacunav1.GetResponse, error) {
		response, err := handler(ctx, request)
		got, _ := response.(*lacunav1.GetResponse)
		return got, err
	})
	if p == nil {
		return response, err
	}
	return parcelled{response, []*parcel{p}}, nil
}

// parcelled is a response with large facts in it. The codec takes its parcels over.
type parcelled struct {
	message any
	parcels []*parcel
}

func (p parcelled) release() {
	for _, one := range p.parcels {
		one.release()
	}
}

// fewQueued is how much a connection may have queued, however much the other connections of its tenant have.
const fewQueued = 2 << 20

// queue counts a page of a stream until gRPC has written it, which may be long
// after the stream has ended. Past the limit it ends the stream, and so drops the page.
func (c *call) queue(page mem.BufferSlice) mem.BufferSlice {
	size, conn, sh := int64(page.Len()), c.conn, c.share
	if size <= smallResponse || sh == nil {
		return page
	}
	if sh.queued.Load() > c.s.bounds.maxUnsent && conn.queued.Load() > fewQueued {
		c.end(slowReader())
		return page
	}
	count := func(size int64) {
		sh.queued.Add(size)
		conn.queued.Add(size)
	}
	count(size)
	return whenFreed(page, func() { count(-size) })
}

// whenFreed returns data that calls freed, once, when gRPC is done with it.
func whenFreed(data mem.BufferSlice, freed func()) mem.BufferSlice {
	if len(data) != 1 || mem.IsBelowBufferPoolingThreshold(data.Len()) {
		freed() // gRPC tells nobody of these
		return data
	}
	encoded, once := data[0].ReadOnlyData(), sync.OnceFunc(freed)
	// gRPC leaves a buffer to the collector if its connection closes, or its stream is cancelled at the wrong moment.
	cleanup := runtime.AddCleanup(&encoded, func(do func()) { do() }, once)
	return mem.BufferSlice{mem.NewBuffer(&encoded, onPut(func() {
		cleanup.Stop()
		data.Free()
		once()
	}))}
}

// onPut is the pool of one buffer, and is called when that is freed.
type onPut func()

func (onPut) Get(length int) *[]byte { return new(make([]byte, length)) }
func (do onPut) Put(*[]byte)         { do() }

func (c *connection) newParcel(held grant) *parcel {
	p := &parcel{c, held}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parcels == nil { // it is closed
		held.release()
		return p
	}
	c.parcels[p] = struct{}{}
	c.bounds.parcelled.Add(held.size)
	return p
}

// release can be repeated.
func (p *parcel) release() {
	c := p.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, held := c.parcels[p]; held {
		c.dropParcel(p)
	}
}

// dropParcel is called with mu held.
func (c *connection) dropParcel(p *parcel) {
	delete(c.parcels, p)
	c.bounds.parcelled.Add(-p.held.size)
	p.held.release()
}

// stalled reports whether parcels have waited for the whole of patience, while
// the client took next to nothing. Only closing the connection frees them.
func (c *connection) stalled(now time.Time, patience time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.parcels) == 0 || c.written.Load() >= progressStep || c.movedAt.IsZero() {
		c.written.Store(0)
		c.movedAt = now
	}
	// The HTTP port has deadlines of its own, and all its clients share one connection.
	return !c.local && now.Sub(c.movedAt) > patience
}
