package server_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func wantOverload(t *testing.T, err error, limit string) {
	t.Helper()
	wantRefusal(t, err, codes.ResourceExhausted, lacunav1.ReasonOverloaded)
	if wantText(t, fmt.Sprint(err), limit); detailOf[*errdetails.RetryInfo](err).GetRetryDelay().AsDuration() <= 0 {
		t.Errorf("%v has no hint when to retry", err)
	}
}

func gaugeOf(t *testing.T, d *servertest.Daemon, name string) string {
	return regexp.MustCompile(`(?m)^lacuna_` + name + ` (.*)`).FindStringSubmatch(httpAs(t, d, "").do("GET", "/metrics", "").body)[1]
}

func TestCallsPastTheirLimitAreRefusedUntilOthersEnd(t *testing.T) {
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.Calls, o.Config.Limits.Uploads = 3, 1 })
	client := d.Ledger()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	ended := make(chan error, 2)
	for range 2 {
		go func() { ended <- sure(client.Upload(ctx)).RecvMsg(new(lacunav1.UploadResponse)) }()
	}
	wantOverload(t, <-ended, "limits.uploads")

	for range 2 {
		sure(sure(client.Subscribe(ctx, new(lacunav1.SubscribeRequest))).Recv())
	}
	_, err := client.Get(ctx, new(lacunav1.GetRequest))
	wantOverload(t, err, "limits.calls")
	if httpAs(t, d, d.AdminToken).want(http.StatusTooManyRequests, "GET", "status", "").header.Get("Retry-After") == "" {
		t.Error("HTTP gives no hint when to retry")
	}
	leave()
	waitUntil(t, "the calls have ended", func() bool { return gaugeOf(t, d, "calls_open") == "0" })
	httpAs(t, d, d.AdminToken).want(http.StatusOK, "POST", "blobs", "x")
}

func TestLastingStreamsCannotCrowdOutAppends(t *testing.T) {
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.Calls = 2 })
	long := strings.Repeat("x", 1<<20)
	health := healthv1.NewHealthClient(d.Conn(""))
	_, err := sure(health.Watch(t.Context(), &healthv1.HealthCheckRequest{Service: long})).Recv()
	wantRefusal(t, err, codes.InvalidArgument, lacunav1.ReasonInvalid)
	_, err = sure(d.Ledger().Subscribe(t.Context(), &lacunav1.SubscribeRequest{Filter: &lacunav1.Filter{Type: long}})).Recv()
	wantRefusal(t, err, codes.InvalidArgument, lacunav1.ReasonInvalid)
	for range 2 {
		sure(sure(health.Watch(t.Context(), new(healthv1.HealthCheckRequest))).Recv())
	}
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
}

func TestRequestsThatPileUpAreShedAndStoreNothing(t *testing.T) {
	var disk sync.RWMutex
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.Limits.InFlightMiB = 6
		o.Disk.Intercept = func(_ durable.Op, do func() error) error {
			disk.RLock()
			defer disk.RUnlock()
			return do()
		}
	})
	shared, payload := d.Ledger(), string(randomBytes(900<<10))
	const calls = 48
	var stored, shed atomic.Int64
	var callers sync.WaitGroup
	disk.Lock()
	for i := range calls {
		client := shared
		if i%2 == 0 {
			client = d.Ledger()
		}
		callers.Go(func() {
			if _, err := client.Append(t.Context(), batchOf(ledgertest.Fact("s", payload))); err == nil {
				stored.Add(1)
			} else {
				wantOverload(t, err, "limits.in_flight_mib")
				shed.Add(1)
			}
		})
	}
	// While the disk stands still, only what fits in the limit can be left waiting.
	func() {
		defer disk.Unlock()
		waitUntil(t, "the excess is shed", func() bool { return shed.Load() >= calls-12 })
	}()
	callers.Wait()
	if facts := sure(d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))).GetFacts(); facts == 0 || facts != uint64(stored.Load()) {
		t.Errorf("%d calls succeeded, and %d facts are stored", stored.Load(), facts)
	}

	// One request gets through by itself, even if it is larger than the limit.
	full := batchOf()
	for range 16 {
		full.Facts = append(full.Facts, ledgertest.Fact("s", payload))
	}
	sure(d.Ledger().Append(t.Context(), full))
}

