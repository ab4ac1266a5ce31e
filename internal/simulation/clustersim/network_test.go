package clustersim

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sys/unix"

	"github.com/lacuna-ledger/lacuna/internal/cluster"
)

var errNoRoute = errors.New("no route to the member")

// A network joins the machines by pairs of sockets. Each is known by its address.
type network struct {
	counts *counts

	mu     sync.Mutex
	random *rand.Rand
	// changed is closed, and replaced, when a condition or a connection ends.
	changed    chan struct{}
	conditions []*condition
	listeners  map[string]*listener
	conns      map[*conn]bool
	// leader has sent heartbeats in term, the latest in which any machine has.
	leader string
	term   uint64
}

// A condition is one thing that is wrong with the network, or with a machine's use of it.
type condition struct {
	// blocks reports whether bytes wait on their way, as TCP's do in a partition. It may be nil.
	blocks func(from, to string) bool
	// unplugged is a machine that has no connection, and paused one whose Raft stands still.
	unplugged, paused string
	// The rest is the share of Raft's messages that meet each fate.
	drop, delay, repeat float64
}

func newNetwork(random *rand.Rand, counts *counts) *network {
	return &network{counts: counts, random: random, changed: make(chan struct{}), listeners: map[string]*listener{}, conns: map[*conn]bool{}}
}

// announce is called with mu held.
func (n *network) announce() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// impose keeps a condition in force until lift is called.
func (n *network) impose(c *condition) (lift func()) {
	n.mu.Lock()
	n.conditions = append(n.conditions, c)
	n.mu.Unlock()
	n.reset(c.unplugged)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.conditions = slices.DeleteFunc(n.conditions, func(other *condition) bool { return other == c })
		n.announce()
	}
}

// reset breaks every connection of a machine.
func (n *network) reset(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.conns {
		if c.from == address || c.to == address {
			c.closeLocked()
		}
	}
}

// awaitEnd returns once no condition applies. applies is called with mu held.
func (n *network) awaitEnd(applies func(*condition) bool) {
	for {
		n.mu.Lock()
		waits := slices.ContainsFunc(n.conditions, applies)
		changed := n.changed
		n.mu.Unlock()
		if !waits {
			return
		}
		<-changed
	}
}

func (n *network) of(address string) cluster.Network {
	return cluster.Network{
		Listen: n.listen,
		Dial:   func(_ context.Context, to string) (net.Conn, error) { return n.dial(address, to) },
		Carry: func(m *raftpb.Message, send func(*raftpb.Message) bool) bool {
			n.awaitEnd(func(c *condition) bool { return c.paused == address })
			return n.carry(address, m, send)
		},
	}
}

// carry tells Raft of no loss, so that it must find out.
func (n *network) carry(from string, m *raftpb.Message, send func(*raftpb.Message) bool) bool {
	if m.GetType() == raftpb.MsgSnap {
		n.counts.add(snapshotsSent)
	}
	n.mu.Lock()
	if m.GetType() == raftpb.MsgHeartbeat && m.GetTerm() > n.term {
		n.leader = from
		n.term = m.GetTerm()
		n.counts.add("leaders")
	}
	conditions := slices.Clone(n.conditions)
	luck := n.random.Float64()
	lateness := time.Duration(n.random.ExpFloat64() * float64(electionTimeout))
	n.mu.Unlock()
	for _, c := range conditions {
		switch {
		case luck < c.drop:
			n.counts.add("messages dropped")
			return true
		case luck < c.delay:
			n.counts.add("messages delayed")
			time.AfterFunc(lateness, func() { send(m) })
			return true
		case luck < c.repeat:
			n.counts.add("messages repeated")
			time.AfterFunc(3*lateness, func() { send(m) })
		}
	}
	return send(m)
}

func (n *network) lastLeader() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leader
}

func (n *network) listen(address string) (net.Listener, error) {
	l := &listener{network: n, address: address, conns: make(chan net.Conn, 128)}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[address] = l
	return l, nil
}

func (n *network) dial(from, to string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[to]
	isUnplugged := func(c *condition) bool { return c.unplugged == from || c.unplugged == to }
	if l == nil || len(l.conns) == cap(l.conns) || slices.ContainsFunc(n.conditions, isUnplugged) {
		return nil, errNoRoute
	}
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	near, nearErr := n.open(sockets[0], from, to)
	far, farErr := n.open(sockets[1], to, from)
	if err := errors.Join(nearErr, farErr); err != nil {
		return nil, err
	}
	l.conns <- far
	return near, nil
}

// open is called with mu held.
func (n *network) open(socket int, from, to string) (*conn, error) {
	file := os.NewFile(uintptr(socket), from)
	defer file.Close()
	opened, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: opened, network: n, from: from, to: to}
	n.conns[c] = true
	return c, nil
}

// A conn is one end of a connection.
type conn struct {
	net.Conn
	network  *network
	from, to string
}

func (c *conn) Write(p []byte) (int, error) {
	c.network.awaitEnd(func(wrong *condition) bool {
		return wrong.blocks != nil && wrong.blocks(c.from, c.to) && c.network.conns[c]
	})
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.closeLocked()
	return nil
}

func (c *conn) closeLocked() {
	_ = c.Conn.Close() // it fails only if it is repeated
	delete(c.network.conns, c)
	c.network.announce()
}

type listener struct {
	network *network
	address string
	conns   chan net.Conn
}

func (l *listener) Accept() (net.Conn, error) {
	c, open := <-l.conns
	if !open {
		return nil, net.ErrClosed
	}
	return c, nil
}

func (l *listener) Close() error {
	n := l.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[l.address] == l {
		delete(n.listeners, l.address)
		close(l.conns)
	}
	return nil
}

func (l *listener) Addr() net.Addr { return new(net.TCPAddr) }
