package chain

import (
	"crypto/sha256"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// Tree is the right edge of the RFC 6962 Merkle tree whose leaves are the
// encoded entries: enough to add leaves and to know the root. The zero value is empty.
type Tree struct {
	size  Seq
	peaks []tlog.Hash // the roots of the complete subtrees, largest first
}

// LoadTree returns the tree of the first size entries.
func LoadTree(size Seq, hashes tlog.HashReader) (Tree, error) {
	var indexes []int64
	for start, rest := int64(0), uint64(size); rest > 0; {
		level := bits.Len64(rest) - 1
		indexes = append(indexes, tlog.StoredHashIndex(level, start>>level))
		start += 1 << level
		rest -= 1 << level
	}
	peaks, err := hashes.ReadHashes(indexes)
	return Tree{size, peaks}, err
}

// Size returns the number of leaves.
func (t *Tree) Size() Seq { return t.size }

// Clone returns a tree that grows apart from t.
func (t *Tree) Clone() Tree { return Tree{t.size, slices.Clone(t.peaks)} }

// Add appends a leaf, as hashed by [tlog.RecordHash]. It calls completed, if
// that is not nil, with each subtree that the leaf completes, lowest first.
func (t *Tree) Add(leaf tlog.Hash, completed func(level int, root tlog.Hash)) {
	node := leaf
	for level := 1; level <= bits.TrailingZeros64(^uint64(t.size)); level++ {
		last := len(t.peaks) - 1
		node = tlog.NodeHash(t.peaks[last], node)
		t.peaks = t.peaks[:last]
		if completed != nil {
			completed(level, node)
		}
	}
	t.peaks = append(t.peaks, node)
	t.size++
}

// Root returns the hash of the whole tree.
func (t *Tree) Root() tlog.Hash {
	if t.size == 0 {
		return sha256.Sum256(nil)
	}
	root := t.peaks[len(t.peaks)-1]
	for _, peak := range slices.Backward(t.peaks[:len(t.peaks)-1]) {
		root = tlog.NodeHash(peak, root)
	}
	return root
}
