package erasure_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ask records a request for an erasure, and returns an approval of it.
func (b *bench) ask(req *request) *entryv1.Approval {
	asked := &entryv1.Request{Erasure: true, ExpiresAt: timestamppb.New(b.l.Clock().Add(time.Hour))}
	words := must(protojson.Marshal(&lacunav1.ErasePayloadRequest{Erasure: req}))
	e := must(b.l.Record(ctx, tester, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Request{Request: asked}}, Reason: string(words)}))
	return &entryv1.Approval{Request: uint64(e.Seq), By: &entryv1.Principal{Name: "second", Source: entryv1.Source_SOURCE_TOKEN}}
}

func (b *bench) hasWords(a *entryv1.Approval) bool {
	return !b.l.Past().IsErased(chain.Seq(a.GetRequest()))
}

func TestApprovedErasureTakesTheWordsOfItsRequest(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(fact("s", "x", "Ada Byron"))
	req := &request{Subject: "Ada Byron", Reason: "case 7"}
	token := must(b.Plan(ctx, req)).GetToken()
	// The second finds nothing left to take, and is recorded all the same.
	for _, facts := range []uint64{1, 0} {
		approval := b.ask(req)
		e := must(b.EraseApproved(ctx, tester, req, token, approval)).GetErasure()
		if e.GetFacts() != facts || e.GetRequest() != approval.GetRequest() || e.GetApprovedBy().GetName() != "second" || b.hasWords(approval) {
			t.Errorf("got %v, and the request has its words: %v", e, b.hasWords(approval))
		}
		_, err := b.EraseApproved(ctx, tester, req, token, approval)
		wantRule(t, err, chain.RuleApproval)
	}
	b.wantErased(seqs...)
}

func TestShredRequest(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(fact("s", "x", "Ada Byron"))
	approval := b.ask(&request{Subject: "Ada Byron"})
	size := b.l.Size()
	for range 2 {
		if err := b.ShredRequest(ctx, chain.Seq(approval.GetRequest())); err != nil || b.hasWords(approval) || b.l.Size() != size+2 {
			t.Fatalf("%v; the ledger grew from %d to %d", err, size, b.l.Size())
		}
	}
	if e := must(b.Erasure(ctx, size)); e.GetTarget() != entryv1.Target_TARGET_REQUEST || !e.GetComplete() {
		t.Errorf("got %v", e)
	}
	if b.ShredRequest(ctx, chain.Seq(seqs[0])) == nil {
		t.Error("a fact passed for a request")
	}
	b.wantErased()
}
