package client_test

import (
	"bytes"
	"flag"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// start returns a real daemon, which is deep-verified when the test ends, and a client of it.
func start(t testing.TB) (*servertest.Daemon, *client.Client) {
	t.Helper()
	d := servertest.Start(t)
	return d, dial(t, d.Addr, client.Options{Token: d.AdminToken})
}

func dial(t testing.TB, addr string, o client.Options) *client.Client {
	t.Helper()
	c, err := client.Dial(addr, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func fact(stream, payload string, subjects ...string) *client.Fact {
	return &client.Fact{Stream: stream, Type: "noted", Payload: []byte(payload), Subjects: subjects}
}

func add(t testing.TB, c *client.Client, f *client.Fact, options ...client.AppendOption) *client.Receipt {
	t.Helper()
	receipt, err := c.Append(t.Context(), f, options...)
	if err != nil {
		t.Fatal(err)
	}
	return receipt
}

func readAll(t testing.TB, c *client.Client, query *client.Query) (entries []*client.Entry) {
	t.Helper()
	for e, err := range c.Read(t.Context(), query) {
		if err != nil {
			t.Fatal(err)
		}
		entries = append(entries, e)
	}
	return entries
}

func seqsOf(entries []*client.Entry) (seqs []uint64) {
	for _, e := range entries {
		seqs = append(seqs, e.GetSeq())
	}
	return seqs
}

func size(t testing.TB, c *client.Client) int {
	t.Helper()
	return len(readAll(t, c, &client.Query{Filter: &client.Filter{All: true}}))
}

// erase returns the seq of the erasure.
func erase(t testing.TB, c *client.Client, target *lacunav1.ErasureRequest) uint64 {
	t.Helper()
	target.Reason = "asked for"
	response, err := lacunav1.NewComplianceServiceClient(c.Conn()).ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: target})
	if err != nil {
		t.Fatal(err)
	}
	return response.GetErasure().GetSeq()
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(b)
	return b
}

// unseekable hides a reader's Seek.
func unseekable(content []byte) io.Reader { return io.MultiReader(bytes.NewReader(content)) }

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// A cable lies between a client and a daemon, and can be cut.
type cable struct {
	addr string
	// Once either has counted down its bytes, the connection is cut.
	toDaemon, toClient atomic.Int64
	cuts               atomic.Int64
	// down refuses new connections.
	down atomic.Bool
	// silent drops all that is sent, and closes nothing.
	silent atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

// startCabled is start with a second client, which reaches the daemon through a cable.
func startCabled(t testing.TB) (direct, cabled *client.Client, _ *cable) {
	t.Helper()
	d, direct := start(t)
	c := layCable(t, d.Addr)
	return direct, dial(t, c.addr, client.Options{Token: d.AdminToken}), c
}

func layCable(t testing.TB, to string) *cable {
	t.Helper()
	listener := listen(t)
	c := &cable{addr: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			c.connect(near, to)
		}
	}()
	return c
}

func (c *cable) connect(near net.Conn, addr string) {
	if c.down.Load() {
		_ = near.Close()
		return
	}
	far, err := net.Dial("tcp", addr)
	if err != nil {
		_ = near.Close()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conns = append(c.conns, near, far)
	go c.carry(far, near, &c.toDaemon)
	go c.carry(near, far, &c.toClient)
}

func (c *cable) carry(to, from net.Conn, left *atomic.Int64) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if left.Load() > 0 && left.Add(int64(-n)) <= 0 {
			c.cut()
		}
		if c.silent.Load() {
			n = 0
		}
		if _, failed := to.Write(buffer[:n]); failed != nil || err != nil {
			return
		}
	}
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.conns = nil
	c.cuts.Add(1)
}
