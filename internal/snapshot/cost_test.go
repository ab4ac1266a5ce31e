//go:build !race

// The race detector empties pools at random, which moves what is allocated by more than this file looks for.

package snapshot_test

import (
	"runtime"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestRepeatingARecordCostsTheSameUnderManyHolds(t *testing.T) {
	const later = 40
	for name, record := range map[string]func(*site, chain.Seq){
		"release": func(s *site, _ chain.Seq) { s.release(s.hold(&lacunav1.PlaceHoldRequest{Stream: "held"})) },
		"erasure": func(s *site, fact chain.Seq) { s.erase(facts(fact)) },
	} {
		// bytesEach returns how much a restore allocates for each later record.
		bytesEach := func(holds int) int64 {
			s, source := newSite(t)
			seqs := s.fill(later, 10, "ada")
			for range holds {
				s.hold(&lacunav1.PlaceHoldRequest{Stream: "other"})
			}
			s.snapshot()
			allocated := func() int64 {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				must(source.Restore(ctx, ledgertest.Options(t), restore.Options{}))
				runtime.ReadMemStats(&after)
				return int64(after.TotalAlloc - before.TotalAlloc)
			}
			without := min(allocated(), allocated())
			for _, seq := range seqs {
				record(s, seq)
			}
			check(s.Follow(ctx))
			return (min(allocated(), allocated()) - without) / later
		}
		// A list of all holds takes 8 bytes for each, and more while it grows.
		const many = 2000
		few, crowded := bytesEach(1), bytesEach(many)
		t.Logf("each %s: %d bytes under one hold, %d under %d", name, few, crowded, many)
		if crowded > few+8*many {
			t.Errorf("the cost of each %s grows with the holds", name)
		}
	}
}
