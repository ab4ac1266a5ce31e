package server_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// neighbours is a daemon with a tenant "heavy", whose disk can be stopped, and a tenant "light".
type neighbours struct {
	*servertest.Daemon
	heavyToken, lightToken string

	mu      sync.Mutex
	resumed chan struct{} // nil while the disk runs
	stuck   chan struct{}
}

func startNeighbours(t *testing.T, limit func(*config.Limits)) *neighbours {
	n := &neighbours{stuck: make(chan struct{}, 1)}
	n.Daemon = servertest.Start(t, func(o *server.Options) {
		limit(&o.Config.Limits)
		o.Disk.Intercept = n.intercept
	})
	n.CreateTenant("heavy")
	n.CreateTenant("light")
	n.heavyToken = n.TenantToken("heavy", lacunav1.Role_ROLE_ADMIN)
	n.lightToken = n.TenantToken("light", lacunav1.Role_ROLE_ADMIN)
	return n
}

func (n *neighbours) intercept(op durable.Op, do func() error) error {
	n.mu.Lock()
	resumed := n.resumed
	n.mu.Unlock()
	if resumed != nil && op.Action == durable.Sync && strings.Contains(op.Path, "/heavy/") && strings.Contains(op.Path, "journal") {
		select {
		case n.stuck <- struct{}{}:
		default:
		}
		<-resumed
	}
	return do()
}

func (n *neighbours) stopHeavyDisk(t *testing.T) (resume func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	resumed := make(chan struct{})
	n.resumed = resumed
	resume = sync.OnceFunc(func() { close(resumed) })
	t.Cleanup(resume)
	return resume
}

func (n *neighbours) client(token string, options ...grpc.DialOption) lacunav1.LedgerServiceClient {
	return lacunav1.NewLedgerServiceClient(n.Conn(token, options...))
}

// patiently ends a call that would otherwise wait for ever.
func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func bytesIn(t *testing.T, d *servertest.Daemon, gauge string) int {
	return int(sure(strconv.ParseFloat(gaugeOf(t, d, gauge), 64)))
}

func batchOfSize(size int) *lacunav1.AppendRequest {
	const each = 100 << 10
	batch := batchOf()
	for range size / each {
		batch.Facts = append(batch.Facts, ledgertest.Fact("s", string(randomBytes(each))))
	}
	return batch
}

func TestATenantWhoseDiskStandsStillHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for _, firstAdmin := range []bool{false, true} {
		n := startNeighbours(t, func(l *config.Limits) { l.InFlightMiB = 12 })
		if firstAdmin {
			n.heavyToken, n.lightToken = n.AdminToken, n.AdminToken
		}
		resume := n.stopHeavyDisk(t)
		var callers sync.WaitGroup
		send := func(size int) {
			batch, client := batchOfSize(size), n.client(n.heavyToken)
			batch.Tenant = "heavy"
			callers.Go(func() {
				if _, err := client.Append(t.Context(), batch); err != nil {
					t.Error(err)
				}
			})
		}
		send(5 << 20)
		<-n.stuck
		send(2 << 20)
		waitUntil(t, "the second batch is there", func() bool { return bytesIn(t, n.Daemon, "arriving_bytes") > 2_000_000 })

		batch := batchOfSize(500 << 10)
		batch.Tenant = "light"
		if _, err := n.client(n.lightToken).Append(patiently(t), batch); err != nil {
			t.Errorf("with the first admin token %v: %v", firstAdmin, err)
		}
		resume()
		callers.Wait()
	}
}

func TestABatchThatCameEarlyLeavesRoomForTheOneThatItFollows(t *testing.T) {
	t.Parallel()
	aloneAndThroughAFollower(t, func(o *server.Options) { o.Config.Limits.InFlightMiB = 24 }, checkThatEarlyBatchesLeaveRoom)
}

// aloneAndThroughAFollower runs a check on a single daemon, and on a member that passes its calls on.
func aloneAndThroughAFollower(t *testing.T, change func(*server.Options), check func(*testing.T, *servertest.Daemon)) {
	t.Run("alone", func(t *testing.T) { check(t, servertest.Start(t, change)) })
	t.Run("follower", func(t *testing.T) { check(t, servertest.StartCluster(t, change).Follower()) })
}

