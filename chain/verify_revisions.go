package chain

import (
	"math/bits"
	"runtime"

	"github.com/lacuna-ledger/lacuna/internal/textkey"
)

// A revisionTable has each stream's last revision. It is a hash table that can be prefetched, which a map
// cannot. With 100,000 streams the replay, which runs on one goroutine, would wait for memory at each fact.
//
// Gain: not measured.
type revisionTable struct {
	slots []revisionSlot // probed in turn
	used  int
}

type revisionSlot struct {
	stream   textkey.Key // zero in an empty slot
	revision uint64
}

func (t *revisionTable) home(stream textkey.Key) int {
	i, _ := bits.Mul64(stream[0], uint64(len(t.slots)))
	return int(i)
}

// find returns a stream's slot, or the empty one where it belongs.
func (t *revisionTable) find(stream textkey.Key) *revisionSlot {
	for i := t.home(stream); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		if s := &t.slots[i]; s.stream == stream || s.stream[0] == 0 {
			return s
		}
	}
}

func (t *revisionTable) get(stream textkey.Key) uint64 {
	if t.used == 0 {
		return 0
	}
	return t.find(stream).revision
}

func (t *revisionTable) set(stream textkey.Key, revision uint64) {
	if 4*(t.used+1) > 3*len(t.slots) {
		old := t.slots
		t.slots = make([]revisionSlot, 16+len(old)/2*3)
		for _, s := range old {
			if s.stream[0] != 0 {
				*t.find(s.stream) = s
			}
		}
	}
	s := t.find(stream)
	if s.stream[0] == 0 {
		t.used++
	}
	*s = revisionSlot{stream, revision}
}

// prefetch is called before entry i is replayed. Every so often it draws the slots of
// the next entries into the processor's cache, with all the waits under way at once.
func (t *revisionTable) prefetch(streams []textkey.Key, i int) {
	const ahead = 64
	if t.used == 0 || i%ahead != 0 {
		return
	}
	var sum uint64
	for _, stream := range streams[i:min(i+ahead, len(streams))] {
		home := t.home(stream)
		sum += t.slots[home].stream[0] + t.slots[min(home+1, len(t.slots)-1)].revision
	}
	runtime.KeepAlive(sum)
}
