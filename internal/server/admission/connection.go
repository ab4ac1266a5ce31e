package admission

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/lacuna-ledger/lacuna/internal/auth"
)

// framing is more than HTTP/2, TLS and the headers of a call add to a small request.
const framing = 512

// A Source is who is at the other end of a connection. All but clients may vouch for a client's certificate.
type Source int

// The sources.
const (
	FromClients Source = iota
	// FromHTTP is the HTTP port, inside the process.
	FromHTTP
	// FromMembers is another member of the cluster, which passes its clients' calls on.
	FromMembers
)

// Listener counts the connections of another.
func (g *Gate) Listener(l net.Listener, source Source) net.Listener { return listener{l, g, source} }

// DialLocal connects to a server inside the process.
func DialLocal(l *bufconn.Listener, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }
	options = append(options, grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	return grpc.NewClient("passthrough:///local", options...)
}

type listener struct {
	net.Listener
	gate   *Gate
	source Source
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &connection{Conn: accepted, gate: l.gate, source: l.source}
	conn.calls = map[*Call]struct{}{}
	conn.reservations = map[*Reservation]struct{}{}
	l.gate.mu.Lock()
	defer l.gate.mu.Unlock()
	l.gate.connections[conn] = struct{}{}
	return conn, nil
}

// A connection counts what it reads, since gRPC gathers a whole message before it tells anyone its size.
type connection struct {
	net.Conn
	gate      *Gate
	source    Source
	arriving  atomic.Int64
	certified atomic.Pointer[auth.Identity]
	queued    atomic.Int64 // as in a share
	written   atomic.Int64 // since movedAt

	mu           sync.Mutex
	calls        map[*Call]struct{}
	reservations map[*Reservation]struct{} // nil once it is closed
	movedAt      time.Time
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
	if c.gate.arriving.Add(int64(n)) > c.gate.maxArriving {
		c.gate.shed()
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
	c.eachCall(func(call *Call) {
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
			c.gate.arriving.Add(after - before)
			return
		}
	}
}

func (c *connection) add(call *Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[call] = struct{}{}
}

func (c *connection) remove(call *Call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, call)
}

func (c *connection) eachCall(do func(*Call)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for call := range c.calls {
		do(call)
	}
}

func (c *connection) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	for r := range c.reservations {
		c.gate.reserved.Add(-r.held.size)
		r.held.Release()
	}
	c.reservations = nil
	c.mu.Unlock()

	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	delete(c.gate.connections, c)
	c.gate.arriving.Add(-c.arriving.Swap(0))
	return err
}
