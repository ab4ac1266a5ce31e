package server_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// withEachText returns, by field, a request that has a text in just that one of all its fields for text.
func withEachText(text string) map[string][]*lacunav1.AppendRequest {
	requests, value := map[string][]*lacunav1.AppendRequest{}, protoreflect.ValueOfString(text)
	fresh := func(field string) *lacunav1.AppendRequest {
		request := batchOf(ledgertest.Fact("s", ""))
		requests[field] = append(requests[field], request)
		return request
	}
	for _, part := range []func(*lacunav1.AppendRequest) protoreflect.Message{
		(*lacunav1.AppendRequest).ProtoReflect,
		func(r *lacunav1.AppendRequest) protoreflect.Message { return r.GetFacts()[0].ProtoReflect() },
	} {
		fields := part(batchOf(new(lacunav1.NewFact))).Descriptor().Fields()
		for i := range fields.Len() {
			f, plain := fields.Get(i), protoreflect.ValueOfString("plain")
			switch name := string(f.Name()); {
			case f.IsMap():
				part(fresh(name)).Mutable(f).Map().Set(value.MapKey(), plain)
				part(fresh(name)).Mutable(f).Map().Set(plain.MapKey(), value)
			case f.Kind() != protoreflect.StringKind:
			case f.IsList():
				part(fresh(name)).Mutable(f).List().Append(value)
			default:
				part(fresh(name)).Set(f, value)
			}
		}
	}
	return requests
}

func TestTextThatIsNotUTF8IsRefusedInEveryFieldAndSparesOtherCalls(t *testing.T) {
	d := servertest.Start(t)
	// Unlike gRPC's own codec, this one sends such text.
	client := lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken, grpc.WithDefaultCallOptions(grpc.ForceCodecV2(lacunav1.Codec{}))))
	for field, requests := range withEachText("a\xff") {
		want := codes.InvalidArgument
		if field == "tenant" {
			want = codes.NotFound
		}
		for _, request := range requests {
			_, err := client.Append(t.Context(), request)
			if violations := detailOf[*errdetails.BadRequest](err).GetFieldViolations(); field == "tenant" {
				wantRefusal(t, err, want, lacunav1.ReasonNotFound)
			} else if len(violations) != 1 || !strings.HasSuffix(violations[0].GetField(), field) {
				t.Errorf("%s: %v", field, err)
			}
			results := piped(t, client, []*lacunav1.Call{appendCall(0, request), appendCall(1, batchOf(ledgertest.Fact("s", "x")))})
			if codes.Code(results[0].GetFailure().GetCode()) != want || results[1].GetAppend() == nil {
				t.Errorf("%s in a pipe: %v", field, results)
			}
		}
	}
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // which empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A request's strings point into the whole of it, and its budget goes before the results are sent.
func TestAPipeThatWaitsForItsClientKeepsNothingOfTheRequest(t *testing.T) {
	const size = 15 << 20
	stale := ledgertest.Fact("s", "x")
	stale.ExpectedRevision = new(uint64(7))
	named := getCall(0, 0)
	named.GetGet().Tenant = datadir.DefaultTenant
	for name, call := range map[string]*lacunav1.Call{
		"an append's tenant": appendCall(0, &lacunav1.AppendRequest{Tenant: datadir.DefaultTenant, Facts: []*lacunav1.NewFact{ledgertest.Fact("s", "x")}}),
		"a get's tenant":     named,
		"a stale revision":   appendCall(0, batchOf(stale)),
		"a refused call":     appendCall(0, &lacunav1.AppendRequest{AfterId: "a", Facts: []*lacunav1.NewFact{ledgertest.Fact("s", "x")}}),
	} {
		t.Run(name, func(t *testing.T) {
			d := servertest.Start(t)
			large := sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("large", string(randomBytes(300<<10)))))).GetReceipts()[0].GetSeq()
			slow := lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken, grpc.WithStaticStreamWindowSize(64<<10)))
			stream, before := sure(slow.Pipe(t.Context())), liveHeap()
			calls := slices.Repeat([]*lacunav1.Call{getCall(1, large)}, 8)
			succeed(t, stream.Send(&lacunav1.PipeRequest{Calls: append(calls, call, appendCall(2, batchOf(&lacunav1.NewFact{Payload: make([]byte, size)})))}))
			waitUntil(t, "the pipe has stalled", func() bool { return gaugeOf(t, d, "unsent_bytes") != "0" })
			if kept := liveHeap() - before; kept > size*2/3 {
				t.Errorf("%d MiB are kept", kept>>20)
			}
		})
	}
}
