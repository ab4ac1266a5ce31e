// Package cluster makes a daemon a member of a cluster. It puts these parts together, and knows no client:
//
//	agreed      what each command does to the state that all members share
//	raftlog     the Raft log on disk
//	consensus   drives Raft
//	peers       connects the members
//	replicas    keeps each tenant's ledger in step with the log
//
// identity.go says who the member is, found.go begins a cluster, lead.go runs a leader's term,
// route.go finds the leader for a call, and members.go adds, removes and describes members.
// damage.go decides when a damaged copy is replaced, and stopped.go reads a member's folder with no daemon.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/cluster/peers"
	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	"github.com/lacuna-ledger/lacuna/internal/cluster/replicas"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

const (
	defaultElectionTimeout = 800 * time.Millisecond
	// minPatience keeps a busy machine from passing for a partition, however short the election timeout is.
	minPatience = time.Second
)

// Unwritable is the kind of trouble of a member whose disk does not take a tenant's facts.
const Unwritable = "unwritable"

// Host is the daemon.
type Host interface {
	replicas.Host
	// Found makes the tenants of a new cluster, or closes those of a single daemon, and describes them.
	Found() ([]*clusterv1.Tenant, error)
	// Lead starts the work that only a leader does. StepDown follows whatever it returns, and ends that work.
	Lead(*Lead) error
	StepDown()
	// BeforeHandOver and BeforeRemoval let a leader save what would be lost. Neither can stop what follows.
	BeforeHandOver()
	BeforeRemoval(context.Context)
	// Troubles lists the kinds of the member's own, with [Unwritable] if it has that.
	Troubles() []string
	// RegisterPeerServices adds what the other members' hosts call.
	RegisterPeerServices(grpc.ServiceRegistrar)
}

// Network lets a test stand between the members. The zero value is TCP.
type Network struct {
	Listen func(address string) (net.Listener, error)
	Dial   peers.Dial
	// Carry is given each of Raft's messages, and may send it at any time, any number of times. Raft stands still until it returns.
	Carry func(m *raftpb.Message, send func(*raftpb.Message) bool) bool
}

// Options are all required but Bootstrap and Network.
type Options struct {
	Dir    datadir.Dir
	Config config.Cluster
	// Bootstrap lets the first member by name found a cluster, if its folder has none.
	Bootstrap bool
	Host      Host
	Version   string

	Network Network
	Disk    durable.Disk
	Reserve *durable.Reserve
	Log     *slog.Logger
}

// Cluster is this daemon's part in one. It is safe for concurrent use.
type Cluster struct {
	options Options
	timeout time.Duration
	self    *clusterv1.Member

	listener net.Listener
	network  *peers.Network
	replicas *replicas.Set
	server   *grpc.Server

	ctx     context.Context //nolint:containedctx // the workers' lifetime
	stop    context.CancelFunc
	workers sync.WaitGroup
	failed  chan error

	// joining is held while the identity changes.
	joining sync.Mutex
	// joined is nil while the member has no cluster.
	joined atomic.Pointer[membership]
	// expelled is set once the folder must take no further part.
	expelled atomic.Bool
	// foundFailure says what a founder waits for, and stepFailure why the leader's entries are not taken.
	foundFailure, stepFailure fault.Last
	// replaceFailure says why a damaged copy is kept.
	replaceFailure fault.Last
	// stuck is set while the work of a lead that is over does not end.
	stuck atomic.Bool

	routes routes
	survey atomic.Pointer[survey] // the last, while this member leads
}

// A membership is what a member has once it belongs to a cluster.
type membership struct {
	cluster uint64
	log     *raftlog.Log
	node    *consensus.Node
}

