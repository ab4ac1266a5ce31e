package servertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/cluster/peers"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ElectionTimeout is short, and long enough that a busy machine causes no election.
const ElectionTimeout = 500 * time.Millisecond

// Cluster is daemons that stop when their test ends. They reach each other by made-up addresses, so a test can cut one off.
type Cluster struct {
	// Members has every daemon that was started, by name.
	Members map[string]*Daemon

	t       testing.TB
	keyFile string
	// founders are the members in every configuration.
	founders []string
	changes  []func(*server.Options)

	mu     sync.Mutex
	ports  map[string]string // by made-up address
	cutOff map[string]bool
	conns  map[net.Conn][2]string
}

// NewCluster starts nothing. Each of changes may alter every member's options.
func NewCluster(t testing.TB, founders []string, changes ...func(*server.Options)) *Cluster {
	t.Helper()
	c := &Cluster{
		Members: map[string]*Daemon{}, t: t, keyFile: filepath.Join(t.TempDir(), "cluster.key"), founders: founders, changes: changes,
		ports: map[string]string{}, cutOff: map[string]bool{}, conns: map[net.Conn][2]string{},
	}
	if err := os.WriteFile(c.keyFile, []byte(peers.NewKey()), 0o600); err != nil {
		t.Fatal(err)
	}
	return c
}

// StartCluster returns members a, b and c, once all of them vote.
func StartCluster(t testing.TB, changes ...func(*server.Options)) *Cluster {
	t.Helper()
	c := NewCluster(t, []string{"a", "b", "c"}, changes...)
	for _, name := range c.founders {
		c.Start(name)
	}
	c.AwaitLevel()
	return c
}

// AddressOf returns where the other members reach one.
func AddressOf(name string) string { return name + ".invalid:7413" }

// Configure makes a daemon's options those of a member.
func (c *Cluster) Configure(name string, o *server.Options) {
	members := map[string]string{name: AddressOf(name)}
	for _, founder := range c.founders {
		members[founder] = AddressOf(founder)
	}
	o.Config.Cluster = config.Cluster{Name: name, Members: members, KeyFile: c.keyFile, ElectionTimeout: config.Duration(ElectionTimeout)}
	o.Bootstrap = true
	o.Network = cluster.Network{Listen: c.listen, Dial: func(ctx context.Context, to string) (net.Conn, error) { return c.dial(ctx, AddressOf(name), to) }}
	for _, change := range c.changes {
		change(o)
	}
}

// Start runs a member on an empty folder. Any earlier one of that name must have been stopped.
func (c *Cluster) Start(name string, changes ...func(*server.Options)) *Daemon {
	c.t.Helper()
	configure := func(o *server.Options) { c.Configure(name, o) }
	c.Members[name] = Start(c.t, append([]func(*server.Options){configure}, changes...)...)
	return c.Members[name]
}

func (c *Cluster) listen(address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ports[address] = listener.Addr().String()
	return forgetOnClose{listener, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.ports[address] == listener.Addr().String() {
			delete(c.ports, address) // another program may be given the port
		}
	}}, nil
}

type forgetOnClose struct {
	net.Listener
	forget func()
}

func (l forgetOnClose) Close() error {
	l.forget()
	return l.Listener.Close()
}

func (c *Cluster) dial(ctx context.Context, from, to string) (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ports[to] == "" || c.cutOff[from] || c.cutOff[to] {
		return nil, errors.New("no route to the member")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.ports[to])
	if err == nil {
		c.conns[conn] = [2]string{from, to}
	}
	return conn, err
}

// CutOff keeps a member from all others until heal is called. Its clients still reach it.
func (c *Cluster) CutOff(name string) (heal func()) {
	address := AddressOf(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutOff[address] = true
	for conn, ends := range c.conns {
		if ends[0] == address || ends[1] == address {
			_ = conn.Close()
			delete(c.conns, conn)
		}
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.cutOff, address)
	}
}

// ClusterStatus returns what a member says of its cluster.
func (d *Daemon) ClusterStatus() *lacunav1.GetClusterStatusResponse {
	d.t.Helper()
	conn := d.Conn(d.AdminToken)
	defer conn.Close()
	status, err := lacunav1.NewClusterServiceClient(conn).GetClusterStatus(context.Background(), new(lacunav1.GetClusterStatusRequest))
	d.must(err)
	return status
}

// Cluster returns a new client of the cluster service, with the first admin token.
func (d *Daemon) Cluster() lacunav1.ClusterServiceClient {
	return lacunav1.NewClusterServiceClient(d.Conn(d.AdminToken))
}

// Failed delivers the reason why the daemon cannot go on.
func (d *Daemon) Failed() <-chan error { return d.server.Failed() }

// Await polls until check passes, and fails the test with its last error if it never does.
func Await(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Leader waits for a running member that leads and is not cut off.
func (c *Cluster) Leader() (leader *Daemon) {
	c.t.Helper()
	Await(c.t, func() error {
		for name, d := range c.Members {
			if c.isUp(name) && d.ClusterStatus().GetLeader() == name {
				leader = d
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader
}

// Follower returns a running member that does not lead.
func (c *Cluster) Follower() *Daemon {
	c.t.Helper()
	leader := c.Leader()
	for name, d := range c.Members {
		if d != leader && c.isUp(name) {
			return d
		}
	}
	c.t.Fatal("no follower runs")
	return nil
}

func (c *Cluster) isUp(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.Members[name].server != nil && !c.cutOff[AddressOf(name)]
}

// Name returns the daemon's name in its cluster.
func (d *Daemon) Name() string { return d.Options.Config.Cluster.Name }

// AwaitLevel returns once every member that the cluster lists votes, and has all entries.
// Each of them must say so, since each connects again in its own time to one that was away.
func (c *Cluster) AwaitLevel() {
	c.t.Helper()
	Await(c.t, func() error {
		listed := c.Leader().ClusterStatus().GetMembers()
		if err := checkLevel(listed); err != nil {
			return err
		}
		for _, m := range listed {
			if err := checkLevel(c.Members[m.GetName()].ClusterStatus().GetMembers()); err != nil {
				return fmt.Errorf("as %s sees it, %w", m.GetName(), err)
			}
		}
		return nil
	})
}

func checkLevel(members []*lacunav1.ClusterMember) error {
	for _, m := range members {
		if !m.GetVoter() || m.GetProblem() != "" || m.GetLag() > 0 {
			return fmt.Errorf("a member is not level: %v", m)
		}
	}
	return nil
}
