package committed

import (
	"context"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// storedLevel is the lowest level of the Merkle tree that is stored. That takes
// 4 bytes an entry rather than 64, and a proof hashes at most 31 entries again.
const storedLevel = 4

// storedNodes returns how many nodes are stored for a chain of a size.
func storedNodes(size chain.Seq) int64 { return tlog.StoredHashCount(int64(size >> storedLevel)) }

// KeepStored returns a callback for [chain.Tree.Add] that appends to nodes those that are stored.
func KeepStored(nodes *[]tlog.Hash) func(level int, root tlog.Hash) {
	return func(level int, root tlog.Hash) {
		if level >= storedLevel {
			*nodes = append(*nodes, root)
		}
	}
}

// ReadHashes makes the chain a [tlog.HashReader], for proofs and tiles. It checks nothing.
func (c *Chain) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	head := c.Head()
	flushedNodes := storedNodes(head.Flushed())
	hashes := make([]tlog.Hash, len(indexes))
	var inDB []int64
	var places []int
	var near block
	for i, index := range indexes {
		level, n := tlog.SplitStoredHashIndex(index)
		from, to := chain.Seq(n)<<level, chain.Seq(n+1)<<level
		if to > head.Size {
			return nil, fmt.Errorf("node %d of level %d: %w", n, level, fault.ErrNotFound)
		}
		if level < storedLevel {
			if err := near.moveTo(c, from, head.Size); err != nil {
				return nil, err
			}
			hashes[i] = near.rootOf(from, to)
		} else if stored := tlog.StoredHashIndex(level-storedLevel, n); stored >= flushedNodes {
			hashes[i] = head.nodes[stored-flushedNodes]
		} else {
			inDB = append(inDB, stored)
			places = append(places, i)
		}
	}
	nodes, err := c.db.Nodes(inDB)
	for i, place := range places {
		hashes[place] = nodes[i]
	}
	return hashes, err
}

// A block is the entries under one node of the lowest stored level. The hashes that a proof needs below that level are all of one or two.
type block struct {
	first   chain.Seq
	entries [][]byte
}

// moveTo reads the block of a seq, unless b is that one.
func (b *block) moveTo(c *Chain, seq, size chain.Seq) error {
	first := seq >> storedLevel << storedLevel
	if b.entries != nil && b.first == first {
		return nil
	}
	*b = block{first: first}
	for entries, err := range c.Encoded(context.Background(), first, min(first+1<<storedLevel, size)) {
		if err != nil {
			return err
		}
		b.entries = append(b.entries, entries...)
	}
	return nil
}

// rootOf returns the root of the tree of the entries from one seq up to another.
func (b *block) rootOf(from, to chain.Seq) tlog.Hash {
	var tree chain.Tree
	for _, encoded := range b.entries[from-b.first : to-b.first] {
		tree.Add(tlog.RecordHash(encoded), nil)
	}
	return tree.Root()
}

// CompareNodes holds nodes, in the order that they are stored and from the first-th on,
// against those in bbolt. It returns the first entry below the first one that differs.
func (c *Chain) CompareNodes(first int64, nodes []tlog.Hash) (below chain.Seq, differs bool) {
	inDB := storedNodes(c.Head().Flushed())
	for index := first; index < min(first+int64(len(nodes)), inDB); index++ {
		stored, err := c.db.Nodes([]int64{index})
		if err != nil || stored[0] != nodes[index-first] {
			level, n := tlog.SplitStoredHashIndex(index)
			return chain.Seq(n) << (level + storedLevel), true
		}
	}
	return 0, false
}
