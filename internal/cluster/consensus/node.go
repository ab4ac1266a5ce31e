// Package consensus drives go.etcd.io/raft for one member. It knows no ledger and no socket.
//
//	node.go      what the other packages ask of the node
//	loop.go      saves, sends and applies what Raft has ready
//	reign.go     proposals, for as long as the member leads
//	reads.go     asks a majority how far the log has come
//	compact.go   keeps the log short
package consensus

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

const (
	electionTicks  = 16
	heartbeatTicks = 2
	// A message has about maxMessage bytes of entries, and maxInFlight bytes may be on their way to one member.
	maxMessage  = 1 << 20
	maxInFlight = 16 << 20
	// maxUnanswered is how many messages Raft is given while the loop stands still. It keeps an answer to each.
	maxUnanswered = 4096
)

// ErrRolledBack reports a log that lacks entries which its member has acknowledged.
var ErrRolledBack = errors.New("the Raft log lacks entries that this member has acknowledged")

// Machine is what the committed commands act on, beside the agreed state. The node makes one call at a time, but for Flush and MayLead.
type Machine interface {
	// Apply is given each command that was not rejected, with its tenant as it is afterwards, if it has one.
	Apply(c *clusterv1.Command, body []byte, t *clusterv1.Tenant)
	// Reset is given every tenant at the start, after a snapshot from the leader, and when a term begins.
	Reset(map[string]*clusterv1.Tenant)
	// Flush makes all that was applied durable without the log.
	Flush() error
	// MayLead reports whether the member has all that it was given.
	MayLead() bool
}

// Options are all required.
type Options struct {
	ID              uint64
	Raft            *raftlog.Log
	Machine         Machine
	ElectionTimeout time.Duration
	// Send must not wait. It reports false if the message will not arrive.
	Send func(*raftpb.Message) bool
	Log  *slog.Logger
}

// Node is safe for concurrent use.
type Node struct {
	options Options
	wake    chan struct{}
	// rebases has a snapshot for the log to be compacted to.
	rebases    chan rebase
	abdicating atomic.Bool
	// Failure says why the log cannot be written, and CompactFailure why it grows.
	Failure, CompactFailure fault.Last

	mu  sync.Mutex
	raw *raft.RawNode
	// state and conf are those at index stateIndex. The machine has been given all up to applied.
	state               *clusterv1.State
	conf                *raftpb.ConfState
	stateIndex, applied uint64
	advanced            chan struct{} // closed when applied moves; nil while nobody waits
	view                View
	changed             chan struct{} // closed when the view is replaced
	reads               reads
	lastReign           uint64 // its term
	unanswered          int    // the messages since the loop last looked
}

// A View is who leads, as far as this member knows.
type View struct {
	Term uint64
	// Leader is 0 while there is none.
	Leader uint64
	// Reign is set once this member leads, and has applied all that earlier leaders committed.
	Reign *Reign
	// Since is when Leader last changed.
	Since time.Time
	// Members and Removed must not be changed.
	Members, Removed []*clusterv1.Member
	// Changed is closed when there is another view.
	Changed <-chan struct{}
}

// New gives the machine the state in the log's base. Run goes on from there.
func New(o Options) (*Node, error) {
	n := &Node{options: o, wake: make(chan struct{}, 1), rebases: make(chan rebase, 1), changed: make(chan struct{})}
	n.reads.run = rand.Uint64()
	n.view = View{Since: time.Now(), Changed: n.changed}
	snapshot, err := o.Raft.Snapshot()
	if err != nil {
		return nil, err
	}
	if err := n.restore(snapshot); err != nil {
		return nil, err
	}
	return n, n.restartRaft()
}

// startRaft has Raft go on from the log and the applied state.
func (n *Node) startRaft() (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	o := n.options
	n.raw, err = raft.NewRawNode(&raft.Config{
		ID: o.ID, Storage: storage{o.Raft, n}, Applied: n.applied, ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		MaxSizePerMsg: maxMessage, MaxCommittedSizePerReady: 4 * maxMessage, MaxInflightMsgs: 256, MaxInflightBytes: maxInFlight,
		CheckQuorum: true, PreVote: true, StepDownOnRemoval: true, Logger: raftLogger(o.Log),
		// Only the leader links entries, and it links them against its own state.
		DisableProposalForwarding: true,
	})
	return err
}

func raftLogger(log *slog.Logger) raft.Logger {
	return &raft.DefaultLogger{Logger: slog.NewLogLogger(log.With("part", "raft").Handler(), slog.LevelDebug)}
}

// storage offers the newest state as the snapshot, since only that is sure to list a new member.
type storage struct {
	*raftlog.Log
	node *Node
}

// InitialState is called by Raft, and so with the node's mu held.
func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return s.HardState(), raftpb.EnsureConfState(s.node.conf), nil
}

// Snapshot is called by Raft, and so with the node's mu held.
func (s storage) Snapshot() (*raftpb.Snapshot, error) { return s.node.snapshot() }

