package erasure_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/owed"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// wantOwed asks the book that has followed the ledger, a new one as after a restart, and the list of erasures.
func (b *bench) wantOwed(count, free uint64) {
	b.t.Helper()
	var listed owed.Count
	for _, e := range must(b.Erasures(ctx, &lacunav1.ListErasuresRequest{Owed: true})).GetErasures() {
		listed.Owed += e.GetOwed()
		listed.Free += e.GetOwedFree()
	}
	for i, got := range []owed.Count{must(b.Owed().Total(ctx)), must(owed.NewBook(b.l.State).Total(ctx)), listed} {
		if got != (owed.Count{Owed: count, Free: free}) {
			b.t.Errorf("count %d is %+v, want %d owed and %d free", i, got, count, free)
		}
	}
}

func TestWhatAHoldKeptIsOneStepAwayWithoutHerName(t *testing.T) {
	b := newBench(t, erasure.Options{})
	hers := b.add(fact("s", "x", "Eve"))[0]
	score := b.add(derived(hers))[0]
	hold := b.hold(&lacunav1.PlaceHoldRequest{Facts: []uint64{score}})
	first := b.erase(&request{Subject: "Eve", Cascade: true, SkipHeld: true, Policy: "gdpr-17"}).GetErasure().GetSeq()
	later := b.add(derived(score))[0]
	b.wantOwed(1, 0)
	if notices := b.erase(&request{Subject: "Eve"}).GetNotices(); !strings.Contains(fmt.Sprint(notices), "erasures --owed") {
		t.Errorf("asking again says only %q", notices)
	}
	_, err := b.try(&request{Rest: first}, "")
	wantRule(t, err, chain.RuleHold)

	b.release(hold)
	b.wantOwed(1, 1)
	rest := must(b.Erase(ctx, tester, &request{Rest: first}, "")).GetErasure()
	b.wantErased(hers, score, later)
	b.wantOwed(0, 0)
	if rest.GetTarget() != entryv1.Target_TARGET_REST || rest.GetRestOf() != first || rest.GetPolicy() != "gdpr-17" {
		t.Errorf("got %v", rest)
	}
	for _, seq := range []uint64{first, rest.GetSeq()} {
		if again := b.erase(&request{Rest: seq}); !again.GetRepeated() || again.GetErasure().GetSeq() != rest.GetSeq() {
			t.Errorf("the rest of %d, again: %v", seq, again)
		}
	}
	if _, err := b.try(&request{Rest: hers}, ""); !errors.Is(err, fault.ErrNotFound) {
		t.Errorf("the rest of a fact: %v", err)
	}
	if _, err := b.try(&request{Rest: first, Origin: "lacuna/other"}, ""); err == nil {
		t.Error("a seq of another origin was taken")
	}
}

func TestADebtIsRecordedOnceAndCountedOnce(t *testing.T) {
	b := newBench(t, erasure.Options{})
	held := b.add(loan("1", "2"))
	b.hold(&lacunav1.PlaceHoldRequest{Facts: held})
	req := &request{Subject: zoe, SkipHeld: true}
	first := b.erase(req)
	size := b.l.Size()
	if again := b.erase(req); first.GetErasure().GetOwed() != 2 || !again.GetRepeated() || again.GetErasure().GetOwed() != 2 || b.l.Size() != size {
		t.Errorf("got %v, and then %v", first, again)
	}
	b.add(fact("s", "x", zoe))
	second := b.erase(req).GetErasure()
	b.wantOwed(2, 0)
	if e := must(b.Erasure(ctx, chain.Seq(first.GetErasure().GetSeq()))); e.GetOwed() != 0 || e.GetOwedLater() != 2 || second.GetOwed() != 2 {
		t.Errorf("got %v and %v", e, second)
	}
}

