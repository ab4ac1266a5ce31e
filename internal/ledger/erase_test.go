package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAnErasedFactKeepsItsPlaceAndItsTwinItsContent(t *testing.T) {
	l := ledgertest.New(t)
	ledgertest.Append(t, l, fact("s", "same", "alone", "both"), fact("s", "same", "both"))
	claim := chain.Claim(payload(l, 1).GetClaim())
	erasure := must(l.Order(ctx, tester, plan(l, 1)))

	// Markers come with the order, before any secret is gone.
	for range 2 {
		entries := read(t, l, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: "s"}, Payloads: true})
		if gone := entries[0]; chain.Seq(gone.GetErased().GetErasure()) != erasure || gone.GetPayload().Data != nil ||
			gone.GetPayload().GetSalt() != nil || gone.GetSubjects()[0].GetName()+gone.GetSubjects()[1].GetName() != "" {
			t.Errorf("the erased fact reads %v", gone)
		}
		if twin := entries[1]; string(twin.GetPayload().GetData()) != "same" || twin.GetSubjects()[0].GetName() != "both" {
			t.Errorf("its twin reads %v", twin)
		}
		var erased *fault.ErasedError
		if _, _, err := l.Download(claim); !errors.As(err, &erased) || erased.Erasure != erasure {
			t.Errorf("downloading it gave %v", err)
		}
		if _, known := l.Name("alone"); known {
			t.Error("its name can still be looked up")
		}
		if err := l.Shred(ctx, erasure); err != nil {
			t.Fatal(err)
		}
	}
	complete(t, l, erasure)

	again := ledgertest.Append(t, l, fact("s", "back", "alone"))
	if got := seqsOf(read(t, l, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: "alone"}})); !slices.Equal(got, again) {
		t.Errorf("a name that returns is linked to %v", got)
	}
	if status := l.Status(); status.Facts != 3 || status.Erased != 1 {
		t.Errorf("status %+v", status)
	}
}

func TestAPlanThatLaterEntriesOvertakeIsStale(t *testing.T) {
	l := ledgertest.New(t)
	ledgertest.Append(t, l, fact("s", "1", "a"), fact("s", "2", "b"), fact("s", "3"))
	strict, sparing := plan(l, 1), plan(l, 2)
	sparing.Spare = func(chain.BlobRef, chain.Seq) {}
	later := ledgertest.Append(t, l, fact("s", "4", "a", "b"))[0]
	if _, err := l.Order(ctx, tester, strict); !errors.Is(err, fault.ErrStale) {
		t.Errorf("shredding a name that was cited since gave %v", err)
	}
	complete(t, l, must(l.Order(ctx, tester, sparing)))
	if name := must(l.Get(later, query.Include{})).GetSubjects()[1]; name.GetName() != "b" {
		t.Errorf("a spared name reads %v", name)
	}

	held := plan(l, 3)
	must(l.Record(ctx, tester, records.Draft{Reason: "a dispute", Record: &entryv1.Record{Kind: &entryv1.Record_Hold{Hold: &entryv1.Hold{Stream: "s"}}}}))
	if _, err := l.Order(ctx, tester, held); err == nil || payload(l, 3).GetErased() != nil {
		t.Errorf("erasing under a hold that came after the plan gave %v", err)
	}
}

func TestALargeErasureSpansEntriesAndSurvivesARestart(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	var batch []*lacunav1.NewFact
	for i := range 4000 {
		batch = append(batch, fact("s", "x", fmt.Sprint("name ", i/2)))
	}
	seqs := ledgertest.Append(t, l, batch...)
	erasure := must(l.Order(ctx, tester, plan(l, seqs[1:]...)))
	if parts := l.Size() - erasure; parts < 3 {
		t.Errorf("it took %d entries", parts)
	}
	ledgertest.Close(t, l)

	l = ledgertest.Open(t, o)
	last := must(l.Entry(seqs[len(seqs)-1]))
	if !slices.Equal(l.Standing().Incomplete(), []chain.Seq{erasure}) || l.Blobs().HasSecret(last.Fact.Subjects[0].Number) {
		t.Error("the restart did not take the erasure up")
	}
	complete(t, l, erasure)
	if chain.Seq(payload(l, last.Seq).GetErased().GetErasure()) != erasure || l.Status().Erased != 3999 || payload(l, 1).GetErased() != nil {
		t.Errorf("the last fact reads %v, with status %+v", payload(l, last.Seq), l.Status())
	}
}

func TestASubscriberLearnsOfItsSubjectsErasureAfterResuming(t *testing.T) {
	l := ledgertest.New(t)
	catchUp := func(req *lacunav1.SubscribeRequest) (last *lacunav1.SubscribeResponse) {
		err := l.Subscribe(ctx, req, func(r *lacunav1.SubscribeResponse) error {
			last = r
			return context.Canceled
		})
		if !errors.Is(err, context.Canceled) || !last.GetCaughtUp() {
			t.Fatalf("got %v, %v", last, err)
		}
		return last
	}
	ledgertest.Append(t, l, fact("s", "1", "mine"), fact("s", "2", "other"), fact("s", "3", "other"))
	req := &lacunav1.SubscribeRequest{Filter: &lacunav1.Filter{Subject: "mine"}}
	first := catchUp(req)

	erasure := erase(t, l, 1, 2)
	erase(t, l, 3)
	returned := ledgertest.Append(t, l, fact("s", "4", "mine"))[0]
	req.From, req.SubjectNumbers = first.GetNext(), first.GetSubjectNumbers()
	entries := catchUp(req).GetEntries()
	if !slices.Equal(seqsOf(entries), []chain.Seq{erasure, returned}) {
		t.Fatalf("after resuming it got %v", entries)
	}
	if told := entries[0].GetRecord().GetErasure().GetEntries(); len(told) != 1 || told[0].GetSeq() != 1 {
		t.Errorf("it was told of %v", told)
	}
}
