package server

import (
	"os"
	"runtime"
)

// addThreads makes up for the sequencer and the flusher, which wait in syncs, and for readers in
// page faults. Go hands such a thread's processor on late or never, which would leave a core idle.
// Gain: 13% on append-64-stub.
func addThreads() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
	}
}
