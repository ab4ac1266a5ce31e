package server_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An office is a daemon as its officer sees it, through a stock client.
type office struct {
	*servertest.Daemon
	lacunav1.ComplianceServiceClient
	t *testing.T
}

func openOffice(t *testing.T, changes ...func(*server.Options)) office {
	d := servertest.Start(t, changes...)
	return office{d, lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken)), t}
}

func (o office) file(facts ...*lacunav1.NewFact) {
	o.t.Helper()
	if _, err := o.Ledger().Append(o.t.Context(), &lacunav1.AppendRequest{Facts: facts}); err != nil {
		o.t.Fatal(err)
	}
}

func pagesOf[T any](stream grpc.ServerStreamingClient[T], err error) (pages []*T, _ error) {
	for err == nil {
		var page *T
		if page, err = stream.Recv(); err == nil {
			pages = append(pages, page)
		}
	}
	if errors.Is(err, io.EOF) {
		return pages, nil
	}
	return pages, err
}

func TestLongComplianceAnswersReachAStockClient(t *testing.T) {
	const count = 600 // of 8 KiB each
	o, labels := openOffice(t), map[string]string{}
	for i := range 32 {
		labels[fmt.Sprint(i)] = strings.Repeat("x", 256)
	}
	facts := make([]*lacunav1.NewFact, count)
	for i := range facts {
		facts[i] = &lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte("needle"), Labels: labels}
	}
	o.file(facts...)

	for _, limit := range []uint64{0, 250} {
		var seqs []uint64
		for req := (&lacunav1.FindRequest{Text: "needle", Limit: limit}); req.GetFrom() <= count; {
			pages, err := pagesOf(o.Find(t.Context(), req))
			if err != nil {
				t.Fatal(err)
			}
			for _, page := range pages {
				for _, e := range page.GetEntries() {
					seqs = append(seqs, e.GetSeq())
				}
				req.From = page.GetNext()
			}
		}
		if len(seqs) != count || !slices.IsSorted(seqs) || len(slices.Compact(seqs)) != count {
			t.Errorf("with the limit %d, found %v", limit, seqs)
		}
	}

	pages, err := pagesOf(o.ExportFacts(t.Context(), &lacunav1.ExportFactsRequest{Stream: "s"}))
	exported := 0
	for _, page := range pages {
		exported += len(page.GetEntries())
	}
	if err != nil || exported != count || pages[0].GetExport() != count+1 {
		t.Errorf("exported %d: %v", exported, err)
	}

	const holds = 40 // of 16 KiB each
	for range holds {
		if _, err := o.PlaceHold(t.Context(), &lacunav1.PlaceHoldRequest{Stream: "s", Reason: strings.Repeat("x", lacunav1.MaxReasonSize)}); err != nil {
			t.Fatal(err)
		}
	}
	first, _ := o.ListHolds(t.Context(), &lacunav1.ListHoldsRequest{})
	rest, err := o.ListHolds(t.Context(), &lacunav1.ListHoldsRequest{After: first.GetNext()})
	if first.GetNext() == 0 || rest.GetNext() != 0 || len(first.GetHolds())+len(rest.GetHolds()) != holds {
		t.Errorf("pages of %d and %d holds: %v", len(first.GetHolds()), len(rest.GetHolds()), err)
	}
}

func TestComplianceRefusalsHaveTheirCodesAndRepeatNothing(t *testing.T) {
	const mark = "Marked Name"
	o := openOffice(t)
	o.file(&lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte(mark), Subjects: []string{mark}})
	erase := func(r *lacunav1.ErasureRequest, token string) error {
		_, err := o.ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: r, PlanToken: token})
		return err
	}
	want := func(code codes.Code, err error) {
		t.Helper()
		if status.Code(err) != code || strings.Contains(fmt.Sprint(err), mark) {
			t.Errorf("got %v, want %v", err, code)
		}
	}
	want(codes.InvalidArgument, erase(nil, ""))
	want(codes.InvalidArgument, erase(&lacunav1.ErasureRequest{Subject: mark, Reason: mark}, ""))
	want(codes.NotFound, erase(&lacunav1.ErasureRequest{Stream: mark, Reason: "r"}, ""))
	want(codes.Aborted, erase(&lacunav1.ErasureRequest{Subject: mark, Reason: "r"}, mark))
	_, err := pagesOf(o.ExportFacts(t.Context(), &lacunav1.ExportFactsRequest{Subject: mark + "x"}))
	want(codes.NotFound, err)
	_, err = pagesOf(o.Find(t.Context(), &lacunav1.FindRequest{Text: strings.Repeat(mark, 100)}))
	want(codes.InvalidArgument, err)
	_, err = pagesOf(o.GetCertificate(t.Context(), &lacunav1.GetCertificateRequest{Seq: 1}))
	want(codes.NotFound, err)
	_, err = o.SetRetention(t.Context(), &lacunav1.SetRetentionRequest{})
	want(codes.InvalidArgument, err)
	_, err = o.PlaceHold(t.Context(), &lacunav1.PlaceHoldRequest{Facts: []uint64{0}, Reason: mark})
	want(codes.FailedPrecondition, err)
	_, err = o.PlaceHold(t.Context(), &lacunav1.PlaceHoldRequest{Subject: mark, Reason: mark})
	want(codes.OK, err)
	want(codes.FailedPrecondition, erase(&lacunav1.ErasureRequest{Containing: mark, Reason: "r"}, ""))
	if strings.Contains(o.Log(), mark) {
		t.Error("the log has the name")
	}
}

func TestAnErasureWaitsForItsDeletionLedgerAcrossARestart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "deletions")
	if err := os.WriteFile(dir, nil, 0o600); err != nil { // no folder, so every write fails
		t.Fatal(err)
	}
	o := openOffice(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{"default": {DeletionLedger: config.DeletionLedger{Path: dir, Retention: config.Duration(time.Hour)}}}
	})
	o.file(&lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte("x")})
	req := &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Facts: []uint64{1}, Reason: "r"}}
	if resp, err := o.ErasePayload(t.Context(), req); err != nil || resp.GetComplete() || !strings.Contains(resp.GetErasure().GetTrouble(), "deletion ledger") {
		t.Fatalf("got %v, %v", resp, err)
	}
	o.Stop()
	if err := os.Remove(dir); err != nil {
		t.Fatal(err)
	}
	o.Restart()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		resp, err := lacunav1.NewComplianceServiceClient(o.Conn(o.AdminToken)).GetErasure(t.Context(), &lacunav1.GetErasureRequest{Seq: 2})
		if resp.GetErasure().GetRecorded() {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("got %v, %v", resp, err)
		}
	}
}
