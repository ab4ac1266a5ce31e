package server

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/auth"
)

// framing is more than HTTP/2, TLS and the headers of a call add to a small request.
const framing = 512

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
	conn := &connection{Conn: accepted, bounds: l.bounds, local: l.local, calls: map[*call]struct{}{}, parcels: map[*parcel]struct{}{}}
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
	queued    atomic.Int64 // as in a share
	written   atomic.Int64 // since movedAt

	mu      sync.Mutex
	calls   map[*call]struct{}
	parcels map[*parcel]struct{} // nil once it is closed
	movedAt time.Time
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

func (c *connection) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.written.Add(int64(n))
	return n, err
}

// sender returns the share of a call whose request is arriving, or nil.
func (c *connection) sender() (sh *share) {
	c.each(func(call *call) {
		if call.share != nil && call.receiving.Load() {
			sh = call.share
		}
	})
	return sh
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
	c.mu.Lock()
	for p := range c.parcels {
		c.dropParcel(p)
	}
	c.parcels = nil
	c.mu.Unlock()

	c.bounds.mu.Lock()
	defer c.bounds.mu.Unlock()
	delete(c.bounds.connections, c)
	c.bounds.arriving.Add(-c.arriving.Swap(0))
	return err
}
