package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Each benchmark here should take about as long at either size.

func BenchmarkAFactWithEveryLinkAfterManyRecords(b *testing.B) {
	for _, records := range []int{0, 2000} {
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			l := ledgertest.New(b)
			var links []uint64
			for range chain.MaxLinks {
				links = append(links, uint64(ledgertest.Append(b, l, fact("s", "p"))[0]))
			}
			for range records {
				upload(l, false, 0, nil)
			}
			for b.Loop() {
				ledgertest.Append(b, l, with(fact("s", "p"), func(f *lacunav1.NewFact) { f.DerivedFrom = links }))
			}
		})
	}
}

func BenchmarkADownloadOfWhatWasUploadedManyTimes(b *testing.B) {
	for _, uploads := range []int{1, 1000} {
		b.Run(fmt.Sprint(uploads), func(b *testing.B) {
			l := ledgertest.New(b)
			var claim chain.Claim
			for range uploads {
				claim = upload(l, true, time.Hour, []byte("a view"))
			}
			for b.Loop() {
				must(download(l, claim))
			}
		})
	}
}