// New reads the member's identity, and takes its port. The data folder is locked.
func New(o Options) (_ *Cluster, err error) {
	key, err := peers.ReadKey(o.Config.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cluster.key_file: %w", err)
	}
	c := &Cluster{options: o, timeout: cmp.Or(time.Duration(o.Config.ElectionTimeout), defaultElectionTimeout), failed: make(chan error, 1)}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.routes.start()
	identity, err := c.loadIdentity()
	if err != nil {
		return nil, err
	}
	c.self = &clusterv1.Member{Id: identity.ID, Name: o.Config.Name, Address: o.Config.Members[o.Config.Name]}
	c.network, err = peers.New(peers.Options{
		Key: key, Self: c.self, Member: member{c}, Addresses: o.Config.Members, Patience: c.patience(), Dial: o.Network.Dial, Log: o.Log,
	})
	if err != nil {
		return nil, err
	}
	c.replicas = replicas.New(replicas.Options{ID: identity.ID, Host: o.Host, Dial: c.Dial, Log: o.Log})
	c.listener, err = c.listen()
	if err != nil {
		return nil, fmt.Errorf("the port for members: %w", err)
	}
	return c, nil
}

func (c *Cluster) listen() (net.Listener, error) {
	address := cmp.Or(c.options.Config.Listen, c.self.GetAddress())
	if listen := c.options.Network.Listen; listen != nil {
		return listen(address)
	}
	return new(net.ListenConfig).Listen(c.ctx, "tcp", address)
}

// patience is how long a member may take to answer, and how long a call waits for an election.
func (c *Cluster) patience() time.Duration { return max(3*c.timeout, minPatience) }

// Start opens the member's ledgers, and returns without waiting for the other members.
func (c *Cluster) Start() error {
	identity, err := c.loadIdentity()
	if err != nil {
		return err
	}
	if identity.Cluster != 0 {
		if err := c.takePart(identity.Cluster); err != nil {
			return err
		}
	} else if c.isFounder() {
		c.workers.Go(c.foundOnceAllAnswer)
	}
	c.server = grpc.NewServer(grpc.WaitForHandlers(true))
	clusterv1.RegisterReplicaServiceServer(c.server, c.replicas.Service())
	clusterv1.RegisterMemberServiceServer(c.server, memberService{cluster: c})
	c.options.Host.RegisterPeerServices(c.server)
	c.workers.Go(func() { _ = c.server.Serve(c.network.Peer) }) // its listener fails only when it is closed
	c.network.Serve(c.listener)
	return nil
}

func (c *Cluster) logOptions() raftlog.Options {
	o := c.options
	return raftlog.Options{Dir: o.Dir.ClusterDir(), Member: c.self.GetId(), Disk: o.Disk, Reserve: o.Reserve, PeerFrames: c.network.KnownFrames}
}

// takePart opens the Raft log and the ledgers, and starts Raft.
func (c *Cluster) takePart(cluster uint64) error {
	log, frames, err := raftlog.Open(c.logOptions(), false)
	if err != nil {
		return fmt.Errorf("open the Raft log: %w; %s", err, c.wayBack())
	}
	for id, count := range frames {
		c.network.NoteFrames(id, count)
	}
	node, err := consensus.New(consensus.Options{
		ID: c.self.GetId(), Raft: log, Machine: machine{c.replicas, c}, ElectionTimeout: c.timeout, Send: c.send, Log: c.options.Log,
	})
	if err != nil {
		return errors.Join(err, log.Close())
	}
	c.replicas.Start(node)
	c.setMembers(node.View())
	c.joined.Store(&membership{cluster: cluster, log: log, node: node})
	c.workers.Go(func() {
		if err := node.Run(c.ctx); err != nil {
			c.fail(err)
		}
	})
	c.workers.Go(func() { c.followViews(node) })
	c.workers.Go(func() { c.leadEachReign(node) })
	c.workers.Go(c.replaceDamaged)
	return nil
}

func (c *Cluster) send(m *raftpb.Message) bool {
	if c.expelled.Load() {
		return false
	}
	if carry := c.options.Network.Carry; carry != nil {
		return carry(m, c.network.Send)
	}
	return c.network.Send(m)
}