// snapshot is called with mu held.
func (n *Node) snapshot() (*raftpb.Snapshot, error) {
	term, err := n.options.Raft.Term(n.stateIndex)
	if err != nil {
		return nil, raft.ErrSnapshotTemporarilyUnavailable // the leader's is being installed
	}
	return Snapshot(n.state, n.conf, n.stateIndex, term), nil
}

// Snapshot returns Raft's form of a state.
func Snapshot(state *clusterv1.State, conf *raftpb.ConfState, index, term uint64) *raftpb.Snapshot {
	data, _ := proto.Marshal(state) // its texts were checked where they came in
	return &raftpb.Snapshot{Data: data, Metadata: &raftpb.SnapshotMetadata{ConfState: conf, Index: new(index), Term: new(term)}}
}

// StateOf returns the state in a snapshot.
func StateOf(snapshot *raftpb.Snapshot) (*clusterv1.State, error) {
	state := new(clusterv1.State)
	return state, proto.Unmarshal(snapshot.GetData(), state)
}

// View returns who leads now.
func (n *Node) View() View {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view
}

// Tenant returns a copy of a tenant's agreed state, or nil.
func (n *Node) Tenant(name string) *clusterv1.Tenant {
	n.mu.Lock()
	defer n.mu.Unlock()
	return copyOf(n.state.GetTenants()[name])
}

// Leads returns who has led when. It must not be changed.
func (n *Node) Leads() []*clusterv1.Lead {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state.GetLeads()
}

// copyOf shares the bytes, which are replaced and never changed.
func copyOf(t *clusterv1.Tenant) *clusterv1.Tenant {
	if t == nil {
		return nil
	}
	return &clusterv1.Tenant{
		Name: t.GetName(), Ledger: t.GetLedger(), Size: t.GetSize(), Last: t.GetLast(), Cited: t.GetCited(), Leased: t.GetLeased(),
		Closed: t.GetClosed(), ClosedSince: t.GetClosedSince(), Positions: t.GetPositions(), Withdrawn: slices.Clone(t.GetWithdrawn()),
		Exposed: t.GetExposed(),
	}
}

// tenants is called with mu held.
func (n *Node) tenants() map[string]*clusterv1.Tenant {
	all := maps.Clone(n.state.GetTenants())
	for name, t := range all {
		all[name] = copyOf(t)
	}
	return all
}

// Applied returns the index up to which the machine has been given every command.
func (n *Node) Applied() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.applied
}

// Reached is Applied, counting the commands that the machine is being given.
func (n *Node) Reached() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.stateIndex
}

// CitedInLog returns the slot after the last that an entry of a tenant cites, of those that this member has and has not applied.
// It is the highest number if one of them cannot be read.
func (n *Node) CitedInLog(tenant string) (end uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	last, _ := n.options.Raft.LastIndex()
	if last <= n.stateIndex {
		return 0
	}
	entries, err := n.options.Raft.Entries(n.stateIndex+1, last+1, math.MaxUint64)
	if err != nil {
		return math.MaxUint64
	}
	for _, e := range entries {
		command, _, _, err := CommandOf(e)
		if err != nil {
			return math.MaxUint64
		}
		if command.GetTenant() == tenant {
			end = max(end, command.GetGroup().GetEndBlob())
		}
	}
	return end
}

// AwaitApplied returns once Applied has reached an index.
func (n *Node) AwaitApplied(ctx context.Context, index uint64) error {
	for {
		n.mu.Lock()
		if n.advanced == nil {
			n.advanced = make(chan struct{})
		}
		applied, advanced := n.applied, n.advanced
		n.mu.Unlock()
		if applied >= index {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Step gives Raft a message from another member. It fails only with ErrRolledBack.
func (n *Node) Step(m *raftpb.Message) error {
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		// A leader commits at a member only what that member has acknowledged. Raft would panic.
		if last, _ := n.options.Raft.LastIndex(); m.GetCommit() > last {
			return ErrRolledBack
		}
	case raftpb.MsgTimeoutNow:
		if !n.options.Machine.MayLead() {
			return nil
		}
	default:
	}
	// Raft refuses only what it has no use for, such as the answer of a member that was removed.
	_ = n.drive(func(raw *raft.RawNode) error {
		if n.unanswered >= maxUnanswered {
			return nil // the sender repeats what is still needed
		}
		n.unanswered++
		return raw.Step(m)
	})
	return nil
}

// drive calls Raft, and has the loop look at what comes of it.
func (n *Node) drive(do func(*raft.RawNode) error) error {
	n.mu.Lock()
	err := do(n.raw)
	n.mu.Unlock()
	n.signal()
	return err
}

func (n *Node) signal() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// While returns a context that ends with the first view of which holds is false.
func (n *Node) While(ctx context.Context, holds func(View) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for view := n.View(); holds(view); view = n.View() {
			select {
			case <-view.Changed:
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}
