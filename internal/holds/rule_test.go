package holds_test

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const hour = 3600

func keepFor(seconds uint64) *entryv1.Retention {
	return &entryv1.Retention{Policy: "tax", Type: "noted", KeepForSeconds: seconds}
}

func (b *bench) set(rule *entryv1.Retention, reason string) (*lacunav1.SetRetentionResponse, error) {
	return b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule, Reason: reason})
}

func (b *bench) effectOf(rule *entryv1.Retention) *lacunav1.RetentionEffect {
	return must(b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule, DryRun: true})).GetEffect()
}

// endsSooner tries a rule against another on a fact with every order of the times that either may count from.
func endsSooner(rule, old *entryv1.Retention) bool {
	if old.GetKeepForSeconds() == 0 || rule.GetKeepForSeconds() == 0 {
		return old.GetKeepForSeconds() > 0
	}
	var times []*chain.Times
	for _, days := range []int{-9, 0, 9} {
		recorded := start.AddDate(0, 0, days).UnixNano()
		times = append(times, &chain.Times{RecordedAt: recorded},
			&chain.Times{RecordedAt: recorded, ValidFrom: new(start.AddDate(-1, 0, 0))},
			&chain.Times{RecordedAt: recorded, ValidFrom: new(start.AddDate(1, 0, 0))})
	}
	for _, fact := range times {
		for _, sibling := range times {
			for _, closing := range append(times, nil) {
				last := func(_ chain.StreamID, factType string) (chain.Times, bool) {
					if factType == "noted" {
						return *sibling, true
					}
					return *cmp.Or(closing, fact), closing != nil
				}
				end, begun := chain.PeriodEnd(rule, chain.StreamID{}, *fact, last)
				oldEnd, oldBegun := chain.PeriodEnd(old, chain.StreamID{}, *fact, last)
				if sibling.RecordedAt >= fact.RecordedAt && begun && (!oldBegun || end.Before(oldEnd)) {
					return true
				}
			}
		}
	}
	return false
}

func TestARuleNeedsAReasonExactlyIfItMayEndProtectionSooner(t *testing.T) {
	rules := []*entryv1.Retention{{Policy: "tax", Type: "noted", EraseAfterSeconds: 9 * hour}}
	for _, seconds := range []uint64{hour, 2 * hour} {
		for _, fromType := range []string{"", "closed", "noted"} {
			for _, fromValidFrom := range []bool{false, true} {
				rule := keepFor(seconds)
				rule.FromType = fromType
				rule.FromValidFrom = fromValidFrom
				rules = append(rules, rule)
			}
		}
	}
	b := newBench(t)
	for _, old := range rules {
		for _, rule := range rules {
			must(b.set(old, "a new law"))
			size := b.l.Size()
			_, err := b.set(rule, " ")
			if endsSooner(rule, old) {
				wantField(t, err, "reason")
			}
			if refused := b.l.Size() == size; refused != endsSooner(rule, old) {
				t.Errorf("%v in place of %v: %v", rule, old, err)
			}
		}
	}
}