func checkThatEarlyBatchesLeaveRoom(t *testing.T, d *servertest.Daemon) {
	for _, followers := range []int{1, 2} {
		id := fmt.Sprint("first-", followers)
		var callers sync.WaitGroup
		for range followers {
			batch, client := batchOfSize(5<<20), d.Ledger()
			batch.AfterId = id
			callers.Go(func() {
				if _, err := client.Append(t.Context(), batch); err != nil {
					t.Error(err)
				}
			})
		}
		first := batchOfSize(5 << 20)
		first.Facts[0].Id = id
		waitUntil(t, "the followers are there", func() bool { return gaugeOf(t, d, "calls_open") == fmt.Sprint(followers) })
		time.Sleep(200 * time.Millisecond) // without it the test may prove less, and still passes
		sure(d.Ledger().Append(t.Context(), first))
		callers.Wait()
	}
}

func TestOneTenantCannotTakeEveryCallOrUpload(t *testing.T) {
	t.Parallel()
	const calls, uploads = 24, 8
	n := startNeighbours(t, func(l *config.Limits) { l.Calls, l.Uploads = calls, uploads })
	heavy, light := n.client(n.heavyToken), n.client(n.lightToken)
	refused := make(chan error, uploads+1)
	for range uploads + 1 {
		upload := sure(heavy.Upload(t.Context()))
		go func() { refused <- upload.RecvMsg(new(lacunav1.UploadResponse)) }()
	}
	wantOverload(t, <-refused, "limits.uploads")
	for range calls {
		if _, err := sure(heavy.Subscribe(t.Context(), new(lacunav1.SubscribeRequest))).Recv(); err != nil {
			wantOverload(t, err, "limits.calls")
		}
	}

	upload := sure(light.Upload(t.Context()))
	_ = upload.Send(&lacunav1.UploadRequest{Data: []byte("x")}) // the answer gives the reason for a failure
	_, err := upload.CloseAndRecv()
	succeed(t, err)
	sure(n.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest)))
}

func TestUploadsThatStallOrTrickleAreEnded(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.SlowClient = config.Duration(time.Second) })
	ctx, client := patiently(t), d.Ledger()
	silent, stalled, trickling := sure(client.Upload(ctx)), sure(client.Upload(ctx)), sure(client.Upload(ctx))
	succeed(t, stalled.Send(&lacunav1.UploadRequest{Data: randomBytes(3 << 20)}))
	go func() {
		for trickling.Send(&lacunav1.UploadRequest{Data: []byte("x")}) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	conn := sure(net.Dial("tcp", d.HTTPAddr))
	defer conn.Close()
	fmt.Fprintf(conn, "POST /api/v1/tenants/default/blobs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: 9000000\r\n\r\n", d.AdminToken)
	sure(conn.Write(randomBytes(3 << 20)))

	for _, upload := range []grpc.ClientStream{silent, stalled, trickling} {
		wantOverload(t, upload.RecvMsg(new(lacunav1.UploadResponse)), "limits.slow_client")
	}
	wantText(t, string(sure(io.ReadAll(conn))), "limits.slow_client")
	waitUntil(t, "the calls have ended", func() bool { return gaugeOf(t, d, "calls_open") == "0" })
}

func TestAnUploadIsNotBlamedForASlowDisk(t *testing.T) {
	t.Parallel()
	const patience = 2 * time.Second
	var once sync.Once
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.Limits.SlowClient = config.Duration(patience)
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if op.Action == durable.Write && strings.Contains(op.Path, "/large/") {
				once.Do(func() { time.Sleep(patience * 3 / 2) })
			}
			return do()
		}
	})
	httpAs(t, d, d.AdminToken).want(http.StatusOK, "POST", "blobs", string(randomBytes(8<<20)))
}

func TestABodyThatComesSlowlyHoldsUpNoOtherTenant(t *testing.T) {
	t.Parallel()
	n := startNeighbours(t, func(l *config.Limits) { l.SlowClient = config.Duration(20 * time.Second) })
	for _, start := range []string{"Transfer-Encoding: chunked\r\n\r\nfffff\r\n", "Content-Length: 20000000\r\n\r\n"} {
		conn := sure(net.Dial("tcp", n.HTTPAddr))
		defer conn.Close()
		fmt.Fprintf(conn, "POST /api/v1/tenants/heavy/facts HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\n%s%s", n.heavyToken, start, strings.Repeat(" ", 40<<10))
	}
	waitUntil(t, "both have shown their credential", func() bool {
		return strings.Contains(httpAs(t, n.Daemon, "").do("GET", "/metrics", "").body, `code="OK",method="AdminService/GetStatus"} 2`)
	})
	body := fmt.Sprintf(`{"facts":[{"stream":"s","type":"t","payload_json":%q}]}`, strings.Repeat("x", 200<<10))
	caller := httpAs(t, n.Daemon, n.lightToken)
	for _, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} { // the second has no length
		response, err := caller.client.Do(caller.request("POST", "/api/v1/tenants/light/facts", reader))
		succeed(t, err)
		answer := sure(io.ReadAll(response.Body))
		succeed(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			t.Errorf("%s: %s", response.Status, answer)
		}
	}
}

