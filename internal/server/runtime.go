package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"
)

const (
	// The live heap is mostly small, and collecting whenever it doubles would take a large share of the CPU.
	collectorPercent = 800
	softMemoryLimit  = 192 << 20

	// The sequencer and the applier wait in syncs, and readers in page faults. Go hands
	// such a thread's processor on late or never, which would leave a core idle.
	waitingThreads = 2
)

// TuneRuntime suits Go's scheduler and collector to a daemon until ctx ends. It
// leaves alone what GOMAXPROCS, GOGC or GOMEMLIMIT sets.
func TuneRuntime(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + waitingThreads)
	}
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		paceCollector(ctx)
	}
}

// paceCollector has the limit follow a live heap that outgrows it, as one with
// millions of names does, since the collector would otherwise never rest.
func paceCollector(ctx context.Context) {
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
