package snapshot_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (s *site) record(record *entryv1.Record) uint64 {
	return uint64(must(s.Record(ctx, tester, records.Draft{Record: record, Reason: "case 41"})).Seq)
}

func (s *site) ask(request *entryv1.Request) *entryv1.Approval {
	request.ExpiresAt = timestamppb.New(time.Now().Add(time.Hour))
	seq := s.record(&entryv1.Record{Kind: &entryv1.Record_Request{Request: request}})
	return &entryv1.Approval{Request: seq, By: &entryv1.Principal{Name: "second", Source: entryv1.Source_SOURCE_TOKEN}}
}

func (s *site) rule(rule *entryv1.Retention) uint64 {
	return s.record(&entryv1.Record{Kind: &entryv1.Record_Retention{Retention: rule}})
}

// eraseEntry orders the erasure of one entry without a plan, and has the store scrubbed.
func (s *site) eraseEntry(seq chain.Seq, approval *entryv1.Approval) {
	e := must(s.Entry(seq))
	erased := &entryv1.Erased{Seq: uint64(seq), Record: !e.IsFact()}
	for _, id := range e.OwnBlobs() {
		erased.Blobs = append(erased.Blobs, id.Proto())
	}
	order := &entryv1.Erasure{Target: entryv1.Target_TARGET_FACTS, DecidedBy: tester.Proto(), Entries: []*entryv1.Erased{erased}, Approval: approval}
	check(s.Shred(ctx, must(s.Order(ctx, tester, records.Order{Basis: s.Past(), Erasure: order}))))
	check(s.Follow(ctx))
}

func TestARequestThatWasDecidedLaterDoesNotWaitAgain(t *testing.T) {
	s, source := newSite(t)
	fact := s.add("a")
	hold := s.hold(&lacunav1.PlaceHoldRequest{Stream: "b"})
	rule := s.rule(&entryv1.Retention{Policy: "tax", Type: "invoice", KeepForSeconds: 1e6})
	weaker := &entryv1.Retention{Policy: "tax", Type: "offer", KeepForSeconds: 1}
	toErase := s.ask(&entryv1.Request{Erasure: true})
	toEraseLost := s.ask(&entryv1.Request{Erasure: true})
	toReject := s.ask(&entryv1.Request{Erasure: true})
	toRelease := s.ask(&entryv1.Request{Release: &entryv1.Release{Hold: hold}})
	toRepeal := s.ask(&entryv1.Request{Repeal: &entryv1.Repeal{Rule: rule}})
	toWeaken := s.ask(&entryv1.Request{Retention: weaker})
	waiting := s.ask(&entryv1.Request{Erasure: true})
	other := s.add("a")
	words := s.secrets(chain.Seq(toReject.GetRequest()))
	taken := s.snapshot()

	s.eraseEntry(fact, toErase)
	s.eraseEntry(s.add("a"), toEraseLost)
	s.eraseEntry(other, s.ask(&entryv1.Request{Erasure: true}))
	s.record(&entryv1.Record{Kind: &entryv1.Record_Release{Release: &entryv1.Release{Hold: hold, Approval: toRelease}}})
	s.record(&entryv1.Record{Kind: &entryv1.Record_Repeal{Repeal: &entryv1.Repeal{Rule: rule, Approval: toRepeal}}})
	s.rule(&entryv1.Retention{Policy: "tax", Type: "offer", KeepForSeconds: 1, Approval: toWeaken})
	s.record(&entryv1.Record{Kind: &entryv1.Record_Rejection{Rejection: &entryv1.Rejection{Request: toReject.GetRequest()}}})
	s.eraseEntry(chain.Seq(toReject.GetRequest()), nil)

	r := restoresAs(t, source, "", s)
	standing := r.Standing()
	if requests := standing.Requests(); len(requests) != 1 || uint64(requests[0].Seq) != waiting.GetRequest() {
		t.Errorf("%d requests wait", len(requests))
	}
	if len(standing.Holds()) != 0 || len(standing.Retentions()) != 1 || found(filesUnder(r.where.KeysDir), words) > 0 {
		t.Errorf("a request's words are back, or in force are %v and %v", standing.Holds(), standing.Retentions())
	}
	var cited []uint64
	for e, err := range r.Entries(ctx, taken.Size, r.Size()) {
		check(err)
		if approval := chain.ApprovalOf(e.Record); approval.GetBy().GetName() == "second" {
			cited = append(cited, approval.GetRequest())
		}
	}
	want := []uint64{toErase.GetRequest(), 0, toRelease.GetRequest(), toRepeal.GetRequest(), toWeaken.GetRequest()}
	if !slices.Equal(cited, want) {
		t.Errorf("the approvals cite %v, want %v", cited, want)
	}
}

func TestAnErasurePassesARuleWhosePeriodBeganWithALostFact(t *testing.T) {
	s, source := newSite(t)
	rule := func(approval *entryv1.Approval) *entryv1.Retention {
		return &entryv1.Retention{Policy: "tax", Type: "noted", KeepForSeconds: 60, FromType: "closed", FromValidFrom: true, Approval: approval}
	}
	seq := s.rule(rule(s.ask(&entryv1.Request{Retention: rule(nil)})))
	gone, kept := s.add("loan-1"), s.add("loan-2")
	toRepeal := s.ask(&entryv1.Request{Repeal: &entryv1.Repeal{Rule: seq}})
	s.snapshot()
	closed := ledgertest.Fact("loan-1", "x")
	closed.Type = "closed"
	closed.ValidFrom = timestamppb.New(time.Now().Add(-time.Hour))
	ledgertest.Append(t, s.Ledger, closed)
	s.eraseEntry(gone, nil)

	if r := restoresAs(t, source, "", s); !r.isHeld(kept) || len(r.Standing().Retentions()) != 1 {
		t.Errorf("the rules are %v", r.Standing().Retentions())
	}
	// The rule has another seq there than the one that the request names.
	s.record(&entryv1.Record{Kind: &entryv1.Record_Repeal{Repeal: &entryv1.Repeal{Rule: seq, Approval: toRepeal}}})
	check(s.Follow(ctx))
	r, _ := restoreSite(t, source, restore.Options{Drill: true}, snapshot.Options{})
	if len(r.Standing().Retentions())+len(r.Standing().Requests()) > 0 {
		t.Errorf("in force are %v and %v", r.Standing().Retentions(), r.Standing().Requests())
	}
}