func TestWhatARuleKeptIsFreeWhenItsPeriodEnds(t *testing.T) {
	b := newBench(t, erasure.Options{})
	rule := &entryv1.Retention{Policy: "tax", Type: "noted", KeepForSeconds: 3600, FromType: "closed"}
	must(b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule}))
	seq := b.add(loan("1", "2"))[0]
	first := b.erase(&request{Subject: zoe, SkipHeld: true}).GetErasure().GetSeq()
	b.elapsed.Add(int64(2 * time.Hour))
	b.wantOwed(2, 0)
	b.add(&lacunav1.NewFact{Stream: "loan", Type: "closed"})
	b.elapsed.Add(int64(time.Hour - 1))
	b.wantOwed(2, 0)
	b.elapsed.Add(1)
	b.wantOwed(2, 2)
	hold := b.hold(&lacunav1.PlaceHoldRequest{Subject: bob})
	b.wantOwed(2, 0)
	b.release(hold)

	// A fact that came since is no part of the rest, and needs her name.
	later := b.add(fact("s", "later", zoe))[0]
	b.erase(&request{Rest: first})
	b.wantReads(seq, `{"amount":120,"borrower":"bob@example.org","guarantor":null,"note":2}`)
	if b.wantOwed(1, 0); !slices.Equal(liveSubjects(b.get(later)), []string{zoe}) {
		t.Errorf("the later fact is %v", b.get(later))
	}
}

func TestARetentionRunOwesNothing(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.rule("brief", "noted", 0, time.Second)
	b.hold(&lacunav1.PlaceHoldRequest{Facts: b.add(fact("s", "x"), fact("s", "x"))[:1]})
	b.elapsed.Add(int64(time.Hour))
	run := b.erase(&request{RetentionPolicy: "brief"}).GetErasure().GetSeq()
	b.wantOwed(0, 0)
	_, err := b.try(&request{Rest: run}, "")
	wantField(t, err, "rest")
}

func TestADebtLongerThanOneEntry(t *testing.T) {
	b := newBench(t, erasure.Options{})
	var seqs []uint64
	for range 10 {
		facts := make([]*lacunav1.NewFact, 1000)
		for i := range facts {
			facts[i] = fact("s", "x")
		}
		seqs = append(seqs, b.add(facts...)...)
	}
	hold := b.hold(&lacunav1.PlaceHoldRequest{Stream: "s"})
	first := b.erase(&request{Stream: "s", SkipHeld: true}).GetErasure().GetSeq()
	if b.wantOwed(10_000, 0); b.get(first).GetRecord().GetErasure().GetRemaining() == 0 {
		t.Fatal("it fits one entry")
	}
	b.release(hold)
	// With nothing new, a count reads nothing.
	b.wantOwed(10_000, 10_000)
	if allocations := testing.AllocsPerRun(5, func() { must(b.Owed().Total(ctx)) }); allocations > 100 {
		t.Errorf("a count takes %v allocations", allocations)
	}
	_, err := b.try(&request{Rest: first, Others: leave}, "")
	wantField(t, err, "others")
	b.erase(&request{Rest: first})
	b.wantErased(seqs...)
	b.wantOwed(0, 0)
}

func TestPeopleWhoShareFactsAreErasedAtOnce(t *testing.T) {
	b := newBench(t, erasure.Options{})
	for range 20 {
		seqs := b.add(loan("1", "2"), loan("3", "4"))
		hold := b.hold(&lacunav1.PlaceHoldRequest{Facts: seqs[1:]})
		both := func(erase func(name string)) {
			var erasers sync.WaitGroup
			for _, name := range []string{zoe, bob} {
				erasers.Go(func() { erase(name) })
			}
			erasers.Wait()
		}
		var firsts sync.Map
		both(func(name string) {
			firsts.Store(name, must(b.try(&request{Subject: name, SkipHeld: true}, "")).GetErasure().GetSeq())
		})
		b.wantOwed(4, 0)
		b.release(hold)
		both(func(name string) {
			first, _ := firsts.Load(name)
			must(b.try(&request{Rest: first.(uint64)}, ""))
		})
		b.wantOwed(0, 0)
		b.wantReads(seqs[0], `{"amount":120,"borrower":null,"guarantor":null,"note":2}`)
		b.wantReads(seqs[1], `{"amount":120,"borrower":null,"guarantor":null,"note":4}`)
		if b.knows(zoe) || b.knows(bob) {
			t.Fatal("a name is left")
		}
	}
}
