package restore

import (
	"context"
	"iter"
)

// readAhead fetches the next segment while its caller checks the one before.
//
// Gain: not measured.
func readAhead(ctx context.Context, read func(context.Context, func(fetched) bool)) iter.Seq[fetched] {
	return func(yield func(fetched) bool) {
		ctx, cancel := context.WithCancel(ctx)
		ahead := make(chan fetched)
		defer func() {
			cancel()
			for range ahead { // until the goroutine has ended
			}
		}()
		go func() {
			defer close(ahead)
			read(ctx, func(f fetched) bool {
				ahead <- f
				return true
			})
		}()
		for f := range ahead {
			if !yield(f) {
				return
			}
		}
	}
}
