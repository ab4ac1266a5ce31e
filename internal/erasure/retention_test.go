package erasure_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// validSince is a fact that became valid at an offset from the start of the bench's clock.
func validSince(offset time.Duration, f *lacunav1.NewFact) *lacunav1.NewFact {
	f.ValidFrom = timestamppb.New(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(offset))
	return f
}

func closing(stream string) *lacunav1.NewFact {
	return with(fact(stream, "closed"), func(f *lacunav1.NewFact) { f.Type = "closed" })
}

// eraseAfterAnHour gives the policy "loans" its rule for the facts that tests append.
func (b *bench) eraseAfterAnHour(fromValidFrom bool, fromType string) {
	rule := &entryv1.Retention{Policy: "loans", Type: "noted", EraseAfterSeconds: 3600, FromValidFrom: fromValidFrom, FromType: fromType}
	must(b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule}))
}

func loans() *request { return &request{RetentionPolicy: "loans"} }

func TestARunCountsFromValidFromOrElseFromRecordedTime(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.eraseAfterAnHour(true, "")
	seqs := b.add(validSince(10*time.Hour, fact("s", "future")), fact("s", "none"),
		validSince(-time.Hour, fact("s", "just due")), validSince(-100*365*24*time.Hour, fact("s", "before 1970")))
	must(b.try(loans(), must(b.Plan(ctx, loans())).GetToken()))
	b.wantErased(seqs[2], seqs[3])
	b.elapsed.Add(int64(time.Hour))
	b.erase(loans())
	b.wantErased(seqs[1:]...)
}

func TestARunCountsFromTheLastFactOfAType(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.eraseAfterAnHour(false, "closed")
	seqs := b.add(fact("open", "x"), fact("reopened", "x"), fact("done", "x"), closing("reopened"), closing("done"))
	b.elapsed.Add(int64(time.Hour))
	late := b.add(closing("reopened"), fact("done", "after the closing"))
	b.erase(loans())
	b.wantErased(seqs[2], late[1])

	// The fact that a period counts from may be erased itself.
	b.erase(&request{Facts: late[:1]})
	b.elapsed.Add(int64(time.Hour))
	b.erase(loans())
	b.wantErased(seqs[1], seqs[2], late[0], late[1])
}

func TestARunsPlanStaysConfirmableWhileOtherFactsFallDue(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.eraseAfterAnHour(true, "closed")
	b.rule("loans", "closed", 0, 90*time.Minute)
	seqs := b.add(fact("soon", "x"), fact("backdated", "x"), validSince(time.Minute, closing("soon")), closing("done"), fact("done", "x"))
	b.elapsed.Add(int64(time.Hour))
	plan := must(b.Plan(ctx, loans()))
	if again := must(b.Plan(ctx, loans())); plan.GetFacts() != 1 || again.GetToken() != plan.GetToken() {
		t.Fatalf("planned %v, and then %v", plan, again)
	}

	// Older facts fall due by the clock, under another rule and by a new fact; and a new fact is due at once.
	b.elapsed.Add(int64(time.Hour))
	b.add(validSince(-5*time.Hour, closing("backdated")), fact("done", "late"))
	must(b.try(loans(), plan.GetToken()))
	b.wantErased(seqs[4])
	if rest := must(b.Plan(ctx, loans())); rest.GetFacts() != 5 {
		t.Errorf("the next run takes %d facts, want 5", rest.GetFacts())
	}
}

func TestARunSparesAFactWhosePeriodHasBegunAnew(t *testing.T) {
	for _, when := range []string{"after the plan was shown", "between plan and order"} {
		t.Run(when, func(t *testing.T) {
			b := newBench(t, erasure.Options{})
			b.eraseAfterAnHour(false, "closed")
			seqs := b.add(fact("reopened", "x"), fact("done", "x"), closing("reopened"), closing("done"))
			b.elapsed.Add(int64(time.Hour))
			reopen := func() { b.add(closing("reopened")) }
			if when == "between plan and order" {
				b.onClock.Store(&reopen)
			} else {
				token := must(b.Plan(ctx, loans())).GetToken()
				reopen()
				if _, err := b.try(loans(), token); !errors.Is(err, fault.ErrStale) {
					t.Errorf("got %v, want a stale plan", err)
				}
				b.wantErased()
			}
			b.erase(loans())
			b.wantErased(seqs[1])
		})
	}
}

func TestAKeepRuleHoldsUntilItsPeriodHasBegunAndEnded(t *testing.T) {
	b := newBench(t, erasure.Options{})
	rule := &entryv1.Retention{Policy: "loans", Type: "noted", KeepForSeconds: 3600, FromType: "closed"}
	must(b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule}))
	seqs := b.add(fact("loan", "x"))
	for _, step := range []func(){func() { b.elapsed.Add(int64(100 * time.Hour)) }, func() { b.add(closing("loan")) }} {
		step()
		b.erase(&request{Facts: seqs, SkipHeld: true})
		b.wantErased()
	}
	b.elapsed.Add(int64(time.Hour))
	b.erase(&request{Facts: seqs})
	b.wantErased(seqs...)
}

func TestAFactStaysIfTheOneThatItCountsFromIsDamaged(t *testing.T) {
	o := ledgertest.Options(t)
	running(t, o, func(b *bench) {
		b.add(fact("unknown", "x"), fact("unknown", "x"), fact("done", "x"), closing("done"), closing("unknown"))
		b.add(with(closing("unknown"), func(f *lacunav1.NewFact) { f.EngineCommit = "the-commit" }))
		for range 20 { // a ledger whose last entries are damaged does not open
			b.add(closing("other"))
		}
		b.eraseAfterAnHour(false, "closed")
	})
	change(t, filepath.Join(o.Dir, "chain.db"), func(db []byte) []byte { return bytes.ReplaceAll(db, []byte("the-commit"), []byte("the-comm1t")) })
	o.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
	running(t, o, func(b *bench) {
		rule := must(b.Retentions(0)).GetRules()[0].GetRule()
		effect := must(b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule, DryRun: true})).GetEffect()
		if effect.GetDamaged() != 2 || effect.GetMatches() != 1 || effect.GetDue() != 1 {
			t.Errorf("the rule's effect is %v", effect)
		}
		resp := b.erase(loans())
		if resp.GetComplete() || resp.GetPlan().GetFacts() != 1 || b.get(3).GetErased() == nil || resp.GetPlan().GetDamagedSeqs()[0] != 6 {
			t.Errorf("the run gave %v", resp)
		}
	})
}

func TestARunCanBeKeptToOneRule(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.eraseAfterAnHour(false, "")
	b.rule("loans", "closed", 0, time.Hour)
	seqs := b.add(fact("s", "x"), closing("s"))
	b.elapsed.Add(int64(time.Hour))
	if _, err := b.Plan(ctx, &request{RetentionPolicy: "loans", RetentionType: "other"}); !errors.Is(err, fault.ErrNotFound) {
		t.Errorf("a type with no rule gives %v", err)
	}
	if _, err := b.Plan(ctx, &request{Stream: "s", RetentionType: "closed"}); err == nil {
		t.Error("a type was ignored beside another target")
	}
	b.erase(&request{RetentionPolicy: "loans", RetentionType: "closed"})
	b.wantErased(seqs[1])
}
