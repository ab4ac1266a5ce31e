package erasure_test

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/erasure"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// fill appends thousands of facts of 1 KiB over 100,000 streams and as many subjects, and returns their seqs.
func (b *bench) fill(thousands int) (seqs []uint64) {
	facts := make([]*lacunav1.NewFact, 1000)
	for range thousands {
		payload := ""
		for len(payload) < 1000 {
			payload += `"` + rand.Text() + `":"some value",`
		}
		for i := range facts {
			n := (len(seqs) + i) * 7919 % 100_000
			facts[i] = fact(fmt.Sprint("stream-", n), payload, fmt.Sprint("subject-", n))
		}
		seqs = append(seqs, b.add(facts...)...)
	}
	return seqs
}

func BenchmarkEraseOne(tb *testing.B) {
	b := newBench(tb, erasure.Options{})
	seqs := b.fill(300)
	for i := 0; tb.Loop(); i++ {
		b.erase(&request{Facts: []uint64{seqs[i*7919%len(seqs)]}})
	}
}

// Every third fact of 300,000, so it runs at most three times.
func BenchmarkEraseScattered(tb *testing.B) {
	b := newBench(tb, erasure.Options{})
	seqs := b.fill(300)
	for round := 0; tb.Loop(); round++ {
		req := new(request)
		for i := round; i < len(seqs); i += 3 {
			req.Facts = append(req.Facts, seqs[i])
		}
		b.erase(req)
	}
}

func BenchmarkSearch(tb *testing.B) {
	b := newBench(tb, erasure.Options{})
	b.fill(100)
	for tb.Loop() {
		must(b.Plan(ctx, &request{Containing: "Ada Byron"}))
	}
}

func BenchmarkDryPlan(tb *testing.B) {
	b := newBench(tb, erasure.Options{})
	req := &request{Facts: b.fill(100), Reason: "case 7"}
	if err := b.l.Flush(); err != nil {
		tb.Fatal(err)
	}
	tb.ReportAllocs()
	for tb.Loop() {
		must(b.Plan(ctx, req))
	}
}
