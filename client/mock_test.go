package client_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A mock does what the real daemon will not: it stalls, and it gives content that does not match its claim.
type mock struct {
	lacunav1.UnimplementedLedgerServiceServer
	// answer returns nil to leave a call unanswered.
	answer func(*lacunav1.Call) *lacunav1.Result
	// gate, if set, holds back each message's answers until it is closed.
	gate              chan struct{}
	streams, messages atomic.Int64
}

func (m *mock) serve(t *testing.T, o client.Options) *client.Client {
	listener, server := listen(t), grpc.NewServer()
	lacunav1.RegisterLedgerServiceServer(server, m)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return dial(t, listener.Addr().String(), o)
}

func (m *mock) Pipe(stream lacunav1.LedgerService_PipeServer) error {
	for m.streams.Add(1); ; m.messages.Add(1) {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if m.gate != nil {
			<-m.gate
		}
		response := new(lacunav1.PipeResponse)
		for _, call := range request.GetCalls() {
			if result := m.answer(call); result != nil {
				result.Tag, response.Results = call.GetTag(), append(response.Results, result)
			}
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func found(e *client.Entry) *lacunav1.Result {
	return &lacunav1.Result{Response: &lacunav1.Result_Get{Get: &lacunav1.GetResponse{Entry: e}}}
}

func echo(call *lacunav1.Call) *lacunav1.Result {
	return found(&client.Entry{Seq: call.GetGet().GetSeq()})
}

var (
	trueClaim = chain.Salt{}.Claim(chain.DigestOf([]byte("the truth")))
	altered   = &client.Entry{Payload: &client.Content{Claim: trueClaim[:], Salt: make([]byte, 32), Size: 5, Data: []byte("a lie")}}
)

func (*mock) Read(_ *client.Query, stream lacunav1.LedgerService_ReadServer) error {
	return stream.Send(&lacunav1.ReadResponse{Entries: []*client.Entry{altered}})
}

func (*mock) Subscribe(_ *client.Subscription, stream lacunav1.LedgerService_SubscribeServer) error {
	return stream.Send(&lacunav1.SubscribeResponse{Entries: []*client.Entry{altered}})
}

func (*mock) Download(_ *lacunav1.DownloadRequest, stream lacunav1.LedgerService_DownloadServer) error {
	return stream.Send(&lacunav1.DownloadResponse{Salt: make([]byte, 32), Size: 5, Data: []byte("a lie")})
}

func (*mock) Upload(stream lacunav1.LedgerService_UploadServer) error {
	return stream.SendAndClose(&client.Blob{Claim: trueClaim[:], Salt: make([]byte, 32)})
}

func TestContentIsCheckedOnEveryRoute(t *testing.T) {
	c := (&mock{answer: func(*lacunav1.Call) *lacunav1.Result { return found(altered) }}).serve(t, client.Options{})
	errs := map[string]error{"download": c.Download(t.Context(), trueClaim[:], io.Discard), "read": nil, "subscribe": nil}
	_, errs["get"] = c.Get(t.Context(), 1, client.WithPayload)
	_, errs["upload"] = c.Upload(t.Context(), strings.NewReader("something else"), client.UploadOptions{})
	for _, errs["read"] = range c.Read(t.Context(), nil) {
		break
	}
	for _, errs["subscribe"] = range c.Subscribe(t.Context(), nil) {
		break
	}
	for route, err := range errs {
		if !errors.Is(err, client.ErrDamaged) {
			t.Errorf("%s: %v", route, err)
		}
	}
}

func TestConcurrentCallsShareMessagesOnOneStream(t *testing.T) {
	m := &mock{answer: echo}
	c := m.serve(t, client.Options{})
	const callers, each = 64, 20
	var group sync.WaitGroup
	for caller := range uint64(callers) {
		group.Go(func() {
			for range each {
				if e, err := c.Get(t.Context(), caller); err != nil || e.GetSeq() != caller {
					t.Errorf("caller %d got %v, %v", caller, e, err)
				}
			}
		})
	}
	group.Wait()
	if m.streams.Load() != 1 || m.messages.Load() >= callers*each {
		t.Errorf("%d calls took %d messages on %d streams", callers*each, m.messages.Load(), m.streams.Load())
	}
}

func TestCallersGiveUpAloneWhileTheDaemonStalls(t *testing.T) {
	m := &mock{answer: echo, gate: make(chan struct{})}
	c := m.serve(t, client.Options{OnRetry: func(err error) { t.Errorf("a caller that gave up broke the pipe: %v", err) }})
	var patient, hasty sync.WaitGroup
	patient.Go(func() {
		if e, err := c.Get(t.Context(), 7); err != nil || e.GetSeq() != 7 {
			t.Errorf("got %v, %v", e, err)
		}
	})
	// Together these fill every window, so that some are sent, some half sent and some still queued.
	for range 200 {
		hasty.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			f := fact("s", string(make([]byte, 100<<10)))
			if _, err := c.Append(ctx, f); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			clear(f.GetPayload()) // the race detector objects if the client still reads it
		})
	}
	hasty.Wait()
	if n := m.streams.Load(); n > 4 {
		t.Errorf("a daemon that stalls was sent %d streams", n)
	}
	close(m.gate)
	patient.Wait()
	if e, err := c.Get(t.Context(), 8); err != nil || e.GetSeq() != 8 {
		t.Errorf("got %v, %v", e, err)
	}
}

func TestAppendsThatWaitHoldBackNoGet(t *testing.T) {
	var arrived atomic.Int64
	c := (&mock{answer: func(call *lacunav1.Call) *lacunav1.Result {
		if call.GetAppend() != nil {
			arrived.Add(1)
			return nil
		}
		return echo(call)
	}}).serve(t, client.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	var appenders sync.WaitGroup
	for range 40 {
		appenders.Go(func() { _, _ = c.Append(ctx, fact("s", "x")) })
	}
	for more := true; more; {
		more = arrived.Load() < 20
		if _, err := c.Get(ctx, 1); err != nil {
			t.Fatal(err)
		}
	}
	cancel()
	appenders.Wait()
}

func TestClosingEndsCallsInProgress(t *testing.T) {
	arrived := make(chan struct{})
	c := (&mock{answer: func(*lacunav1.Call) *lacunav1.Result { close(arrived); return nil }}).serve(t, client.Options{})
	go func() {
		<-arrived
		_ = c.Close()
	}()
	for range 2 {
		if _, err := c.Get(t.Context(), 1); status.Code(err) != codes.Canceled {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnlyWhatMayPassIsRetried(t *testing.T) {
	const hint = 40 * time.Millisecond
	for _, test := range []struct {
		code     codes.Code
		reason   string
		retryFor time.Duration
		want     error
	}{
		{codes.ResourceExhausted, lacunav1.ReasonOverloaded, 0, nil},
		{codes.Unavailable, lacunav1.ReasonStopping, 0, nil},
		{codes.Unavailable, lacunav1.ReasonStopping, -1, client.ErrUnavailable},
		{codes.Unavailable, lacunav1.ReasonStopping, hint / 2, client.ErrUnavailable},
		{codes.ResourceExhausted, lacunav1.ReasonDiskFull, 0, client.ErrDiskFull},
	} {
		s, _ := status.New(test.code, "not now").WithDetails(
			&errdetails.ErrorInfo{Reason: test.reason}, &errdetails.RetryInfo{RetryDelay: durationpb.New(hint)})
		var refused time.Time
		c := (&mock{answer: func(call *lacunav1.Call) *lacunav1.Result {
			if refused.IsZero() {
				refused = time.Now()
				return &lacunav1.Result{Response: &lacunav1.Result_Failure{Failure: &lacunav1.Failure{Code: int32(test.code), Details: s.Proto().GetDetails()}}}
			} else if time.Since(refused) < hint {
				t.Errorf("%v: tried again sooner than the daemon asked", test)
			}
			return echo(call)
		}}).serve(t, client.Options{RetryFor: test.retryFor})
		if _, err := c.Get(t.Context(), 1); !errors.Is(err, test.want) {
			t.Errorf("%v: got %v", test, err)
		}
	}
}
