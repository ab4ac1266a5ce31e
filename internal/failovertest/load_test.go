//go:build linux && !race

package failovertest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A way is how a caller reaches the cluster.
type way struct {
	name   string
	append func(context.Context, *lacunav1.NewFact) (*lacunav1.Receipt, error)
	get    func(context.Context, uint64) (*lacunav1.Entry, error)
	read   func(context.Context, *lacunav1.ReadRequest) ([]*lacunav1.Entry, error)
	erase  func(context.Context, uint64) error
	// retries is set if append, get and read must never fail.
	retries bool
}

func (c *cluster) goClient() way {
	ledger, err := client.Dial(strings.Join(c.addrs(), ","), client.Options{Token: c.token, RetryFor: time.Minute})
	must(c.t, err)
	c.t.Cleanup(func() { _ = ledger.Close() })
	return way{
		name: "the Go client", retries: true,
		erase: func(ctx context.Context, seq uint64) error { return erase(ctx, ledger.Conn(), seq) },
		append: func(ctx context.Context, f *lacunav1.NewFact) (*lacunav1.Receipt, error) {
			return ledger.Append(ctx, f)
		},
		get: func(ctx context.Context, seq uint64) (*lacunav1.Entry, error) {
			return ledger.Get(ctx, seq, client.WithPayload)
		},
		read: func(ctx context.Context, query *lacunav1.ReadRequest) (entries []*lacunav1.Entry, _ error) {
			for e, err := range ledger.Read(ctx, query) {
				if err != nil {
					return nil, err
				}
				entries = append(entries, e)
			}
			return entries, nil
		},
	}
}

// stub is gRPC as it comes, which calls the first address that takes a connection and repeats nothing.
func (c *cluster) stub(addrs ...string) way {
	var members resolver.State
	for _, addr := range addrs {
		members.Addresses = append(members.Addresses, resolver.Address{Addr: addr})
	}
	list := manual.NewBuilderWithScheme("list")
	list.InitialState(members)
	soon := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1, MaxDelay: time.Second}, MinConnectTimeout: time.Minute}
	conn, err := grpc.NewClient("list:///members", grpc.WithResolvers(list), grpc.WithConnectParams(soon), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	ledger := lacunav1.NewLedgerServiceClient(conn)
	signed := func(ctx context.Context) context.Context {
		return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
	}
	return way{
		name: fmt.Sprint("a stub of ", addrs),
		append: func(ctx context.Context, f *lacunav1.NewFact) (*lacunav1.Receipt, error) {
			response, err := ledger.Append(signed(ctx), &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{f}})
			if err != nil {
				return nil, err
			}
			return response.GetReceipts()[0], nil
		},
		get: func(ctx context.Context, seq uint64) (*lacunav1.Entry, error) {
			response, err := ledger.Get(signed(ctx), &lacunav1.GetRequest{Seq: seq, Payload: true})
			return response.GetEntry(), err
		},
		read: func(ctx context.Context, query *lacunav1.ReadRequest) (entries []*lacunav1.Entry, _ error) {
			for page, err := range lacunav1.Responses(signed(ctx), ledger.Read, query) {
				if err != nil {
					return nil, err
				}
				entries = append(entries, page.GetEntries()...)
			}
			return entries, nil
		},
		erase: func(ctx context.Context, seq uint64) error { return erase(signed(ctx), conn, seq) },
	}
}

func erase(ctx context.Context, conn *grpc.ClientConn, seq uint64) error {
	request := &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Facts: []uint64{seq}, Reason: "asked for"}}
	_, err := lacunav1.NewComplianceServiceClient(conn).ErasePayload(ctx, request)
	return err
}

const (
	// All callers compete for streamsAtOnce streams, which are replaced after appendsPerRound so that no history grows long.
	streamsAtOnce   = 3
	appendsPerRound = 300
	// readLimit is how many of a stream's last facts a caller reads.
	readLimit = 3
	// impatience is when a caller that does not retry gives a call up, so that a paused member has new calls when it wakes.
	impatience = 700 * time.Millisecond
)

// A load is callers that record what they see.
type load struct {
	t     *testing.T
	began time.Time
	// mayFail allows calls that are not retried to end without an answer.
	mayFail bool
	stopped atomic.Bool
	callers sync.WaitGroup

	lastID, landed atomic.Uint64
	// newest is a fact that may be erased, and doomed the last whose erasure was begun.
	newest, doomed atomic.Uint64

	mu      sync.Mutex
	history []event
	// retriedAppends are those of the Go client that landed, in the order in which they returned.
	retriedAppends  []event
	calls, failures int
}

// startLoad has two writers, two readers and one eraser take each way.
func startLoad(t *testing.T, mayFail bool, ways ...way) *load {
	l := &load{t: t, began: time.Now(), mayFail: mayFail}
	t.Cleanup(l.stop)
	for _, w := range ways {
		l.repeat(2*time.Millisecond, func() { l.readAndAppend(w) })
		l.repeat(2*time.Millisecond, func() { l.readAndAppend(w) })
		l.repeat(10*time.Millisecond, func() { l.read(w, l.anyStream(), readLimit) })
		l.repeat(2*time.Millisecond, func() { l.get(w, l.doomed.Load()) })
		l.repeat(100*time.Millisecond, func() { l.erase(w, l.newest.Load()) })
	}
	return l
}

