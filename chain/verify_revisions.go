package chain

import "hash/maphash"

// A streamKey stands for a name of any length. The seeds are secret and random,
// so nobody can choose two streams that collide. It is never zero.
type streamKey [2]uint64

var streamSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func keyOf(stream string) streamKey {
	return streamKey{maphash.String(streamSeeds[0], stream), maphash.String(streamSeeds[1], stream) | 1}
}

// revisions has the last revision of each stream. It is a table of its own because
// a map cannot be prefetched, and a cache miss for each fact would cost as much as
// the rest of the replay.
type revisions struct {
	slots   []revisionSlot // a power of two of them, probed in turn
	used    int
	fetched uint64 // keeps the compiler from dropping the prefetch
}

type revisionSlot struct {
	stream   streamKey
	revision uint64
}

func newRevisions() revisions { return revisions{slots: make([]revisionSlot, 16)} }

// slot returns a stream's slot, or the empty one where it belongs.
func (r *revisions) slot(stream streamKey) *revisionSlot {
	for i := stream[0]; ; i++ {
		if s := &r.slots[i&uint64(len(r.slots)-1)]; s.stream == stream || s.stream[1] == 0 {
			return s
		}
	}
}

func (r *revisions) set(stream streamKey, revision uint64) {
	s := r.slot(stream)
	if s.stream != stream {
		r.used++
	}
	if *s = (revisionSlot{stream, revision}); 4*r.used > 3*len(r.slots) {
		old := r.slots
		r.slots = make([]revisionSlot, 2*len(old))
		for _, s := range old {
			if s.stream[1] != 0 {
				*r.slot(s.stream) = s
			}
		}
	}
}

// prefetch loads the slots of some streams, with all the misses under way at once.
func (r *revisions) prefetch(streams []streamKey) {
	var sum uint64
	for _, stream := range streams {
		sum += r.slots[stream[0]&uint64(len(r.slots)-1)].stream[1]
	}
	r.fetched = sum
}
