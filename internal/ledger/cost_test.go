//go:build !race

package ledger_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// A slice that grows as it is filled allocates five times its size, and that is what these bounds notice.
// The race detector allocates more.
func TestTheWidestBatchesAllocateLittleForEachNameAndLink(t *testing.T) {
	links := make([]uint64, chain.MaxLinks)
	for i := range links {
		links[i] = uint64(i + 1)
	}
	for _, c := range []struct {
		name           string
		count, perFact uint64
		limit          uint64
		widen          func(f *lacunav1.NewFact, i int)
	}{
		{"name", 1500, chain.MaxSubjects, 3200, func(f *lacunav1.NewFact, i int) {
			for j := range chain.MaxSubjects {
				f.Subjects = append(f.Subjects, fmt.Sprint("person ", i, "-", j))
			}
		}},
		{"link", 4000, chain.MaxLinks, 170, func(f *lacunav1.NewFact, _ int) { f.DerivedFrom = links }},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := ledgertest.New(t)
			var sources []*lacunav1.NewFact
			for range chain.MaxLinks {
				sources = append(sources, fact("s", "x"))
			}
			ledgertest.Append(t, l, sources...)
			flush(t, l)
			batch := make([]*lacunav1.NewFact, c.count)
			for i := range batch {
				batch[i] = fact("s", "x")
				c.widen(batch[i], i)
			}
			before := allocated()
			ledgertest.Append(t, l, batch...)
			flush(t, l)
			each := (allocated() - before) / (c.count * c.perFact)
			if each > c.limit {
				t.Errorf("each %s took %d bytes", c.name, each)
			}
		})
	}
}
