package server

import "context"

// TuneRuntime suits Go's scheduler and collector to a daemon until ctx ends. It
// leaves alone what GOMAXPROCS, GOGC or GOMEMLIMIT sets.
func TuneRuntime(ctx context.Context) {
	addThreads()
	paceCollector(ctx)
}
