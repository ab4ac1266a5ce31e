package holds_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	ctx    = context.Background()
	tester = ledgertest.Tester
	fact   = ledgertest.Fact
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A bench is a ledger with its registry and eraser, and a clock that only the test moves.
type bench struct {
	*holds.Registry
	t       *testing.T
	options ledger.Options
	l       *ledger.Ledger
	eraser  *erasure.Eraser
	elapsed atomic.Int64
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, options: ledgertest.Options(t)}
	b.options.Now = func() time.Time { return start.Add(time.Duration(b.elapsed.Load())) }
	b.open()
	t.Cleanup(b.close)
	return b
}

func (b *bench) open() {
	b.l = must(ledger.Open(b.options))
	b.eraser = erasure.Start(b.l.State, b.l.Writer, erasure.Options{})
	b.Registry = holds.New(b.l.State, b.l.Writer)
}

func (b *bench) close() {
	b.eraser.Close()
	ledgertest.Close(b.t, b.l)
}

func (b *bench) restart() {
	b.close()
	b.open()
}

func (b *bench) add(f *lacunav1.NewFact) uint64 { return uint64(ledgertest.Append(b.t, b.l, f)[0]) }

func (b *bench) hold(req *lacunav1.PlaceHoldRequest) *lacunav1.PlaceHoldResponse {
	req.Reason = "in court"
	return must(b.PlaceHold(ctx, tester, req))
}

// isKept asks a plan whether anything keeps a fact.
func (b *bench) isKept(seq uint64) bool {
	return must(b.eraser.Plan(ctx, &lacunav1.ErasureRequest{Facts: []uint64{seq}})).GetRefusal() != ""
}

func wantField(t *testing.T, err error, field string) {
	t.Helper()
	if e, ok := errors.AsType[*chain.FieldError](err); !ok || e.Field != field {
		t.Errorf("got %v, want a refusal of the field %s", err, field)
	}
}
