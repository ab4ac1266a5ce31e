package erasure_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAClockThatWasAheadEndsNoProtectionAndMakesNothingDue(t *testing.T) {
	const day = 24 * time.Hour
	b := newBench(t, erasure.Options{})
	b.rule("tax", "noted", 365*day, 0)
	b.rule("brief", "login", 0, 90*day)
	kept := b.add(fact("s", "x"))
	early := b.add(&lacunav1.NewFact{Stream: "s", Type: "login"})
	b.elapsed.Store(int64(400 * day))
	late := b.add(&lacunav1.NewFact{Stream: "s", Type: "login"})
	b.elapsed.Store(int64(day))

	_, err := b.try(&request{Facts: kept}, "")
	wantRule(t, err, chain.RuleRetention)
	b.erase(&request{RetentionPolicy: "brief"})
	b.wantErased()
	b.erase(&request{Facts: late}) // an erase_after rule protects nothing
	b.elapsed.Store(int64(366 * day))
	b.erase(&request{Facts: kept})
	b.erase(&request{RetentionPolicy: "brief"})
	b.wantErased(slices.Concat(kept, early, late)...)
}

func TestAPlanIsStaleOnceItWouldLeaveMoreBehind(t *testing.T) {
	for _, during := range []bool{false, true} {
		b := newBench(t, erasure.Options{})
		req := &request{Facts: b.add(fact("s", "x"))}
		token := must(b.Plan(ctx, req)).GetToken()
		derive := func() { b.add(derived(req.GetFacts()...)) }
		if during {
			b.onClock.Store(&derive)
		} else {
			derive()
		}
		if _, err := b.try(req, token); !errors.Is(err, fault.ErrStale) {
			t.Errorf("during the order: %v: got %v", during, err)
		}
		b.wantErased()
	}
}

func TestTheReplySaysWhatTheChainSays(t *testing.T) {
	b := newBench(t, erasure.Options{})
	first := b.add(fact("s", "x", "Ada"))
	var later []uint64
	b.onClock.Store(new(func() {
		later = b.add(with(fact("s", "x", "Ada"), func(f *lacunav1.NewFact) { f.DerivedFrom = first }))
	}))
	plan := b.erase(&request{Facts: first}).GetPlan()
	if plan.GetNames() != 0 || plan.GetSurviving() != 1 || !slices.Equal(plan.GetLeftBehindSeqs(), later) || !b.knows("Ada") {
		t.Errorf("the reply has %v", plan)
	}
}

func TestOneRequestTakesSeveralNamesOrStreams(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(fact("a", "x", "Ada"), fact("b", "x", "Ada", "A. Byron"), fact("c", "x", "A. Byron"), fact("d", "x"), fact("e", "x"), fact("f", "x"))
	resp := b.erase(&request{Subject: "Ada", Subjects: []string{"A. Byron", "Ada", "Lovelace"}})
	if resp.GetPlan().GetNames() != 2 || !strings.Contains(strings.Join(resp.GetNotices(), "\n"), "no retained fact has: 1 of 4") {
		t.Errorf("got %v", resp)
	}
	if _, err := b.try(&request{Streams: []string{"d", "misspelt"}}, ""); !errors.Is(err, fault.ErrNotFound) {
		t.Errorf("got %v", err)
	}
	_, err := b.try(&request{Subjects: []string{"Bob", "Cy"}, Reason: "asked by Cy"}, "")
	wantField(t, err, "reason")
	b.erase(&request{Streams: []string{"e", "d"}})
	b.wantErased(seqs[:5]...)
}

func TestAnErasureOfATextTakesTheUploadsThatHoldIt(t *testing.T) {
	b := newBench(t, erasure.Options{})
	hers, shared, other := b.upload(false, []byte("about Ada")), b.upload(true, []byte("Ada too")), b.upload(false, []byte("about Bob"))
	if resp := b.erase(&request{Containing: "Ada"}); !resp.GetComplete() || resp.GetPlan().GetBlobs() != 2 {
		t.Errorf("got %v", resp)
	}
	for _, upload := range []*lacunav1.UploadResponse{hers, shared, other} {
		if _, _, err := b.l.Download(chain.Claim(upload.GetClaim())); (err == nil) != (upload == other) {
			t.Errorf("a download gave %v", err)
		}
	}
}

func TestLargePlansTakeTurnsAndSmallOnesNeverWait(t *testing.T) {
	turn := semaphore.NewWeighted(1)
	b := newBench(t, erasure.Options{LargePlans: turn})
	small := b.add(fact("small", "x"), fact("root", "x"))
	var many []*lacunav1.NewFact
	for range 3000 {
		many = append(many, with(fact("large", "x", "Ada"), func(f *lacunav1.NewFact) { f.DerivedFrom = small[1:] }))
	}
	b.add(many...)
	large := []*request{{Stream: "large"}, {Subject: "Ada"}, {Containing: "Ada"}, {Stream: "root"}, {Stream: "root", Cascade: true}}

	turn.TryAcquire(1) // as another tenant would
	for _, req := range large {
		waiting, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		if _, err := b.Plan(waiting, req); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v went out of turn: %v", req, err)
		}
		cancel()
	}
	b.erase(&request{Stream: "small"})
	turn.Release(1)
	for _, req := range large {
		must(b.Plan(ctx, req))
	}
	if b.erase(large[0]); !turn.TryAcquire(1) {
		t.Error("the turn was not given back")
	}
}

// failingFor is a store that cannot scrub one erasure.
type failingFor struct{ erasure atomic.Uint64 }

func (f *failingFor) Scrub(_ context.Context, erasure chain.Seq) (scrubbed, retired []string, _ error) {
	if f.erasure.CompareAndSwap(0, uint64(erasure)) || f.erasure.Load() == uint64(erasure) {
		return nil, nil, errors.New("out of reach")
	}
	return nil, nil, nil
}

func TestATargetIsNotCompleteWhileAnErasureThatMayHaveTakenPartOfItIsNot(t *testing.T) {
	for _, req := range []*request{{Subjects: []string{"Ada", "A. Byron"}}, {Containing: "letter"}, {Subject: "Ada"}} {
		b := newBench(t, erasure.Options{Copies: new(failingFor)})
		b.add(fact("s", "a letter", "Ada"), fact("s", "a letter", "A. Byron"))
		b.erase(&request{Subject: "Ada"})
		if req.GetSubject() != "" {
			b.add(fact("s", "x", "Ada")) // she returns, under a new blob
		}
		if resp := b.erase(req); resp.GetComplete() || !resp.GetErasure().GetComplete() {
			t.Errorf("%v gave %v", req, resp)
		}
	}
}