func (l *load) repeat(pause time.Duration, step func()) {
	l.callers.Go(func() {
		for !l.stopped.Load() && !l.t.Failed() {
			step()
			time.Sleep(rand.N(2 * pause))
		}
	})
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.callers.Wait()
}

func (l *load) now() time.Duration { return time.Since(l.began) }

// call records what a call has learned. If it fails, that is what it may have done.
func (l *load) call(what string, retried bool, do func(context.Context) ([]event, error)) (answered bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	mayFail := l.mayFail && !retried
	patience := time.Minute
	if mayFail {
		patience = impatience
	}
	defer time.AfterFunc(patience, cancel).Stop()
	called := l.now()
	events, err := do(ctx)
	returned := l.now()
	if err != nil {
		time.Sleep(20 * time.Millisecond) // a member that is down refuses at once, and the others need the processor
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls++
	if err != nil {
		returned = never
		l.failures++
	}
	unanswered := status.Code(err) == codes.Unavailable || status.Code(err) == codes.Canceled
	if err != nil && (!mayFail || !unanswered) {
		l.t.Errorf("at %s, %s: %v", time.Now().Format(time.StampMilli), what, err)
	}
	for _, e := range events {
		e.called = called
		e.returned = returned
		l.history = append(l.history, e)
		if retried && e.kind == appended {
			l.retriedAppends = append(l.retriedAppends, e)
		}
	}
	return err == nil
}

func streamName(number uint64) string { return fmt.Sprint("stream-", number) }

func (l *load) firstStream() uint64 { return l.landed.Load() / appendsPerRound * streamsAtOnce }

func (l *load) anyStream() string { return streamName(l.firstStream() + rand.Uint64N(streamsAtOnce)) }

// read returns the revision that it saw. A limit of 0 is none.
func (l *load) read(w way, stream string, limit uint64) (revision uint64, answered bool) {
	answered = l.call("a read by "+w.name, w.retries, func(ctx context.Context) ([]event, error) {
		entries, err := w.read(ctx, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: stream}, Reverse: true, Limit: limit, Payloads: true})
		if err != nil {
			return nil, err
		}
		if len(entries) > 0 {
			revision = entries[0].GetRevision()
		}
		return sightsOf(stream, entries), nil
	})
	return revision, answered
}

func (l *load) readAndAppend(w way) {
	stream := l.anyStream()
	expected, answered := l.read(w, stream, readLimit)
	if !answered {
		return
	}
	id := fmt.Sprintf("%0*d", idSize, l.lastID.Add(1))
	l.call("an append by "+w.name, w.retries, func(ctx context.Context) ([]event, error) {
		receipt, err := w.append(ctx, &lacunav1.NewFact{Id: id, Stream: stream, Type: "noted", ExpectedRevision: &expected, Payload: payloadOf(id)})
		if actual, stale := actualRevision(err); stale {
			return []event{{object: stream, kind: refused, expected: expected, revision: actual}}, nil
		}
		e := event{object: stream, kind: appended, id: id, expected: expected, revision: expected + 1}
		if err == nil {
			e.revision = receipt.GetRevision()
			l.landed.Add(1)
		}
		// A stream that keeps its first fact keeps its name.
		if receipt.GetRevision() > 1 {
			l.newest.Store(receipt.GetSeq())
		}
		return []event{e}, err
	})
}

func actualRevision(err error) (actual uint64, stale bool) {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetReason() == lacunav1.ReasonStaleRevision {
			actual, err := strconv.ParseUint(info.GetMetadata()["actual"], 10, 64)
			return actual, err == nil
		}
	}
	return 0, false
}

func (l *load) get(w way, seq uint64) {
	if seq == 0 {
		return
	}
	l.call("a get by "+w.name, w.retries, func(ctx context.Context) ([]event, error) {
		entry, err := w.get(ctx, seq)
		if err != nil {
			return nil, err
		}
		return []event{sightOf(seq, entry)}, nil
	})
}

func (l *load) erase(w way, seq uint64) {
	if seq == 0 {
		return
	}
	l.doomed.Store(seq)
	l.call("an erasure by "+w.name, false, func(ctx context.Context) ([]event, error) {
		return []event{{object: factObject(seq), kind: erased}}, w.erase(ctx, seq)
	})
}

// awaitProgress returns once the Go client has appended many facts that it began after this call.
func (l *load) awaitProgress() {
	l.t.Helper()
	since := l.now()
	servertest.Await(l.t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.t.Failed() {
			l.t.FailNow()
		}
		if i := len(l.retriedAppends) - 30; i < 0 || l.retriedAppends[i].called < since {
			return errors.New("the Go client's appends do not go on")
		}
		return nil
	})
}

// longestPause is the longest that the Go client has gone without an append, from a time on.
func (l *load) longestPause(since time.Duration) (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := len(l.retriedAppends) - 1; i > 0 && l.retriedAppends[i].returned > since; i-- {
		longest = max(longest, l.retriedAppends[i].returned-l.retriedAppends[i-1].returned)
	}
	return longest
}

// finish ends the load, and has each member lead in turn and give all that it has. It returns the whole history.
func (l *load) finish(c *cluster) []event {
	l.stop()
	w := c.goClient()
	lastRound := 0
	for _, m := range c.members {
		c.makeLeader(m)
		lastRound = len(l.history)
		for number := range l.firstStream() + streamsAtOnce {
			l.read(w, streamName(number), 0)
		}
	}
	return withoutLostCalls(l.history, l.history[lastRound:])
}
