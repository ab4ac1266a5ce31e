package server

import (
	"context"
	"os"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"
)

const (
	// The live heap is mostly small, and collecting whenever it doubles would take a large share of the CPU.
	collectorPercent = 800
	softMemoryLimit  = 192 << 20
)

// PaceCollector tunes the process's garbage collector until ctx ends, unless
// GOGC or GOMEMLIMIT is set. The limit follows a live heap that outgrows it, as
// one with millions of names does, since the collector would otherwise never rest.
func PaceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(collectorPercent)
	live := []runtimemetrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for limit := int64(0); ; {
		runtimemetrics.Read(live)
		if next := max(softMemoryLimit, int64(live[0].Value.Uint64())/4*5+softMemoryLimit/4); next != limit {
			limit = next
			debug.SetMemoryLimit(limit)
		}
		if sleep(ctx, 200*time.Millisecond) != nil {
			return
		}
	}
}
