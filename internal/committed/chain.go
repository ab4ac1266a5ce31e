// Package committed reads the entries that have been committed, and the Merkle
// tree over them. The older ones are in bbolt. The newest, the tail, are in
// memory and in the log until they are flushed.
package committed

import (
	"sync"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
)

// Chain is safe for any number of readers, beside one goroutine that calls
// Extend and one that calls Flush.
type Chain struct {
	db         *chaindb.DB
	id         chain.LedgerID
	head       atomic.Pointer[Head]
	publishing sync.Mutex // held to replace head
}

// Head is the chain at one moment. It never changes.
type Head struct {
	Size chain.Seq
	// Last is the hash of the last entry.
	Last chain.Hash
	Tree chain.Tree
	// Backlog is the size of the tail in the log, blobs included.
	Backlog int

	tail  [][]byte
	nodes []tlog.Hash   // those that the tail completes, and that bbolt will store
	grown chan struct{} // closed once there is a longer head
}

// Flushed returns the number of entries that are in bbolt.
func (h *Head) Flushed() chain.Seq { return h.Size - chain.Seq(len(h.tail)) }

// Inspect returns a chain for a verifier, which reads it with Encoded. It
// checks nothing, so that it opens whatever the damage.
func Inspect(db *chaindb.DB, stored chaindb.Head, tail [][]byte) *Chain {
	c := &Chain{db: db, id: stored.Ledger}
	c.head.Store(&Head{Size: stored.Size + chain.Seq(len(tail)), tail: tail, grown: make(chan struct{})})
	return c
}

// Open returns the chain that bbolt holds. The caller checks the head's tree against the stored checkpoint.
func Open(db *chaindb.DB, stored chaindb.Head) (*Chain, error) {
	c := Inspect(db, stored, nil)
	if stored.Size == 0 {
		return c, nil
	}
	// The last entry is hashed anew, so that the checkpoint vouches for it before another cites it.
	tree, err := chain.LoadTree(stored.Size-1, c)
	if err != nil {
		return nil, err
	}
	last, err := c.fetch(c.Head(), []chain.Seq{stored.Size - 1})
	if err != nil {
		return nil, err
	}
	tree.Add(tlog.RecordHash(last[0]), nil)
	c.Head().Tree = tree
	c.Head().Last = chain.HashEntry(last[0])
	return c, nil
}

// ID returns the ledger's id.
func (c *Chain) ID() chain.LedgerID { return c.id }

// Head returns the chain as it is now.
func (c *Chain) Head() *Head { return c.head.Load() }

// Size returns the number of entries.
func (c *Chain) Size() chain.Seq { return c.Head().Size }

// Grown returns a channel that is closed once the chain is larger than size.
func (c *Chain) Grown(size chain.Seq) <-chan struct{} {
	if head := c.Head(); head.Size <= size {
		return head.grown
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

// Extend lets readers see the next entries, which take logSize bytes in the log. The chain keeps them.
func (c *Chain) Extend(entries [][]byte, logSize int) {
	tree := c.Head().Tree.Clone()
	var nodes []tlog.Hash
	keep := KeepStored(&nodes)
	for _, encoded := range entries {
		tree.Add(tlog.RecordHash(encoded), keep)
	}

	c.publishing.Lock()
	defer c.publishing.Unlock()
	old := c.Head()
	c.head.Store(&Head{
		Size: tree.Size(), Last: chain.HashEntry(entries[len(entries)-1]), Tree: tree, Backlog: old.Backlog + logSize,
		tail: append(old.tail, entries...), nodes: append(old.nodes, nodes...), grown: make(chan struct{}),
	})
	close(old.grown)
}

// Flush moves a head's tail to bbolt, with the checkpoint of that head. After a failure it can be repeated.
func (c *Chain) Flush(head *Head, checkpoint []byte) error {
	err := c.db.Append(chaindb.Batch{
		Head:    chaindb.Head{Ledger: c.id, Size: head.Size, Checkpoint: checkpoint},
		Entries: head.tail, FirstNode: storedNodes(head.Flushed()), Nodes: head.nodes,
	})
	if err != nil {
		return err
	}
	c.publishing.Lock()
	defer c.publishing.Unlock()
	trimmed := *c.Head()
	// The rest is copied, so that the memory of what was flushed can be freed.
	trimmed.tail = append([][]byte(nil), trimmed.tail[len(head.tail):]...)
	trimmed.nodes = append([]tlog.Hash(nil), trimmed.nodes[len(head.nodes):]...)
	trimmed.Backlog -= head.Backlog
	c.head.Store(&trimmed)
	return nil
}
