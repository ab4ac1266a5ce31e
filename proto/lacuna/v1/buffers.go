package lacunav1

import (
	"math/bits"
	"sync"
)

// Buffers is a buffer pool for gRPC with a size for each power of two, which does not
// clear what it hands out. gRPC's own clears a whole MiB for any message over
// 32 KiB, which is just the size of a few dozen calls together.
//
// Gain: 7% on batch-1000, as the pool of the server.
type Buffers struct{}

var buffersOfSize [bits.UintSize]sync.Pool

// Get returns a buffer of that length, which the caller overwrites whole.
func (Buffers) Get(length int) *[]byte {
	power := bits.Len(uint(max(length, 1) - 1))
	buffer, ok := buffersOfSize[power].Get().(*[]byte)
	if !ok {
		return new(make([]byte, length, 1<<power))
	}
	*buffer = (*buffer)[:length]
	return buffer
}

// Put takes a buffer back.
func (Buffers) Put(buffer *[]byte) {
	if size := cap(*buffer); size > 0 {
		buffersOfSize[bits.Len(uint(size))-1].Put(buffer)
	}
}