func TestLargeFactsThatNobodyTakesAreBoundedAndHoldUpNoOtherTenant(t *testing.T) {
	t.Parallel()
	const inFlight, calls = 12, 48
	content := randomBytes(900 << 10)
	for name, ask := range map[string]func(context.Context, *grpc.ClientConn, *lacunav1.GetRequest) error{
		"gets": func(ctx context.Context, conn *grpc.ClientConn, get *lacunav1.GetRequest) error {
			return sure(conn.NewStream(ctx, &grpc.StreamDesc{}, lacunav1.LedgerService_Get_FullMethodName)).SendMsg(get)
		},
		"pipes": func(ctx context.Context, conn *grpc.ClientConn, get *lacunav1.GetRequest) error {
			call := &lacunav1.Call{Request: &lacunav1.Call_Get{Get: get}}
			return sure(lacunav1.NewLedgerServiceClient(conn).Pipe(ctx)).Send(&lacunav1.PipeRequest{Calls: []*lacunav1.Call{call}})
		},
	} {
		for _, cancels := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " cancelled ", cancels), func(t *testing.T) {
				t.Parallel()
				n := startNeighbours(t, func(l *config.Limits) {
					l.InFlightMiB = inFlight
					if !cancels {
						l.SlowClient = config.Duration(3 * time.Second)
					}
				})
				getOf := func(token string) *lacunav1.GetRequest {
					appended := sure(n.client(token).Append(t.Context(), batchOf(ledgertest.Fact("s", string(content)))))
					return &lacunav1.GetRequest{Seq: appended.GetReceipts()[0].GetSeq(), Payload: true}
				}
				heavyGet, lightGet := getOf(n.heavyToken), getOf(n.lightToken)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				stalled := n.Conn(n.heavyToken, grpc.WithStaticStreamWindowSize(64<<10))
				for range calls {
					succeed(t, ask(ctx, stalled, heavyGet))
				}
				waitUntil(t, "the responses are counted", func() bool { return bytesIn(t, n.Daemon, "unsent_bytes") > 4*len(content) })
				sure(n.client(n.lightToken).Get(patiently(t), lightGet))
				if unsent := bytesIn(t, n.Daemon, "unsent_bytes"); unsent > inFlight<<20*2/3 {
					t.Errorf("%d bytes wait for the client", unsent)
				}
				if cancels {
					cancel()
				}
				waitUntil(t, "nothing is counted", func() bool { return gaugeOf(t, n.Daemon, "unsent_bytes") == "0" })
			})
		}
	}
}

func TestManyLargeFactsAtOnceAllArrive(t *testing.T) {
	t.Parallel()
	aloneAndThroughAFollower(t, func(o *server.Options) { o.Config.Limits.InFlightMiB = 6 }, checkThatManyLargeFactsArrive)
}

func checkThatManyLargeFactsArrive(t *testing.T, d *servertest.Daemon) {
	client, content := d.Ledger(), randomBytes(900<<10)
	seq := sure(client.Append(t.Context(), batchOf(ledgertest.Fact("s", string(content))))).GetReceipts()[0].GetSeq()
	get := &lacunav1.GetRequest{Seq: seq, Payload: true}
	const calls = 24
	var callers sync.WaitGroup
	pipe := sure(client.Pipe(t.Context()))
	for range calls {
		call := &lacunav1.Call{Request: &lacunav1.Call_Get{Get: get}}
		succeed(t, pipe.Send(&lacunav1.PipeRequest{Calls: []*lacunav1.Call{call, call}}))
		callers.Go(func() {
			if got, err := client.Get(t.Context(), get); !bytes.Equal(got.GetEntry().GetPayload().GetData(), content) {
				t.Errorf("a call got other content, or %v", err)
			}
		})
	}
	for heard := 0; heard < 2*calls; {
		for _, result := range sure(pipe.Recv()).GetResults() {
			heard++
			if !bytes.Equal(result.GetGet().GetEntry().GetPayload().GetData(), content) {
				t.Errorf("the pipe got other content, or %v", result.GetFailure())
			}
		}
	}
	callers.Wait()
}

