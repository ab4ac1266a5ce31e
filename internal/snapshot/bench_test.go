package snapshot_test

import (
	"fmt"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// BenchmarkStore copies 200,000 facts of 700 incompressible bytes, about 50,000 subjects.
func BenchmarkStore(b *testing.B) {
	l, batch := ledgertest.New(b), make([]*lacunav1.NewFact, 1000)
	for n := 0; n < 200_000; ledgertest.Append(b, l, batch...) {
		for i := range batch {
			name := fmt.Sprint(n * 7919 % 50_000)
			batch[i], n = ledgertest.Fact(name, string(noise(n, 700)), name), n+1
		}
	}
	check(l.Flush())
	create := func(store string) int64 {
		return must(must(snapshot.New(l, snapshot.Options{Store: store})).Create(ctx, tester, nil)).Written
	}
	source := restore.Source{Store: b.TempDir()}
	written := create(source.Store)
	b.Run("Create", func(b *testing.B) {
		b.SetBytes(written)
		for b.Loop() {
			create(b.TempDir())
		}
	})
	b.Run("Restore", func(b *testing.B) {
		b.SetBytes(written)
		for b.Loop() {
			must(source.Restore(ctx, ledgertest.Options(b), restore.Options{}))
		}
	})
	b.Run("OneMoreFact", func(b *testing.B) {
		keeper := must(snapshot.New(l, snapshot.Options{Store: source.Store}))
		must(keeper.Create(ctx, tester, nil))
		for b.Loop() {
			ledgertest.Append(b, l, ledgertest.Fact("one-more", "x"))
			must(keeper.Create(ctx, tester, nil))
		}
	})
}
