package blobstore

import (
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestUploadsThatHaveEndedLeaveNoMemoryInUse(t *testing.T) {
	const uploads = 40
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	r := newRig(t)
	// The collector sets its next goal by what one collection leaves, so a second must not hide anything.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	before := inUse()
	for i := range uploads {
		r.write(noise(i, maxPackedUpload+1), chain.Own)
	}
	// The race detector has a pool drop a quarter of what it is given.
	if each := (inUse() - before) / uploads; each > 2*blockSize {
		t.Errorf("each upload has left %d bytes", each)
	}
	r.verify()
}