func TestStalledReadersAreEndedOnlyOnceTheyCostTooMuch(t *testing.T) {
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.InFlightMiB = 6 })
	client := d.Ledger()
	for range 4 {
		sure(client.Append(t.Context(), batchOf(ledgertest.Fact("s", string(randomBytes(900<<10))))))
	}
	slow := lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken, grpc.WithStaticStreamWindowSize(64<<10)))
	read := func() lacunav1.LedgerService_ReadClient {
		return sure(slow.Read(t.Context(), &lacunav1.ReadRequest{Payloads: true}))
	}
	patient := read()
	waitUntil(t, "the reader has stalled", func() bool { return gaugeOf(t, d, "unsent_bytes") != "0" })
	sure(client.Append(t.Context(), batchOf(ledgertest.Fact("s", "appends go on"))))
	sure(pagesOf(patient, nil))

	var stalled []lacunav1.LedgerService_ReadClient
	for range 12 {
		stalled = append(stalled, read())
	}
	waitUntil(t, "some are ended", func() bool {
		return strings.Contains(httpAs(t, d, "").do("GET", "/metrics", "").body, `code="ResourceExhausted",method="LedgerService/Read"`)
	})
	for _, stream := range stalled {
		if _, err := pagesOf(stream, nil); err != nil {
			wantOverload(t, err, "too slowly")
		}
	}
	waitUntil(t, "nothing is counted", func() bool { return gaugeOf(t, d, "unsent_bytes") == "0" })
}

func TestRequestsThatNeverArriveAreEndedAndIdleStreamsAreNot(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.SlowClient = config.Duration(time.Second) })
	caller := httpAs(t, d, d.AdminToken)
	followed, err := caller.client.Do(caller.request("POST", "subscription", strings.NewReader("{}")))
	succeed(t, err)
	defer followed.Body.Close()
	pipe := sure(d.Ledger().Pipe(t.Context()))

	var halves []net.Conn
	for _, route := range []string{"facts", "blobs"} {
		conn := sure(net.Dial("tcp", d.HTTPAddr))
		defer conn.Close()
		fmt.Fprintf(conn, "POST /api/v1/tenants/default/%s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: 100\r\n\r\n{", route, d.AdminToken)
		halves = append(halves, conn)
	}
	silent := sure(d.Conn(d.AdminToken).NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, lacunav1.LedgerService_Append_FullMethodName))
	wantOverload(t, silent.RecvMsg(new(lacunav1.AppendResponse)), "limits.slow_client")
	for _, conn := range halves {
		sure(io.ReadAll(conn)) // it ends once the daemon hangs up
	}

	succeed(t, pipe.Send(&lacunav1.PipeRequest{Calls: []*lacunav1.Call{appendCall(1, batchOf(ledgertest.Fact("at-last", "x")))}}))
	if seq := sure(pipe.Recv()).GetResults()[0].GetAppend().GetReceipts()[0].GetSeq(); seq != 1 {
		t.Errorf("half a request left an entry: the next is %d", seq)
	}
	for seen, part := "", make([]byte, 4096); !strings.Contains(seen, "at-last"); {
		seen += string(part[:sure(followed.Body.Read(part))])
	}
}

func TestAStrangerIsRefusedBeforeTheRequestIsRead(t *testing.T) {
	d := servertest.Start(t)
	silent := sure(d.Conn("").NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, lacunav1.LedgerService_Append_FullMethodName))
	if err := silent.RecvMsg(new(lacunav1.AppendResponse)); status.Code(err) != codes.Unauthenticated {
		t.Errorf("got %v", err)
	}
	conn := sure(net.Dial("tcp", d.HTTPAddr))
	defer conn.Close()
	fmt.Fprint(conn, "POST /api/v1/tenants/default/facts HTTP/1.1\r\nHost: x\r\nContent-Length: 20000000\r\n\r\n")
	wantText(t, string(sure(io.ReadAll(conn))), "401 Unauthorized")
}
