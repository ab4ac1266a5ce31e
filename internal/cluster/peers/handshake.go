package peers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// Protocol is the version of what members say to each other. A member refuses any other.
const Protocol = 1

const (
	// maxGreeting bounds a Hello and a Welcome.
	maxGreeting = 4 << 10
	// maxConnections is far more than the other members need.
	maxConnections = 512
)

// A RefusedError is another member's answer, and not a failure to reach it.
type RefusedError struct{ Reason string }

func (e *RefusedError) Error() string { return e.Reason }

// Invite has the daemon at an address promise itself to a cluster, and returns its id. With dryRun it only asks whether it would.
func (n *Network) Invite(ctx context.Context, cluster uint64, name, address string, dryRun bool) (uint64, error) {
	hello := &clusterv1.Hello{Lane: clusterv1.Lane_LANE_INVITATION, Cluster: cluster, To: &clusterv1.Member{Name: name}}
	if dryRun {
		hello.Lane = clusterv1.Lane_LANE_INQUIRY
	}
	conn, welcome, err := n.greet(ctx, address, hello)
	if err != nil {
		return 0, err
	}
	return welcome.GetId(), conn.Close()
}

// dial opens a lane to a peer.
func (n *Network) dial(ctx context.Context, p *peer, lane clusterv1.Lane) (*Conn, error) {
	n.mu.Lock()
	hello := &clusterv1.Hello{Lane: lane, To: p.member, KnownFrames: n.frames[p.id]}
	n.mu.Unlock()
	hello.Cluster = n.options.Member.ClusterID()
	conn, welcome, err := n.greet(ctx, n.AddressOf(hello.GetTo()), hello)
	n.mu.Lock()
	p.failure = err
	n.mu.Unlock()
	if welcome.GetRemoved() {
		n.options.Member.Expel(ErrRemoved)
	}
	if err != nil {
		return nil, err
	}
	if err := n.checkFrames(welcome.GetKnownFrames()); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	n.track(p, conn)
	return conn, nil
}

// checkFrames comes before any message. A member that has lost what it acknowledged, or a vote, could break Raft's promises.
func (n *Network) checkFrames(known uint64) error {
	if n.options.Member.Frames() >= known {
		return nil
	}
	n.options.Member.Expel(ErrRolledBack)
	return ErrRolledBack
}

func (n *Network) greet(ctx context.Context, address string, hello *clusterv1.Hello) (*Conn, *clusterv1.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, n.options.Patience)
	defer cancel()
	socket, err := n.options.Dial(ctx, address)
	if err != nil {
		return nil, nil, err
	}
	conn := &Conn{Conn: tls.Client(socket, n.tls), socket: socket}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()
	hello.Protocol = Protocol
	hello.From = n.options.Self
	welcome := new(clusterv1.Welcome)
	_, err = protodelim.MarshalTo(conn, hello)
	if err == nil {
		err = readGreeting(conn, welcome)
	}
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		err = &RefusedError{"it has another cluster key, or that is not its port for members"}
	}
	if err == nil && welcome.GetRefusal() != "" {
		err = &RefusedError{welcome.GetRefusal()}
	}
	if err != nil {
		_ = socket.Close() // the first failure says more
		return nil, welcome, fmt.Errorf("%s: %w", address, err)
	}
	return conn, welcome, nil
}

// readGreeting reads nothing beyond the message, since what follows may be gRPC's.
func readGreeting(conn io.Reader, greeting proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxGreeting}.UnmarshalFrom(unbuffered{conn}, greeting)
}

type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var one [1]byte
	_, err := io.ReadFull(u, one[:])
	return one[0], err
}

// Serve takes the other members' connections until Close, which closes the listener.
func (n *Network) Serve(listener net.Listener) {
	listener = netutil.LimitListener(listener, maxConnections)
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	n.workers.Go(func() {
		for n.ctx.Err() == nil {
			socket, err := listener.Accept()
			if err != nil {
				sleep(n.ctx, n.redialPause()) // such as for want of file descriptors
				continue
			}
			n.workers.Go(func() { n.accept(&Conn{Conn: tls.Server(socket, n.tls), socket: socket}) })
		}
	})
}

func (n *Network) accept(conn *Conn) {
	hello, err := n.welcome(conn)
	if err != nil || !isLasting(hello.GetLane()) {
		_ = conn.Close() // only the caller could care
		return
	}
	n.mu.Lock()
	p := n.meet(hello.GetFrom())
	n.mu.Unlock()
	n.track(p, conn)
	switch {
	case n.isRemoved(p.id): // since its Hello
		p.remove()
	case hello.GetLane() == clusterv1.Lane_LANE_PEER:
		n.Peer.deliver(p.ctx, conn)
	case hello.GetLane() == clusterv1.Lane_LANE_CALLS:
		n.Calls.deliver(p.ctx, conn)
	default:
		n.receive(p, conn)
	}
}

func isLasting(lane clusterv1.Lane) bool {
	return lane != clusterv1.Lane_LANE_INQUIRY && lane != clusterv1.Lane_LANE_INVITATION
}

func (n *Network) welcome(conn *Conn) (*clusterv1.Hello, error) {
	ctx, cancel := context.WithTimeout(n.ctx, n.options.Patience)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.socket.Close() })
	defer stop()
	hello := new(clusterv1.Hello)
	if err := readGreeting(conn, hello); err != nil {
		return nil, err
	}
	welcome := &clusterv1.Welcome{Id: n.options.Self.GetId(), KnownFrames: n.KnownFrames()[hello.GetFrom().GetId()]}
	refusal := n.judge(hello)
	if refusal != nil {
		welcome.Refusal = refusal.Error()
		welcome.Removed = errors.Is(refusal, ErrRemoved)
		n.noteRefusal(hello, refusal)
	}
	_, err := protodelim.MarshalTo(conn, welcome)
	return hello, errors.Join(refusal, err)
}

// judge says why a Hello is refused.
func (n *Network) judge(hello *clusterv1.Hello) error {
	self := n.options.Self
	cluster := n.options.Member.ClusterID()
	switch {
	case hello.GetProtocol() != Protocol:
		return fmt.Errorf("member %s speaks version %d of the members' protocol, and not %d", self.GetName(), Protocol, hello.GetProtocol())
	case hello.GetTo().GetName() != self.GetName():
		return fmt.Errorf("the daemon there is named %s, and not %.64q", self.GetName(), hello.GetTo().GetName())
	case cluster != 0 && hello.GetCluster() != cluster:
		return fmt.Errorf("member %s belongs to another cluster", self.GetName())
	case n.isRemoved(hello.GetFrom().GetId()):
		return ErrRemoved
	case !isLasting(hello.GetLane()):
		return n.options.Member.Join(hello.GetCluster(), hello.GetLane() == clusterv1.Lane_LANE_INQUIRY)
	case cluster == 0 || hello.GetTo().GetId() != self.GetId():
		return fmt.Errorf("the folder of %[1]s is not the one that the cluster knows; "+
			"if that is lost, run `lacuna cluster remove %[1]s`, and then `lacuna cluster add %[1]s %[2]s`", self.GetName(), self.GetAddress())
	}
	return n.checkFrames(hello.GetKnownFrames())
}

// noteRefusal logs a refusal once, however often the caller tries.
func (n *Network) noteRefusal(hello *clusterv1.Hello, refusal error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.refusal != refusal.Error() {
		n.refusal = refusal.Error()
		n.options.Log.Warn("refused a member", "caller", hello.GetFrom().GetName(), "error", refusal)
	}
}

func (n *Network) redialPause() time.Duration { return n.options.Patience / 40 }

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
