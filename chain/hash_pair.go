package chain

import (
	"lukechampine.com/blake3"
	"lukechampine.com/blake3/guts"
)

// DigestsOf is [DigestOf] for two contents. For short ones it is a quarter faster.
func DigestsOf(a, b []byte) (Digest, Digest) { return sumPair(a, b) }

// sumPair hashes two inputs a block of each in turn. Each block of a BLAKE3 chunk
// waits for the one before it, and the processor fills those waits with the other input.
func sumPair(a, b []byte) (x, y [32]byte) {
	// From two whole chunks on, the library has such work of its own.
	if max(len(a), len(b)) >= 2*guts.ChunkSize || min(len(a), len(b)) <= guts.BlockSize {
		return blake3.Sum256(a), blake3.Sum256(b)
	}
	var p, q lane
	p.rest, q.rest = a, b
	for len(p.rest) > 0 || len(q.rest) > 0 {
		p.step()
		q.step()
	}
	return p.sum(), q.sum()
}

// A lane hashes an input of one or two chunks.
type lane struct {
	rest   []byte
	blocks int
	chunks [2][16]uint32 // the output of the last block of each
}

func (l *lane) step() {
	if len(l.rest) == 0 {
		return
	}
	const perChunk = guts.ChunkSize / guts.BlockSize
	chunk, place, size := l.blocks/perChunk, l.blocks%perChunk, min(len(l.rest), guts.BlockSize)
	out := &l.chunks[chunk]
	cv, flags := (*[8]uint32)(out[:]), uint32(0)
	if place == 0 {
		cv, flags = &guts.IV, guts.FlagChunkStart
	}
	if last := size == len(l.rest); last && chunk == 0 {
		flags |= guts.FlagChunkEnd | guts.FlagRoot
	} else if last || place == perChunk-1 {
		flags |= guts.FlagChunkEnd
	}
	block := guts.PadBlock(l.rest[:size])
	guts.Compress(out, cv, &block, uint64(chunk), uint32(size), flags)
	l.rest, l.blocks = l.rest[size:], l.blocks+1
}

func (l *lane) sum() [32]byte {
	root := l.chunks[0]
	if l.blocks > guts.ChunkSize/guts.BlockSize {
		root = guts.CompressNode(guts.ParentNode([8]uint32(root[:]), [8]uint32(l.chunks[1][:]), &guts.IV, guts.FlagRoot))
	}
	sum := guts.WordsToBytes(root)
	return [32]byte(sum[:])
}
