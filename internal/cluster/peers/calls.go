package peers

import (
	"context"
	"fmt"
	"math"
	"net"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// The windows bound what a member holds of a stream that it reads slowly, and of all streams from one other.
const (
	streamWindow     = 1 << 20
	connectionWindow = 16 << 20
)

// Client returns the connection to a member's gRPC server of a lane. Its calls fail at once while the member is out of reach.
func (n *Network) Client(id uint64, lane clusterv1.Lane) (*grpc.ClientConn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.peers[id]
	if p == nil || p.ctx.Err() != nil {
		return nil, fmt.Errorf("%x is no member", id)
	}
	if c := p.clients[lane]; c != nil {
		return c, nil
	}
	n.connect(p) // its links notice a silence
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return n.dial(ctx, p, lane) }
	pause := backoff.Config{BaseDelay: n.redialPause(), Multiplier: 1, MaxDelay: n.redialPause()}
	// The dialer's connections have TLS already.
	c, err := grpc.NewClient("passthrough:///member", grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: pause, MinConnectTimeout: n.options.Patience}), grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	p.clients[lane] = c
	n.workers.Go(func() {
		<-p.ctx.Done()
		_ = c.Close() // it fails only if it is repeated
	})
	return c, nil
}

// A Listener hands a gRPC server the connections of its lane.
type Listener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newListener() *Listener {
	return &Listener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *Listener) deliver(ctx context.Context, conn net.Conn) {
	select {
	case l.conns <- conn:
		return
	case <-l.closed:
	case <-ctx.Done():
	}
	_ = conn.Close() // the caller tries again
}

// Accept returns the next connection.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close refuses further connections.
func (l *Listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// Addr says nothing, since the lanes share a port.
func (l *Listener) Addr() net.Addr { return new(net.TCPAddr) }
