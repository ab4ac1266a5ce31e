package server

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/config"
)

const (
	// smallRequest is the weight below which the bound on calls is bound enough.
	// Such requests, an erasure or a status among them, never wait behind batches.
	smallRequest = 4 << 10
	// framing is more than HTTP/2, TLS and the headers of a call add to a small request.
	framing = 512

	patrolInterval = 250 * time.Millisecond
)

// bounds keeps the memory that callers can claim in three parts:
//
//	arriving   requests read from sockets and not yet let in; past the limit they are shed
//	working    requests in handlers; past the limit the next waits, and counts as arriving
//	unsent     responses that wait for a client; past the limit those streams are ended
type bounds struct {
	limits                                        config.Limits
	maxArriving, maxWorking, maxUnsent, maxBodies int64

	calls, uploads   atomic.Int64
	arriving, unsent atomic.Int64
	working          *semaphore.Weighted
	// bodies is like working, for HTTP requests on their way to becoming calls.
	bodies *semaphore.Weighted

	mu          sync.Mutex
	connections map[*connection]struct{}
}

func newBounds(limits config.Limits) *bounds {
	third := int64(limits.InFlightMiB) << 20 / 3
	return &bounds{
		limits: limits, maxArriving: 2 * third, maxWorking: third, maxUnsent: 2 * third, maxBodies: third / 2,
		working: semaphore.NewWeighted(third), bodies: semaphore.NewWeighted(third / 2), connections: map[*connection]struct{}{},
	}
}

func (b *bounds) enter(c *call) error {
	if b.calls.Add(1) > int64(b.limits.Calls) {
		b.calls.Add(-1)
		return overloaded(fmt.Sprintf("%d calls are under way, which is limits.calls", b.limits.Calls))
	}
	c.receiving.Store(true)
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.conn.calls[c] = struct{}{}
	return nil
}

func (b *bounds) leave(c *call) {
	b.release(c.held)
	b.calls.Add(-1)
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	delete(c.conn.calls, c)
}

// admit waits until there is room to work on a request, and returns what to release.
func (b *bounds) admit(ctx context.Context, weight int) (int64, error) {
	if weight < smallRequest {
		return 0, nil
	}
	held := min(int64(weight), b.maxWorking)
	if err := b.working.Acquire(ctx, held); err != nil {
		return 0, err
	}
	return held, nil
}

func (b *bounds) release(held int64) {
	if held > 0 {
		b.working.Release(held)
	}
}

// each visits every call. visit must not wait.
func (b *bounds) each(visit func(*call)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for conn := range b.connections {
		conn.each(visit)
	}
}

// shed ends the calls that are arriving on the busiest connections, but for the
// oldest of all: some large request must get through.
func (b *bounds) shed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.arriving.Load() <= b.maxArriving {
		return
	}
	var victims []*call
	var oldest *call
	busy := b.maxArriving / int64(2*len(b.connections)+1)
	for conn := range b.connections {
		if conn.arriving.Load() < busy {
			continue
		}
		b.arriving.Add(-conn.arriving.Swap(0))
		conn.each(func(c *call) {
			if !c.receiving.Load() {
				return
			}
			if victims = append(victims, c); !c.method.clientStreams && (oldest == nil || c.started.Before(oldest.started)) {
				oldest = c
			}
		})
	}
	err := overloaded(fmt.Sprintf("more requests are arriving than limits.in_flight_mib (%d) has room for", b.limits.InFlightMiB))
	for _, c := range victims {
		if c != oldest {
			c.end(err)
		}
	}
}

// sending counts a response from when it is encoded until gRPC takes it.
func (b *bounds) sending(c *call, size int) {
	if b.unsent.Add(int64(size)) > b.maxUnsent {
		err := overloaded("the client reads too slowly, and too many others do")
		b.each(func(other *call) {
			if other.sending.Load() > 0 {
				b.sent(other)
				other.end(err)
			}
		})
	}
	c.sending.Store(int64(size))
}

func (b *bounds) sent(c *call) { b.unsent.Add(-c.sending.Swap(0)) }

func (b *bounds) endStreams(err error) {
	b.each(func(c *call) {
		if c.method.streams() {
			c.end(err)
		}
	})
}

func (b *bounds) patrol(ctx context.Context) {
	ticker := time.NewTicker(patrolInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			b.endLapsed(now)
		}
	}
}

// endLapsed ends the streams whose credential has lapsed, and the calls whose request is overdue.
func (b *bounds) endLapsed(now time.Time) {
	b.each(func(c *call) {
		if c.Identity != nil && c.method.streams() {
			if err := c.Check(now); err != nil {
				c.end(err)
			}
		}
		if !c.method.clientStreams && c.receiving.Load() && now.Sub(c.started) > time.Duration(b.limits.SlowClient) {
			c.end(overloaded(fmt.Sprintf("the request did not arrive and find room within limits.slow_client (%s)", b.limits.SlowClient)))
		}
	})
}

// A listener hands gRPC connections that are counted.
type listener struct {
	net.Listener
	bounds *bounds
	local  bool
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &connection{Conn: accepted, bounds: l.bounds, local: l.local, calls: map[*call]struct{}{}}
	l.bounds.mu.Lock()
	defer l.bounds.mu.Unlock()
	l.bounds.connections[conn] = struct{}{}
	return conn, nil
}

// A connection counts what it reads, since gRPC gathers a whole message before it tells anyone its size.
type connection struct {
	net.Conn
	bounds *bounds
	// local is set for the HTTP port's connection inside the process.
	local     bool
	arriving  atomic.Int64
	certified atomic.Pointer[auth.Identity]

	mu    sync.Mutex
	calls map[*call]struct{}
}

// connectionAddr leads from a call's peer back to its connection.
type connectionAddr struct {
	net.Addr
	conn *connection
}

func (c *connection) LocalAddr() net.Addr { return connectionAddr{c.Conn.LocalAddr(), c} }

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.arriving.Add(int64(n))
	if c.bounds.arriving.Add(int64(n)) > c.bounds.maxArriving {
		c.bounds.shed()
	}
	return n, err
}

// took stops counting a request. It errs towards too little, so that no error adds up.
func (c *connection) took(size int) {
	for {
		before := c.arriving.Load()
		after := max(0, before-int64(size+size/128+framing))
		if c.arriving.CompareAndSwap(before, after) {
			c.bounds.arriving.Add(after - before)
			return
		}
	}
}

func (c *connection) each(visit func(*call)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for call := range c.calls {
		visit(call)
	}
}

func (c *connection) Close() error {
	err := c.Conn.Close()
	c.bounds.mu.Lock()
	defer c.bounds.mu.Unlock()
	delete(c.bounds.connections, c)
	c.bounds.arriving.Add(-c.arriving.Swap(0))
	return err
}