func TestStalledReadersOfOneTenantDoNotCostAnotherItsStream(t *testing.T) {
	t.Parallel()
	n := startNeighbours(t, func(l *config.Limits) { l.InFlightMiB = 6 })
	reader := func(token string) func() lacunav1.LedgerService_ReadClient {
		for range 4 {
			sure(n.client(token).Append(t.Context(), batchOf(ledgertest.Fact("s", string(randomBytes(900<<10))))))
		}
		slow := n.client(token, grpc.WithStaticStreamWindowSize(64<<10))
		return func() lacunav1.LedgerService_ReadClient {
			return sure(slow.Read(t.Context(), &lacunav1.ReadRequest{Payloads: true}))
		}
	}
	readHeavy, readLight := reader(n.heavyToken), reader(n.lightToken)
	patient := readLight()
	waitUntil(t, "the reader has stalled", func() bool { return gaugeOf(t, n.Daemon, "unsent_bytes") != "0" })
	for range 12 {
		readHeavy()
	}
	waitUntil(t, "some are ended", func() bool {
		return strings.Contains(httpAs(t, n.Daemon, "").do("GET", "/metrics", "").body, `code="ResourceExhausted",method="LedgerService/Read"`)
	})
	_, err := pagesOf(patient, nil)
	succeed(t, err)
}

func TestDisclosuresTakeTurnsAndAStalledOneGivesWay(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.SlowClient = config.Duration(time.Second) })
	seq := sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", string(randomBytes(900<<10)))))).GetReceipts()[0].GetSeq()
	slow := lacunav1.NewAuditServiceClient(d.Conn(d.AdminToken, grpc.WithStaticStreamWindowSize(64<<10)))
	const calls = 5
	var streams []lacunav1.AuditService_DiscloseClient
	for range calls {
		stream := sure(slow.Disclose(patiently(t), &lacunav1.DiscloseRequest{Seq: seq}))
		sure(stream.Header()) // it comes with the first part
		streams = append(streams, stream)
	}
	whole := 0
	for _, stream := range streams {
		if _, err := pagesOf(stream, nil); status.Code(err) == codes.OK {
			whole++
		} else {
			wantOverload(t, err, "limits.slow_client")
		}
	}
	if whole == 0 || whole > 2 {
		t.Errorf("%d of %d disclosures were in memory at once", whole, calls)
	}
}

func TestABatchOfManyNamesIsLetInAlone(t *testing.T) {
	t.Parallel()
	links := make([]uint64, chain.MaxLinks)
	for name, widen := range map[string]func(f *lacunav1.NewFact, i int){
		"names": func(f *lacunav1.NewFact, i int) {
			for j := range chain.MaxSubjects {
				f.Subjects = append(f.Subjects, fmt.Sprint(i, "-", j))
			}
		},
		"links": func(f *lacunav1.NewFact, _ int) { f.DerivedFrom = links },
	} {
		t.Run(name, func(t *testing.T) {
			n := startNeighbours(t, func(l *config.Limits) { l.InFlightMiB = 6 })
			client := n.client(n.heavyToken)
			source := sure(client.Append(t.Context(), batchOf(ledgertest.Fact("s", "x")))).GetReceipts()[0].GetSeq()
			for i := range links {
				links[i] = source
			}
			batch := batchOf()
			for i := range 250 {
				batch.Facts = append(batch.Facts, ledgertest.Fact("s", "x"))
				widen(batch.Facts[i], i)
			}
			resume := n.stopHeavyDisk(t)
			var callers sync.WaitGroup
			defer callers.Wait()
			defer resume()
			send := func() {
				if _, err := client.Append(context.WithoutCancel(t.Context()), batch); err != nil {
					t.Error(err)
				}
			}
			callers.Go(send)
			<-n.stuck
			callers.Go(send)
			for range 3 { // a batch is counted for a moment as it arrives
				time.Sleep(100 * time.Millisecond)
				waitUntil(t, "the second batch waits", func() bool { return bytesIn(t, n.Daemon, "arriving_bytes") >= batch.SizeVT() })
			}
		})
	}
}

