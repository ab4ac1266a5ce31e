package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func getCall(tag, seq uint64) *lacunav1.Call {
	return &lacunav1.Call{Tag: tag, Request: &lacunav1.Call_Get{Get: &lacunav1.GetRequest{Seq: seq, Payload: true}}}
}

func appendCall(tag uint64, req *lacunav1.AppendRequest) *lacunav1.Call {
	return &lacunav1.Call{Tag: tag, Request: &lacunav1.Call_Append{Append: req}}
}

func TestRefusalsCanBeToldApartAndRepeatNoContent(t *testing.T) {
	const mark = "MARKED-CONTENT"
	d := servertest.Start(t)
	client := d.Ledger()
	fact := func(change func(*lacunav1.NewFact)) *lacunav1.NewFact {
		f := ledgertest.Fact("s", mark, mark)
		change(f)
		return f
	}
	good := func() *lacunav1.NewFact { return ledgertest.Fact("good", mark) }
	claim := sure(client.Append(t.Context(), batchOf(fact(func(f *lacunav1.NewFact) { f.Id = "taken" })))).GetReceipts()[0].GetClaim()

	for _, c := range []struct {
		req            *lacunav1.AppendRequest
		code           codes.Code
		reason, detail string
	}{
		{batchOf(), codes.InvalidArgument, lacunav1.ReasonInvalid, `field:"facts"`},
		{batchOf(good(), fact(func(f *lacunav1.NewFact) { f.Stream = "" })), codes.InvalidArgument, lacunav1.ReasonInvalid, `field:"facts[1].stream"`},
		{batchOf(fact(func(f *lacunav1.NewFact) { f.Type = mark + "@example.org" })), codes.InvalidArgument, lacunav1.ReasonInvalid, `field:"facts[0].type"`},
		{batchOf(good(), fact(func(f *lacunav1.NewFact) { f.ExpectedRevision = new(uint64(7)) })), codes.Aborted, lacunav1.ReasonStaleRevision, `"actual"`},
		{batchOf(fact(func(f *lacunav1.NewFact) { f.Id, f.Type = "taken", "other" })), codes.AlreadyExists, lacunav1.ReasonIDConflict, `"fact"`},
		{batchOf(fact(func(f *lacunav1.NewFact) { f.Supersedes = 99 })), codes.FailedPrecondition, lacunav1.ReasonRule, `"link"`},
		{batchOf(slices.Repeat([]*lacunav1.NewFact{{}}, lacunav1.MaxBatchFacts+1)...), codes.InvalidArgument, lacunav1.ReasonInvalid, "10000"},
		{batchOf(&lacunav1.NewFact{Subjects: make([]string, 2<<20)}), codes.InvalidArgument, lacunav1.ReasonInvalid, "fields"},
		{batchOf(slices.Repeat([]*lacunav1.NewFact{{Payload: make([]byte, 1<<20)}}, 16)...), codes.InvalidArgument, lacunav1.ReasonInvalid, "16777216"},
		{&lacunav1.AppendRequest{Proofs: true, Facts: slices.Repeat([]*lacunav1.NewFact{good()}, 33)}, codes.InvalidArgument, lacunav1.ReasonInvalid, `field:"proofs"`},
	} {
		_, err := client.Append(t.Context(), c.req)
		wantRefusal(t, err, c.code, c.reason)
		said := fmt.Sprint(err, status.Convert(err).Details())
		if wantText(t, said, c.detail); strings.Contains(said, mark) {
			t.Errorf("the refusal repeats content: %s", said)
		}
	}
	// Field 1 of an upload's response is bytes, and that of a request is a string.
	err := d.Conn(d.AdminToken).Invoke(t.Context(), lacunav1.LedgerService_Get_FullMethodName, &lacunav1.UploadResponse{Claim: []byte{0xff}}, new(lacunav1.GetResponse))
	wantRefusal(t, err, codes.InvalidArgument, lacunav1.ReasonInvalid)
	_, err = client.Get(t.Context(), &lacunav1.GetRequest{Seq: 2})
	wantRefusal(t, err, codes.NotFound, lacunav1.ReasonNotFound)

	erasure := &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Facts: []uint64{1}, Reason: "asked"}}
	sure(lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken)).ErasePayload(t.Context(), erasure))
	_, err = sure(client.Download(t.Context(), &lacunav1.DownloadRequest{Claim: claim})).Recv()
	if wantRefusal(t, err, codes.NotFound, lacunav1.ReasonErased); detailOf[*errdetails.ErrorInfo](err).GetMetadata()["erasure"] != "2" {
		t.Errorf("%v does not name the erasure", err)
	}
	if strings.Contains(d.Log(), mark) {
		t.Error("the log holds content")
	}
}

func TestAFullDiskIsNotAnOverload(t *testing.T) {
	var full atomic.Bool
	d := servertest.Start(t, func(o *server.Options) {
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if full.Load() && (op.Action == durable.Write || op.Action == durable.Create) {
				return syscall.ENOSPC
			}
			return do()
		}
	})
	full.Store(true)
	defer full.Store(false)
	_, err := d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "x")))
	if wantRefusal(t, err, codes.ResourceExhausted, lacunav1.ReasonDiskFull); detailOf[*errdetails.RetryInfo](err) != nil {
		t.Error("a full disk invites a retry")
	}
}