func TestAChangeCountsTheFactsThatItMatchesAndReleases(t *testing.T) {
	b := newBench(t)
	erased := b.add(fact("s", "erased"))
	must(b.eraser.Erase(ctx, tester, &lacunav1.ErasureRequest{Facts: []uint64{erased}, Reason: "case 7"}, ""))
	b.add(fact("closed", "kept by neither"))
	b.add(&lacunav1.NewFact{Stream: "closed", Type: "closed", Payload: []byte("x")})
	b.elapsed.Add(int64(10 * time.Hour))
	released := b.add(fact("s", "released"))
	b.add(fact("held", "released, and held"))
	b.elapsed.Add(int64(2 * time.Hour))
	b.add(fact("s", "kept by both"))
	b.hold(&lacunav1.PlaceHoldRequest{Stream: "held"})
	must(b.set(keepFor(5*hour), ""))

	size := b.l.Size()
	check := func(got, want *lacunav1.RetentionEffect) {
		t.Helper()
		want.Token = got.GetToken()
		want.Replaces = got.GetReplaces()
		if !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	in := func(wait time.Duration) *timestamppb.Timestamp {
		return timestamppb.New(b.l.Clock().Add(wait))
	}
	check(b.effectOf(keepFor(hour)), &lacunav1.RetentionEffect{Matches: 4, Kept: 1, Weaker: true, Released: 2, Unprotected: 1, FirstEnd: in(time.Hour), LastEnd: in(time.Hour)})
	check(b.effectOf(keepFor(20*hour)), &lacunav1.RetentionEffect{Matches: 4, Kept: 4, FirstEnd: in(8 * time.Hour), LastEnd: in(20 * time.Hour)})
	check(b.effectOf(&entryv1.Retention{Policy: "other", Type: "noted", EraseAfterSeconds: hour, FromType: "closed"}),
		&lacunav1.RetentionEffect{Matches: 4, Due: 1, NotBegun: 3})
	check(b.effectOf(&entryv1.Retention{Policy: "tax", Type: "misspelt", KeepForSeconds: 1}), &lacunav1.RetentionEffect{})
	removal := &lacunav1.RemoveRetentionRequest{Policy: "tax", Type: "noted", DryRun: true}
	check(must(b.RemoveRetention(ctx, tester, removal)).GetEffect(), &lacunav1.RetentionEffect{Matches: 4, Weaker: true, Released: 3, Unprotected: 2})

	removal.DryRun = false
	_, err := b.RemoveRetention(ctx, tester, removal)
	wantField(t, err, "reason")
	if b.l.Size() != size || !b.isKept(released) {
		t.Fatal("a dry run or a refusal changed the ledger")
	}
	removal.Reason = "a new law"
	must(b.RemoveRetention(ctx, tester, removal))
	b.restart()
	if b.isKept(released) || len(must(b.Retentions(0)).GetRules()) != 0 {
		t.Error("the rule outlived its removal")
	}
	if _, err := b.RemoveRetention(ctx, tester, removal); !errors.Is(err, fault.ErrNotFound) {
		t.Errorf("a second removal: %v", err)
	}
}

func TestAChangeFailsIfAnotherRuleHasComeIntoForce(t *testing.T) {
	b := newBench(t)
	must(b.set(keepFor(2*hour), ""))
	shown := b.effectOf(keepFor(hour))
	overtaken := b.Behind(func(ctx context.Context, who chain.Principal, d records.Draft) (*chain.Entry, *lacunav1.Waiting, error) {
		must(b.set(keepFor(9*hour), ""))
		e, err := b.l.Record(ctx, who, d)
		return e, nil, err
	})
	set := func(r *holds.Registry, rule *entryv1.Retention, token string) error {
		_, err := r.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule, Reason: "a new law", Token: token})
		return err
	}
	for i, err := range []error{
		set(b.Registry, keepFor(1), shown.GetToken()),
		set(overtaken, keepFor(hour), ""),
		set(b.Registry, keepFor(hour), shown.GetToken()),
	} {
		if !errors.Is(err, fault.ErrStale) {
			t.Errorf("change %d: got %v, want it stale", i, err)
		}
	}
}

func TestRacingRulesWithoutAReasonNeverWeakenEachOther(t *testing.T) {
	b := newBench(t)
	for round := range uint64(20) {
		var calls sync.WaitGroup
		for i := range uint64(8) {
			calls.Go(func() { _, _ = b.set(keepFor(10*round+8-i), "") })
		}
		calls.Wait()
	}
	var longest uint64
	for e, err := range b.l.Records(ctx, chain.KindRetention, 0) {
		seconds := must(e, err).Record.GetRetention().GetKeepForSeconds()
		if seconds < longest {
			t.Fatalf("rule %d keeps for %d s in place of %d s", e.Seq, seconds, longest)
		}
		longest = seconds
	}
	if longest <= 190 {
		t.Errorf("no rule of the last round was set")
	}
}

func TestARuleTakesNothingButItsOwnFields(t *testing.T) {
	b := newBench(t)
	approved := keepFor(hour)
	approved.Approval = &entryv1.Approval{Request: 1, By: chain.Daemon.Proto()}
	_, err := b.set(approved, "")
	wantField(t, err, "approval")
	addressed := keepFor(hour)
	addressed.FromType = "ada@example.org"
	_, err = b.set(addressed, "")
	wantField(t, err, "from_type")
	_, err = b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: keepFor(chain.MaxPeriodSeconds + 1), DryRun: true})
	wantField(t, err, "period")

	padded := keepFor(hour)
	padded.ProtoReflect().SetUnknown([]byte("\xfa\x01\x03Ada"))
	if set := must(b.set(padded, "")).GetRule().GetRule(); !proto.Equal(set, keepFor(hour)) {
		t.Errorf("recorded %v", set)
	}
}