func (c *Cluster) setMembers(view consensus.View) {
	c.network.SetMembers(view.Members, view.Removed)
	if agreed.WithID(view.Removed, c.self.GetId()) != nil {
		member{c}.Expel(peers.ErrRemoved)
	}
}

// followViews tells the network and the routes of each change.
func (c *Cluster) followViews(node *consensus.Node) {
	for {
		view := node.View()
		c.setMembers(view)
		if c.routes.setLeader(view, c.timeout/4) && c.ctx.Err() == nil {
			c.options.Log.Info("the leader has changed", "leader", c.network.Name(view.Leader), "term", view.Term)
		}
		select {
		case <-view.Changed:
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Cluster) fail(err error) {
	select {
	case c.failed <- err:
	default:
	}
}

// Failed delivers the reason why this member cannot go on.
func (c *Cluster) Failed() <-chan error { return c.failed }

// Self returns the member's id, name and address.
func (c *Cluster) Self() *clusterv1.Member { return c.self }

// Members returns who the cluster has, learners too, and whom it has removed, as far as this member knows. They must not be changed.
func (c *Cluster) Members() (members, removed []*clusterv1.Member) {
	m := c.joined.Load()
	if m == nil {
		return nil, nil
	}
	view := m.node.View()
	return view.Members, view.Removed
}

// Leads returns who has led when, as far as this member knows. It must not be changed.
func (c *Cluster) Leads() []*clusterv1.Lead {
	m := c.joined.Load()
	if m == nil {
		return nil
	}
	return m.node.Leads()
}

// Exposed returns the first blob of a tenant whose secret no member had when it was removed.
func (c *Cluster) Exposed(tenant string) chain.BlobNumber {
	m := c.joined.Load()
	if m == nil {
		return 0
	}
	return chain.BlobNumber(m.node.Tenant(tenant).GetExposed())
}

// Dial returns the connection to what another member serves to its peers.
func (c *Cluster) Dial(member uint64) (*grpc.ClientConn, error) {
	return c.network.Client(member, clusterv1.Lane_LANE_PEER)
}

// Calls delivers the connections on which other members pass their clients' calls on.
func (c *Cluster) Calls() net.Listener { return c.network.Calls }

// Stop ends the member's part in the cluster. Its ledgers stay open.
func (c *Cluster) Stop() {
	c.joining.Lock()
	c.stop() // under joining, so that no worker starts after it
	c.joining.Unlock()
	c.network.Close()
	_ = c.listener.Close() // the network has done so, if it was started
	if c.server != nil {
		c.server.Stop()
	}
	c.workers.Wait()
	c.replicas.Stop()
}

// Close closes the ledgers and the Raft log, after Stop. Nothing may use the ledgers any more.
func (c *Cluster) Close() error {
	m := c.joined.Load()
	if m == nil {
		return c.replicas.Close()
	}
	var rested error
	if c.replicas.MayLead() {
		rested = m.node.Rest()
	}
	return errors.Join(rested, c.replicas.Close(), m.log.Close())
}

// member is what the network sees of a cluster.
type member struct{ *Cluster }

func (m member) ClusterID() uint64 {
	if joined := m.joined.Load(); joined != nil {
		return joined.cluster
	}
	return 0
}

func (m member) Frames() uint64 {
	if joined := m.joined.Load(); joined != nil {
		return joined.log.Frames()
	}
	return 0
}

func (m member) Step(ctx context.Context, message *raftpb.Message) {
	if m.expelled.Load() {
		return
	}
	if message.GetType() != raftpb.MsgApp && message.GetType() != raftpb.MsgSnap {
		if m.joined.Load().node.Step(message) != nil {
			m.Expel(peers.ErrRolledBack)
		}
		return
	}
	err := m.replicas.Deliver(ctx, message)
	wasFailing := m.stepFailure.Err() != nil
	if err == nil && !wasFailing {
		return
	}
	err = m.stepFailure.Keep("it cannot take the leader's entries", err)
	if !wasFailing && ctx.Err() == nil {
		m.options.Log.Warn("this member falls behind", "error", err)
	}
}
