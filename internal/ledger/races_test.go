package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestADownloadBegunBeforeItsFactStopsAtTheErasure(t *testing.T) {
	l := ledgertest.New(t)
	claim := upload(l, false, 0, noise(200_000))
	_, r, err := l.Download(claim)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	erase(t, l, ledgertest.Append(t, l, citing("a", claim))...)

	data, err := io.ReadAll(r)
	if _, erased := errors.AsType[*fault.ErasedError](err); !erased || len(data) > 0 {
		t.Errorf("after the erasure the download gave %d bytes and %v", len(data), err)
	}
}

func TestRetriesThatShareASecondUploadAllGetTheReceipt(t *testing.T) {
	l := ledgertest.New(t)
	// The retry comes last in a long batch, so that another caller can end meanwhile.
	var known []*lacunav1.NewFact
	for i := range 300 {
		known = append(known, with(fact("s", "p"), func(f *lacunav1.NewFact) { f.Id = fmt.Sprint(i) }))
	}
	ledgertest.Append(t, l, append(slices.Clip(known), citing("a", upload(l, false, 0, []byte("p"))))...)
	for range 30 {
		again := citing("a", upload(l, false, 0, []byte("p")))
		var callers sync.WaitGroup
		for _, batch := range [][]*lacunav1.NewFact{append(slices.Clip(known), again), {again}} {
			callers.Go(func() {
				if _, err := l.Append(ctx, tester, batch); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
	}
}

func TestASubjectIsFoundUntilItsErasureIsDurable(t *testing.T) {
	var failing atomic.Bool
	o := ledgertest.Options(t)
	o.Disk.Intercept = func(op durable.Op, do func() error) error {
		if failing.Load() && strings.Contains(op.Path, "journal") {
			return syscall.EIO
		}
		return do()
	}
	l := ledgertest.Open(t, o)
	seq := ledgertest.Append(t, l, fact("s", "p", "ada"))[0]
	order := plan(l, seq)
	failing.Store(true)
	erasure, err := l.Order(ctx, tester, order)
	if !errors.Is(err, fault.ErrUnavailable) || payload(l, seq).GetErased() != nil {
		t.Fatalf("the order landed on a failing disk: %v", err)
	}
	if found := read(t, l, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: "ada"}}); len(found) != 1 {
		t.Errorf("the fact is retained, and a read by its subject gives %d facts", len(found))
	}
	failing.Store(false)
	ledgertest.Append(t, l, fact("s", "after the repair"))
	complete(t, l, erasure)
}

func TestABatchAtTheSizeLimitSurvivesBeingPreparedAgain(t *testing.T) {
	// Citing an upload asks for the time, which is this test's way into the midst of a preparation.
	var meanwhile atomic.Pointer[func()]
	o := ledgertest.Options(t)
	o.Now = func() time.Time {
		if do := meanwhile.Swap(nil); do != nil {
			(*do)()
		}
		return time.Now()
	}
	l := ledgertest.Open(t, o)
	contested := func() *lacunav1.NewFact {
		return with(fact("s", "p"), func(f *lacunav1.NewFact) { f.Id = "contested" })
	}
	batch := facts(contested(), citing("", upload(l, false, 0, nil)))
	room := lacunav1.MaxBatchSize - proto.Size(batch[0]) - proto.Size(batch[1])
	for room > 32 {
		batch = append(batch, fact("s", strings.Repeat("x", min(room-32, lacunav1.MaxInline))))
		room -= proto.Size(batch[len(batch)-1])
	}
	meanwhile.Store(new(func() { must(l.Append(ctx, tester, facts(contested()))) }))
	if receipts, err := l.Append(ctx, tester, batch); err != nil || !receipts[0].GetDuplicate() {
		t.Errorf("a batch within the limit, one of whose ids was taken meanwhile: %v", err)
	}
}

func TestAnIdleSubscriberKeepsNoGroupInMemory(t *testing.T) {
	const subscribers, groupSize = 24, 1 << 20
	l, content := ledgertest.New(t), string(noise(groupSize))
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC() // a pool survives one collection
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	following, stop := context.WithCancel(ctx)
	var all sync.WaitGroup
	for i := range subscribers {
		stream, got := strings.Repeat("s", i+1), make(chan struct{})
		all.Go(func() {
			_ = l.Subscribe(following, &lacunav1.SubscribeRequest{Filter: &lacunav1.Filter{Stream: stream}}, func(page *lacunav1.SubscribeResponse) error {
				if len(page.GetEntries()) > 0 {
					close(got)
				}
				return nil
			}) // it ends only when it is cancelled
		})
		ledgertest.Append(t, l, fact(stream, content))
		<-got
	}
	flush(t, l)
	held := heap()
	stop()
	all.Wait()
	if held -= heap(); held > subscribers*groupSize/4 {
		t.Errorf("%d idle subscribers held %d KiB", subscribers, held>>10)
	}
}
