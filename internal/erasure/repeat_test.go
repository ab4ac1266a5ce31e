package erasure_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

func TestARepeatIsCompleteOnlyWhenEveryErasureOfItsTargetIs(t *testing.T) {
	var down atomic.Bool
	b := newBench(t, erasure.Options{Copies: store(func(context.Context) error {
		if down.Load() {
			return errors.New("out of reach")
		}
		return nil
	})})
	req, other := &request{Stream: "s"}, &request{Facts: b.add(fact("other", "x"))}
	b.add(fact("s", "early"))
	first := b.erase(req).GetErasure().GetSeq()
	b.erase(other)
	b.add(fact("s", "late"))
	down.Store(true)
	b.erase(req)

	if resp := b.erase(req); resp.GetComplete() || resp.GetErasure().GetSeq() != first {
		t.Errorf("while the store holds the secret of the stream's later fact: %v", resp)
	}
	if resp := b.erase(other); !resp.GetComplete() {
		t.Errorf("the erasure of something else bears on this one: %v", resp)
	}
	down.Store(false)
	eventually(t, "a complete repeat", func() bool { return b.erase(req).GetComplete() })
}

func TestAConfirmedRetentionRunLeavesWhatFellDueSinceItsPlan(t *testing.T) {
	b := newBench(t, erasure.Options{MaxFacts: 2})
	b.rule("logs", "noted", 0, time.Hour)
	var seqs []uint64
	for range 5 {
		seqs = append(seqs, b.add(fact("s", "x"))...)
		b.elapsed.Add(int64(time.Second))
	}
	b.elapsed.Store(int64(time.Hour))
	run := &request{RetentionPolicy: "logs"}
	token := must(b.Plan(ctx, run)).GetToken()
	b.elapsed.Add(int64(time.Minute))
	if _, err := b.try(run, token); err != nil {
		t.Fatal(err)
	}
	b.wantErased(seqs[0])

	token = must(b.Plan(ctx, run)).GetToken()
	if resp, err := b.try(run, token); err != nil || !resp.GetPlan().GetMore() {
		t.Errorf("a full plan gave %v, %v", resp, err)
	}
	b.wantErased(seqs[:3]...)

	token = must(b.Plan(ctx, run)).GetToken()
	b.erase(&request{Facts: seqs[3:4]})
	for _, token := range []string{token, "nonsense", "nonsense-99"} {
		if _, err := b.try(run, token); !errors.Is(err, fault.ErrStale) {
			t.Errorf("the token %q, of no plan that stands, gave %v", token, err)
		}
	}
}