func TestLargeFactsThatNoHTTPClientTakesAreBounded(t *testing.T) {
	t.Parallel()
	if limits, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_wmem"); !bytes.HasSuffix(limits, []byte("\t4194304\n")) {
		t.Skip("the kernel may take the largest response whole")
	}
	const calls = 12
	n := startNeighbours(t, func(l *config.Limits) { l.InFlightMiB = 48 })
	content := randomBytes(1 << 20)
	upload := func() string {
		stream := sure(n.client(n.heavyToken).Upload(t.Context()))
		succeed(t, stream.Send(&lacunav1.UploadRequest{Data: content}))
		return sure(stream.CloseAndRecv()).GetRef()
	}
	fact := &lacunav1.NewFact{Stream: "s", Type: "t", PayloadRef: upload(), ViewRef: upload(), ProjectionRef: upload()}
	seq := sure(n.client(n.heavyToken).Append(t.Context(), batchOf(fact))).GetReceipts()[0].GetSeq()

	answered := make(chan net.Conn, calls)
	for range calls {
		conn := sure(net.Dial("tcp", n.HTTPAddr))
		defer conn.Close()
		succeed(t, conn.(*net.TCPConn).SetReadBuffer(16<<10))
		fmt.Fprintf(conn, "GET /api/v1/tenants/heavy/entries/%d?payload=true&context=true HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\n\r\n", seq, n.heavyToken)
		go func() {
			start := make([]byte, len("HTTP/1.1 200"))
			if _, err := io.ReadFull(conn, start); err == nil && string(start) == "HTTP/1.1 200" {
				answered <- conn
			}
		}()
	}
	waitUntil(t, "each fact has been read", func() bool {
		return len(answered) > 0 && bytesIn(t, n.Daemon, `calls_total{code="OK",method="LedgerService/Get"}`) >= calls
	})
	time.Sleep(500 * time.Millisecond) // without it the test may prove less, and still passes
	if len(answered) == calls {
		t.Error("every response is in memory at once")
	}
	for range calls {
		succeed(t, (<-answered).Close()) // which makes room for the next
	}
}

func TestTheCallsThatWaitInAPipeCountAsUnsent(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.InFlightMiB = 6 })
	get := &lacunav1.Call{Request: &lacunav1.Call_Get{Get: new(lacunav1.GetRequest)}}
	request := &lacunav1.PipeRequest{Calls: slices.Repeat([]*lacunav1.Call{get}, 20_000)}
	slow := lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken, grpc.WithStaticStreamWindowSize(64<<10)))
	pipe := sure(slow.Pipe(t.Context()))
	const requests = 4
	for range requests {
		succeed(t, pipe.Send(request))
	}
	// The one response that is being sent has at most 256 KiB.
	waitUntil(t, "the calls are counted", func() bool { return bytesIn(t, d, "unsent_bytes") > 1<<20 })
	for heard := 0; heard < requests*len(request.Calls); {
		heard += len(sure(pipe.Recv()).GetResults())
	}
	waitUntil(t, "nothing is counted", func() bool { return gaugeOf(t, d, "unsent_bytes") == "0" })
}

// gRPC queues a stream's first page at once, so a short stream ends while its client has read nothing.
func TestShortStreamsThatNobodyReadsAreBounded(t *testing.T) {
	t.Parallel()
	const calls = 24
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.InFlightMiB = 6 })
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", string(randomBytes(900<<10))))))
	slow := lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken, grpc.WithStaticStreamWindowSize(64<<10)))
	read := func(client lacunav1.LedgerServiceClient) lacunav1.LedgerService_ReadClient {
		stream := sure(client.Read(t.Context(), &lacunav1.ReadRequest{Payloads: true}))
		sure(stream.Header())
		waitUntil(t, "its handler has returned", func() bool { return gaugeOf(t, d, "calls_open") == "0" })
		return stream
	}
	var streams []lacunav1.LedgerService_ReadClient
	for range calls {
		streams = append(streams, read(slow))
	}
	sure(pagesOf(read(d.Ledger()), nil))

	queued := 0
	for _, stream := range streams {
		if _, err := pagesOf(stream, nil); err != nil {
			wantOverload(t, err, "too slowly")
		} else {
			queued++
		}
	}
	if queued == 0 || queued > 6 {
		t.Errorf("%d of %d pages were in memory at once", queued, calls)
	}
	for range calls {
		sure(pagesOf(read(slow), nil))
	}
}
