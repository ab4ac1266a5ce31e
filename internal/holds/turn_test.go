package holds_test

import (
	"context"
	"errors"
	"testing"
	"time"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestRulesCountTheirFactsInTurnAndNoHoldWaits(t *testing.T) {
	b := newBench(t)
	req := &lacunav1.SetRetentionRequest{Rule: &entryv1.Retention{Policy: "tax", Type: "invoice", KeepForSeconds: 60}}
	done := must(b.TakeCountingTurn())
	size := b.l.Size()
	impatient, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if _, err := b.Behind(nil).SetRetention(impatient, tester, req); !errors.Is(err, context.DeadlineExceeded) || b.l.Size() != size {
		t.Errorf("beside another count: %v", err)
	}
	must(b.PlaceHold(ctx, tester, &lacunav1.PlaceHoldRequest{Subject: "Ada", Reason: "in court"}))
	done()
	must(b.SetRetention(ctx, tester, req))
}
