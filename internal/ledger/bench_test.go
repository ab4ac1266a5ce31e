package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// These time the ledger alone, for profiling. `make bench` times it as users call it.

// fill appends about count facts of 1 KiB with random ids, over 100,000 streams and subjects.
func fill(b *testing.B, l *ledger.Ledger, count, batch, callers int) {
	var payloads [256][]byte
	for i := range payloads {
		for len(payloads[i]) < 1000 {
			payloads[i] = fmt.Appendf(payloads[i], `"field_number_%d":"%x",`, rand.IntN(10), rand.Uint64())
		}
	}
	names := make([]string, 100_000)
	for i := range names {
		names[i] = fmt.Sprint("customer/", i)
	}
	var done atomic.Int64
	var wg sync.WaitGroup
	b.ResetTimer()
	for range callers {
		wg.Go(func() {
			facts := make([]*lacunav1.NewFact, batch)
			for i := range facts {
				facts[i] = fact("", "", "")
			}
			for done.Add(int64(batch)) < int64(count+batch) {
				for _, f := range facts {
					name := names[rand.IntN(len(names))]
					f.Id, f.Stream, f.Subjects[0], f.Payload = fmt.Sprint(rand.Uint64()), name, name, payloads[rand.IntN(len(payloads))]
				}
				must(l.Append(ctx, tester, facts))
			}
		})
	}
	wg.Wait()
}

func openForBenchmark(b *testing.B) *ledger.Ledger {
	b.ReportAllocs()
	l := must(ledger.Open(ledgertest.Options(b)))
	b.Cleanup(func() { _ = l.Close() }) // verifying it would drown the profile
	return l
}

func BenchmarkAppend(b *testing.B) {
	for _, load := range []struct{ batch, callers int }{{1, 1}, {1, 64}, {1000, 4}} {
		b.Run(fmt.Sprintf("batch=%d/callers=%d", load.batch, load.callers), func(b *testing.B) {
			fill(b, openForBenchmark(b), b.N, load.batch, load.callers)
		})
	}
}

func BenchmarkRead(b *testing.B) {
	const size = 500_000
	l := openForBenchmark(b)
	fill(b, l, size, 1000, 4)
	flush(b, l)
	source, v := must(l.Source()), chain.Verifier{Report: func(f chain.Finding) { b.Error(f) }}
	whole := func(name string, run func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/size, "ns/fact")
		})
	}
	whole("verify", func() { must(v.Verify(ctx, source)) })
	whole("deep", func() { must(source.VerifyDeep(ctx, v)) })
	whole("replay", func() {
		must(0, l.Read(ctx, &lacunav1.ReadRequest{Payloads: true}, func(*lacunav1.ReadResponse) error { return nil }))
	})
	b.Run("point", func(b *testing.B) {
		for b.Loop() {
			payload(l, rand.N[chain.Seq](size)+1)
		}
	})
}
