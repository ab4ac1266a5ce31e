package server

import (
	"context"

	"github.com/lacuna-ledger/lacuna/internal/hugeheap"
)

// TuneRuntime suits Go's scheduler and collector to a daemon until ctx ends. It
// leaves alone what GOMAXPROCS, GOGC or GOMEMLIMIT sets.
func TuneRuntime(ctx context.Context) {
	addThreads()
	hugeheap.Ask()
	paceCollector(ctx)
}
