package client_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/client"
)

// These share a process with the daemon, which suits a profile. `make bench` makes the figures.

var event = strings.Repeat(`{"key": "value"},`, 60)

func share(b *testing.B, callers int, call func(i int64) error) {
	b.ReportAllocs()
	b.ResetTimer()
	var next atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
				if err := call(i); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	b.StopTimer()
}

func BenchmarkCalls(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("append-", callers), func(b *testing.B) {
			_, c := start(b)
			share(b, callers, func(i int64) error {
				_, err := c.Append(b.Context(), fact(fmt.Sprint("s-", i%1000), event, "Ada"))
				return err
			})
		})
		b.Run(fmt.Sprint("get-", callers), func(b *testing.B) {
			_, c := start(b)
			seq := add(b, c, fact("s", event, "Ada")).GetSeq()
			share(b, callers, func(int64) error {
				_, err := c.Get(b.Context(), seq, client.WithPayload)
				return err
			})
		})
	}
}
