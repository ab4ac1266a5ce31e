package erasure_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type request = lacunav1.ErasureRequest

var (
	ctx    = context.Background()
	tester = ledgertest.Tester
	fact   = ledgertest.Fact
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A bench is a ledger with its eraser, and a clock that only the test moves.
type bench struct {
	*erasure.Eraser
	*holds.Registry
	t       testing.TB
	l       *ledger.Ledger
	root    string
	elapsed atomic.Int64
	// onClock runs once, when the eraser next plans, and onOrder when it next has a plan and begins to order it.
	onClock, onOrder atomic.Pointer[func()]
}

func newBench(t testing.TB, o erasure.Options) *bench {
	options := ledgertest.Options(t)
	b := &bench{t: t, root: filepath.Dir(options.Dir)}
	options.Now = func() time.Time {
		if b.onClock.Load() != nil && bytes.Contains(debug.Stack(), []byte("(*Eraser).plan")) {
			(*b.onClock.Swap(nil))()
		}
		if b.onOrder.Load() != nil && bytes.Contains(debug.Stack(), []byte("(*Writer).Order")) {
			(*b.onOrder.Swap(nil))()
		}
		return time.Date(2030, 1, 1, 0, 0, 0, int(b.elapsed.Load()), time.UTC)
	}
	o.Retry = time.Millisecond
	b.l = ledgertest.Open(t, options)
	b.Eraser = erasure.Start(b.l.State, b.l.Writer, o)
	b.Registry = holds.New(b.l.State, b.l.Writer)
	t.Cleanup(b.Close)
	return b
}

func (b *bench) add(facts ...*lacunav1.NewFact) (seqs []uint64) {
	b.t.Helper()
	for _, seq := range ledgertest.Append(b.t, b.l, facts...) {
		seqs = append(seqs, uint64(seq))
	}
	return seqs
}

func (b *bench) try(req *request, token string) (*lacunav1.ErasePayloadResponse, error) {
	if req.GetReason() == "" {
		req.Reason = "case 7"
	}
	return b.Erase(ctx, tester, req, token)
}

func (b *bench) erase(req *request) *lacunav1.ErasePayloadResponse {
	b.t.Helper()
	resp, err := b.try(req, "")
	if err != nil {
		b.t.Fatal(err)
	}
	return resp
}

func (b *bench) hold(req *lacunav1.PlaceHoldRequest) uint64 {
	if req.GetReason() == "" {
		req.Reason = "in court"
	}
	return must(b.PlaceHold(ctx, tester, req)).GetHold().GetSeq()
}

func (b *bench) release(hold uint64) *lacunav1.ReleaseHoldResponse {
	return must(b.ReleaseHold(ctx, tester, &lacunav1.ReleaseHoldRequest{Hold: hold, Reason: "settled"}))
}

func (b *bench) rule(policy, typ string, keepFor, eraseAfter time.Duration) uint64 {
	rule := &entryv1.Retention{Policy: policy, Type: typ, KeepForSeconds: uint64(keepFor.Seconds()), EraseAfterSeconds: uint64(eraseAfter.Seconds())}
	return must(b.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: rule, Reason: "new policy"})).GetRule().GetSeq()
}

func (b *bench) upload(shared bool, content []byte) *lacunav1.UploadResponse {
	return must(b.l.Upload(ctx, tester, shared, 0, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}))
}

func (b *bench) get(seq uint64) *lacunav1.Entry {
	return must(b.l.Get(chain.Seq(seq), query.Include{Payload: true, Context: true}))
}

// wantErased fails unless exactly these facts are erased, and the others read.
func (b *bench) wantErased(want ...uint64) {
	b.t.Helper()
	var got []uint64
	for seq := range uint64(b.l.Size()) {
		if e := b.get(seq); e.GetRecord() == nil && e.GetErased() != nil {
			got = append(got, seq)
		} else if e.GetPayload().GetDamaged() {
			b.t.Errorf("fact %d is damaged", seq)
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		b.t.Fatalf("erased facts are %v, want %v", got, want)
	}
}

func (b *bench) knows(name string) bool {
	_, ok := b.l.Name(name)
	return ok
}

func with(f *lacunav1.NewFact, change func(*lacunav1.NewFact)) *lacunav1.NewFact {
	change(f)
	return f
}

func derived(from ...uint64) *lacunav1.NewFact {
	return with(fact("derived", "result"), func(f *lacunav1.NewFact) { f.DerivedFrom = from })
}

func acted(actor string, f *lacunav1.NewFact) *lacunav1.NewFact {
	return with(f, func(f *lacunav1.NewFact) { f.Actor = actor })
}

func ref(upload *lacunav1.UploadResponse) string {
	return lacunav1.ClaimPrefix + chain.Claim(upload.GetClaim()).String()
}

func wantField(t testing.TB, err error, field string) {
	t.Helper()
	if e, ok := errors.AsType[*chain.FieldError](err); !ok || e.Field != field {
		t.Errorf("got %v, want a refusal of the field %s", err, field)
	}
}

func wantRule(t testing.TB, err error, rule chain.Rule) {
	t.Helper()
	if e, ok := errors.AsType[*chain.RuleError](err); !ok || e.Rule != rule {
		t.Errorf("got %v, want a refusal by the rule %s", err, rule)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}

// filesOf returns every file under a folder, but for those that go while it reads.
func filesOf(dir string) map[string][]byte {
	files := map[string][]byte{}
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(path); err == nil {
			files[path] = content
		}
		if filepath.Base(path) == "table.0" {
			for path, content := range keyringtest.Unwrapped(filepath.Dir(path)) {
				files[path+", unwrapped"] = content
			}
		}
		return nil
	})
	return files
}
