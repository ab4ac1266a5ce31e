// Package peers connects the members of a cluster. Every connection is mutual TLS, and begins with
// a Hello that says who calls whom, and which lane it is: Raft's messages, or gRPC.
//
//	key.go        the shared key, and the certificates that come from it
//	network.go    who the others are, and where
//	handshake.go  who may connect
//	link.go       Raft's messages
//	calls.go      gRPC
package peers

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// Reasons why a folder must never take part again.
var (
	ErrRemoved    = errors.New("the cluster has removed this member")
	ErrRolledBack = errors.New("this folder is older than what it has told the cluster: it is a copy, or was rolled back")
)

// Member is the one that a network serves.
type Member interface {
	// ClusterID returns the id of its cluster, or 0 while it has none.
	ClusterID() uint64
	// Frames returns how many frames its Raft log has ever had.
	Frames() uint64
	// Join durably promises it to a cluster, or with dryRun only says whether it would.
	Join(cluster uint64, dryRun bool) error
	// Step is given the messages of one connection, one at a time.
	Step(context.Context, *raftpb.Message)
	// Expel is called with ErrRemoved or ErrRolledBack.
	Expel(error)
}

// Dial opens a TCP connection.
type Dial func(ctx context.Context, address string) (net.Conn, error)

// Options are all required but Dial.
type Options struct {
	Key    Key
	Self   *clusterv1.Member
	Member Member
	// Addresses, by name, override those that the cluster keeps.
	Addresses map[string]string
	// Patience is how long a member may be silent before its connections are given up.
	Patience time.Duration
	Dial     Dial
	Log      *slog.Logger
}

// Network is safe for concurrent use.
type Network struct {
	options Options
	tls     *tls.Config
	// Peer and Calls deliver the connections of the two gRPC lanes.
	Peer, Calls *Listener

	ctx     context.Context //nolint:containedctx // the workers' lifetime
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	peers   map[uint64]*peer
	removed []*clusterv1.Member
	// frames is, by id, how many frames each member is known to have written.
	frames map[uint64]uint64
	// refusal is the last that this member gave to one of its cluster's key.
	refusal string
}

// A peer is another member.
type peer struct {
	id uint64
	// ctx ends when it is removed.
	ctx    context.Context //nolint:containedctx // its links' lifetime
	remove context.CancelFunc
	// The network's mu guards the rest.
	member           *clusterv1.Member
	entries, control *link
	clients          map[clusterv1.Lane]*grpc.ClientConn
	conns            map[*Conn]struct{}
	// failure is that of the last attempt to connect.
	failure error
}

// New returns a network that takes no connection before Serve.
func New(o Options) (*Network, error) {
	config, err := o.Key.tlsConfig()
	if err != nil {
		return nil, err
	}
	if o.Dial == nil {
		o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	n := &Network{options: o, tls: config, Peer: newListener(), Calls: newListener(), peers: map[uint64]*peer{}, frames: map[uint64]uint64{}}
	n.ctx, n.stop = context.WithCancel(context.Background())
	return n, nil
}

// Close ends every connection, and returns once no Step is running.
func (n *Network) Close() {
	n.mu.Lock()
	n.stop() // under mu, so that no worker starts after it
	n.mu.Unlock()
	n.workers.Wait()
}

// SetMembers says who the cluster has, and ends all connections with those that it has removed.
func (n *Network) SetMembers(members, removed []*clusterv1.Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.removed = removed
	for _, m := range members {
		n.meet(m).member = m
	}
	for _, m := range removed {
		if p := n.peers[m.GetId()]; p != nil {
			p.remove()
			delete(n.peers, m.GetId())
			delete(n.frames, m.GetId())
		}
	}
}

// meet is called with mu held. A member that is behind learns of its leader from a Hello.
func (n *Network) meet(m *clusterv1.Member) *peer {
	p := n.peers[m.GetId()]
	if p == nil {
		p = &peer{id: m.GetId(), member: m, clients: map[clusterv1.Lane]*grpc.ClientConn{}, conns: map[*Conn]struct{}{}}
		p.ctx, p.remove = context.WithCancel(n.ctx)
		n.peers[p.id] = p
	}
	return p
}

func (n *Network) isRemoved(id uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return agreed.WithID(n.removed, id) != nil
}

// Name returns a member's name, or "" if it is not known.
func (n *Network) Name(id uint64) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.peers[id]; p != nil {
		return p.member.GetName()
	}
	return ""
}

// Failure says why the last attempt to connect to a member failed, if it did.
func (n *Network) Failure(id uint64) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.peers[id]; p != nil {
		return p.failure
	}
	return nil
}

// AddressOf returns where a member is dialled.
func (n *Network) AddressOf(m *clusterv1.Member) string {
	return cmp.Or(n.options.Addresses[m.GetName()], m.GetAddress())
}

// KnownFrames returns, by id, how many frames each other member is known to have written.
func (n *Network) KnownFrames() map[uint64]uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.frames)
}

// NoteFrames takes in that a member has written so many frames.
func (n *Network) NoteFrames(id, frames uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.frames[id] = max(n.frames[id], frames)
}

// LastRefusal says why this member last refused another, or is "".
func (n *Network) LastRefusal() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.refusal
}

// A Conn is a connection whose handshake is over.
type Conn struct {
	net.Conn
	// socket is what TLS runs on. Closing that never waits for the other end.
	socket net.Conn
	// forget is set once the network tracks the connection.
	forget func()
}

// Close can be repeated.
func (c *Conn) Close() error {
	if c.forget != nil {
		c.forget()
	}
	return c.socket.Close()
}

// track has a connection end when its peer is removed, or has been silent.
func (n *Network) track(p *peer, c *Conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p.conns[c] = struct{}{}
	stop := context.AfterFunc(p.ctx, func() { _ = c.socket.Close() })
	c.forget = func() {
		stop()
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(p.conns, c)
	}
}

// disconnect ends every connection with a peer. TCP alone would take minutes to notice a partition, and its end.
func (n *Network) disconnect(p *peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range p.conns {
		_ = c.socket.Close() // whoever uses it sees that
	}
}