func TestAPanicCostsOneCall(t *testing.T) {
	var broken atomic.Bool
	d := servertest.Start(t, func(o *server.Options) {
		o.Now = func() time.Time {
			if inUpload() && broken.Swap(false) {
				panic("MARKED-CONTENT")
			}
			return time.Now()
		}
	})
	broken.Store(true)
	caller := httpAs(t, d, d.AdminToken)
	wantText(t, caller.want(500, "POST", "blobs", "x").body, lacunav1.ReasonInternal)
	caller.want(200, "POST", "blobs", "x")
	if wantText(t, d.Log(), "panic"); strings.Contains(d.Log(), "MARKED") {
		t.Error("the log holds the value of the panic")
	}
}

func inUpload() bool { return bytes.Contains(debug.Stack(), []byte("ledgerService.Upload")) }

func TestContentOfEverySizeComesBack(t *testing.T) {
	client := servertest.Start(t).Ledger()
	const chunk = 256<<10 - 64
	for _, size := range []int{0, 1, chunk - 1, chunk, chunk + 1, 2 * chunk, 5 << 20} {
		content, upload := randomBytes(size), sure(client.Upload(t.Context()))
		succeed(t, upload.Send(new(lacunav1.UploadRequest)))
		for part := range slices.Chunk(content, 700<<10) {
			succeed(t, upload.Send(&lacunav1.UploadRequest{Data: part}))
		}
		parts, err := pagesOf(client.Download(t.Context(), &lacunav1.DownloadRequest{Claim: sure(upload.CloseAndRecv()).GetClaim()}))
		succeed(t, err)
		var got []byte
		for _, part := range parts {
			got = append(got, part.GetData()...)
		}
		if !bytes.Equal(got, content) || parts[0].GetSize() != uint64(size) {
			t.Errorf("%d bytes came back as %d", size, len(got))
		}
	}
}

// piped sends each group of calls as one request, and returns the results by tag.
func piped(t *testing.T, client lacunav1.LedgerServiceClient, requests ...[]*lacunav1.Call) map[uint64]*lacunav1.Result {
	stream := sure(client.Pipe(t.Context()))
	go func() {
		for _, calls := range requests {
			_ = stream.Send(&lacunav1.PipeRequest{Calls: calls}) // Recv reports a failure
		}
		_ = stream.CloseSend()
	}()
	results := map[uint64]*lacunav1.Result{}
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return results
		}
		succeed(t, err)
		for _, result := range response.GetResults() {
			if results[result.GetTag()] != nil {
				t.Errorf("call %d has two results", result.GetTag())
			}
			results[result.GetTag()] = result
		}
	}
}

func TestEachCallOfAPipeStandsAlone(t *testing.T) {
	d := servertest.Start(t)
	d.CreateTenant("other")
	fact := func() *lacunav1.NewFact { return ledgertest.Fact("s", "x") }
	results := piped(t, lacunav1.NewLedgerServiceClient(d.Conn(d.Token(writerRole))), nil, []*lacunav1.Call{
		appendCall(0, &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{fact()}, Proofs: true}),
		appendCall(1, batchOf(ledgertest.Fact("", "x"))),
		appendCall(2, &lacunav1.AppendRequest{Tenant: "other", Facts: []*lacunav1.NewFact{fact()}}),
		getCall(3, 0),
		{Tag: 4},
		appendCall(5, batchOf(fact())),
	})
	for tag, want := range []codes.Code{codes.OK, codes.InvalidArgument, codes.PermissionDenied, codes.PermissionDenied, codes.InvalidArgument, codes.OK} {
		if result := results[uint64(tag)]; result == nil || codes.Code(result.GetFailure().GetCode()) != want {
			t.Errorf("call %d gave %v, want %v", tag, result, want)
		}
	}
	if len(results[0].GetAppend().GetReceipts()[0].GetProof()) == 0 {
		t.Error("the receipt has no proof")
	}
	reader := lacunav1.NewLedgerServiceClient(d.Conn(d.Token(readerRole)))
	if result := piped(t, reader, []*lacunav1.Call{appendCall(0, batchOf(fact()))})[0]; codes.Code(result.GetFailure().GetCode()) != codes.PermissionDenied {
		t.Errorf("a reader's append gave %v", result)
	}
}

func TestAPipeAnswersEveryCallOnceInMessagesThatFit(t *testing.T) {
	client := servertest.Start(t).Ledger()
	large := randomBytes(lacunav1.MaxInline)
	sure(client.Append(t.Context(), batchOf(ledgertest.Fact("large", string(large)))))
	var reads []*lacunav1.Call
	requests := make([][]*lacunav1.Call, 200)
	for tag := range uint64(1000) {
		requests[tag%200] = append(requests[tag%200], appendCall(tag, batchOf(ledgertest.Fact("s", fmt.Sprint(tag)))))
	}
	for tag := range uint64(12) {
		reads = append(reads, getCall(1000+tag, 1))
	}
	results := piped(t, client, append(requests, reads)...)
	if len(results) != 1012 {
		t.Fatalf("%d results", len(results))
	}
	for tag, result := range results {
		want, got := large, result.GetGet()
		if tag < 1000 {
			want, got = fmt.Append(nil, tag), sure(client.Get(t.Context(), &lacunav1.GetRequest{Seq: result.GetAppend().GetReceipts()[0].GetSeq(), Payload: true}))
		}
		if !bytes.Equal(got.GetEntry().GetPayload().GetData(), want) {
			t.Fatalf("call %d has the result of another", tag)
		}
	}
}
