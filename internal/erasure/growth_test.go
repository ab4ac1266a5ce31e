package erasure_test

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

// workOfErasing counts what it takes to erase every fact of a ledger, each with a subject of its own.
func workOfErasing(t *testing.T, thousands int) map[string]uint64 {
	var changes, written atomic.Uint64
	options := ledgertest.Options(t)
	options.Disk.Intercept = func(op durable.Op, do func() error) error {
		changes.Add(1)
		written.Add(uint64(len(op.Data)))
		return do()
	}
	b := &bench{t: t, l: ledgertest.Open(t, options)}
	b.Eraser = erasure.Start(b.l.State, b.l.Writer, erasure.Options{})
	defer b.Close()
	seqs := b.fill(thousands)
	if err := b.l.Flush(); err != nil {
		t.Fatal(err)
	}

	var before, after runtime.MemStats
	changes.Store(0)
	written.Store(0)
	runtime.ReadMemStats(&before)
	b.erase(&request{Facts: seqs})
	runtime.ReadMemStats(&after)
	work := map[string]uint64{
		"changes to files": changes.Load(), "bytes written": written.Load(),
		"allocations": after.Mallocs - before.Mallocs, "bytes allocated": after.TotalAlloc - before.TotalAlloc,
	}
	t.Log(len(seqs), "facts:", work)
	b.wantErased(seqs...)
	return work
}

func TestTenTimesTheFactsAreAboutTenTimesTheWorkToErase(t *testing.T) {
	small, large := workOfErasing(t, 1), workOfErasing(t, 10)
	for measure := range small {
		if large[measure] > 20*small[measure] {
			t.Errorf("%s: %d for 1,000 facts, and %d for 10,000", measure, small[measure], large[measure])
		}
	}
}
