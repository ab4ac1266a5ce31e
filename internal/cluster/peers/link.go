package peers

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

const (
	// maxQueued is more messages than Raft has in flight to one member.
	maxQueued = 512
	// A message is the size of its body in 4 bytes, its sender's count of frames in 8, and the body.
	headerSize = 12
	bufferSize = 64 << 10
	// maxKeptBuffer bounds what a connection keeps of its largest message.
	maxKeptBuffer = 2 << 20
)

// A link carries Raft's messages of one lane to one peer. Only signs of life come back.
type link struct {
	queue chan *raftpb.Message
	// down is set from a failure until the next connection.
	down atomic.Bool
	// newest is the last message that was queued.
	newest atomic.Pointer[raftpb.Message]
}

// repeats reports whether entries from the same place are still waiting. Until a member answers, Raft sends them again
// with each heartbeat. A member that is slow, or fetches for a while, would get ever further behind for reading them all.
func (l *link) repeats(m *raftpb.Message) bool {
	waiting := l.newest.Load()
	return len(l.queue) > 0 && len(waiting.GetEntries()) > 0 &&
		m.GetType() == raftpb.MsgApp && m.GetTerm() == waiting.GetTerm() && m.GetIndex() == waiting.GetIndex()
}

// Send never waits. It reports false if the message will not arrive.
func (n *Network) Send(m *raftpb.Message) bool {
	l := n.linkFor(m)
	if l == nil || l.down.Load() {
		return false
	}
	if l.repeats(m) {
		return true
	}
	select {
	case l.queue <- m:
		l.newest.Store(m)
		return true
	default:
		return false
	}
}

// linkFor gives entries a lane of their own, so that no heartbeat or vote waits while their secrets are fetched.
func (n *Network) linkFor(m *raftpb.Message) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.peers[m.GetTo()]
	if p == nil || p.ctx.Err() != nil {
		return nil
	}
	n.connect(p)
	if m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgSnap {
		return p.entries
	}
	return p.control
}

// connect starts a peer's links, unless they run. It is called with mu held.
func (n *Network) connect(p *peer) {
	if p.control != nil || p.ctx.Err() != nil {
		return
	}
	p.entries = &link{queue: make(chan *raftpb.Message, maxQueued)}
	p.control = &link{queue: make(chan *raftpb.Message, maxQueued)}
	n.workers.Go(func() { n.keepSending(p, p.entries, clusterv1.Lane_LANE_ENTRIES) })
	n.workers.Go(func() { n.keepSending(p, p.control, clusterv1.Lane_LANE_CONTROL) })
}

func (n *Network) keepSending(p *peer, l *link, lane clusterv1.Lane) {
	for p.ctx.Err() == nil {
		conn, err := n.dial(p.ctx, p, lane)
		if err == nil {
			l.down.Store(false)
			err = n.sendAll(p, l, conn)
		}
		wasDown := l.down.Swap(true)
		if !wasDown && lane == clusterv1.Lane_LANE_CONTROL && p.ctx.Err() == nil {
			n.options.Log.Warn("a member is out of reach", "member", n.Name(p.id), "error", err)
		}
		for len(l.queue) > 0 {
			<-l.queue // Raft sends again what is still needed
		}
		sleep(p.ctx, n.redialPause())
	}
}

// sendAll returns once the connection has failed, and closes it.
func (n *Network) sendAll(p *peer, l *link, conn *Conn) error {
	ctx, fail := context.WithCancelCause(p.ctx)
	var watching sync.WaitGroup
	watching.Go(func() { fail(n.awaitSilence(p, conn)) })
	defer watching.Wait()
	defer conn.Close()
	var buffer []byte
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case m := <-l.queue:
			buffer = n.appendMessage(reuse(buffer), m)
		}
		for len(l.queue) > 0 && len(buffer) < bufferSize {
			buffer = n.appendMessage(buffer, <-l.queue)
		}
		if _, err := conn.Write(buffer); err != nil {
			return err
		}
	}
}

func reuse(buffer []byte) []byte {
	if cap(buffer) > maxKeptBuffer {
		return nil
	}
	return buffer[:0]
}

func (n *Network) appendMessage(buffer []byte, m *raftpb.Message) []byte {
	buffer = binary.LittleEndian.AppendUint32(buffer, uint32(proto.Size(m)))
	buffer = binary.LittleEndian.AppendUint64(buffer, n.options.Member.Frames())
	buffer, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(buffer, m) // it has no field that can fail
	return buffer
}

// awaitSilence reads the signs of life, and closes the connection when they end.
func (n *Network) awaitSilence(p *peer, conn *Conn) error {
	defer conn.Close()
	var signs [16]byte
	for {
		_ = conn.SetReadDeadline(time.Now().Add(n.options.Patience)) // it fails only if the read will
		_, err := conn.Read(signs[:])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			n.disconnect(p)
		}
		if err != nil {
			return err
		}
	}
}

// receive gives the member each message of a connection, until that fails.
func (n *Network) receive(p *peer, conn *Conn) {
	ctx, stop := context.WithCancel(p.ctx)
	var signing sync.WaitGroup
	signing.Go(func() {
		defer stop()
		n.showLife(ctx, conn)
	})
	defer signing.Wait()
	defer stop()
	defer conn.Close()
	reader := bufio.NewReaderSize(conn, bufferSize)
	var header [headerSize]byte
	var body []byte
	for {
		if _, err := io.ReadFull(reader, header[:]); err != nil {
			return // the sender logs it, and connects again
		}
		size := int(binary.LittleEndian.Uint32(header[:]))
		body = slices.Grow(reuse(body), size)[:size]
		if _, err := io.ReadFull(reader, body); err != nil {
			return
		}
		m := new(raftpb.Message)
		if proto.Unmarshal(body, m) != nil || m.GetFrom() != p.id {
			return
		}
		n.NoteFrames(p.id, binary.LittleEndian.Uint64(header[4:]))
		n.options.Member.Step(ctx, m)
	}
}

func (n *Network) showLife(ctx context.Context, conn *Conn) {
	for ctx.Err() == nil {
		if _, err := conn.Write([]byte{0}); err != nil {
			return
		}
		sleep(ctx, n.options.Patience/5)
	}
}
