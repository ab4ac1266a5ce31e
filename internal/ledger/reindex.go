package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/transparency-dev/formats/log"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// reindexBatch is how many entries share a commit of the new file.
const reindexBatch = 1 << 15

// Reindexed describes a ledger whose derived files were rebuilt.
type Reindexed struct {
	Size chain.Seq
	// Relocated counts the blobs whose place in the packs had been lost.
	Relocated int
}

// Reindex rebuilds all that a stopped ledger derives from its entries and packs:
// the index, the Merkle tree, bbolt's own structure and the blobs' locations. It
// needs room for a second copy of the chain, and can be interrupted at any point.
// progress receives the number of entries done, and the number in all.
func Reindex(ctx context.Context, o Options, progress func(done, all chain.Seq)) (Reindexed, error) {
	if err := rewriteChain(ctx, o, progress); err != nil {
		return Reindexed{}, err
	}
	l, err := Open(o)
	if err != nil {
		return Reindexed{}, err
	}
	relocated, err := l.blobs.Relocate()
	return Reindexed{l.Size(), relocated}, errors.Join(err, l.Close())
}

func rewriteChain(ctx context.Context, o Options, progress func(done, all chain.Seq)) (err error) {
	lock, err := durable.Lock(o.Dir, false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	path := filepath.Join(o.Dir, chainName)
	db, stored, err := chaindb.Open(o.Disk, path, true)
	if err != nil {
		return asDamage(err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	old := &Files{db: db}
	old.head.Store(&head{size: stored.Size})

	empty := chaindb.Batch{Head: chaindb.Head{Ledger: stored.Ledger}}
	if err := chaindb.Create(o.Disk, path, empty, func(to *chaindb.DB) error { return old.copyChain(ctx, to, stored, progress) }); err != nil {
		return err
	}
	runs, _ := os.ReadDir(filepath.Join(o.Dir, indexName)) // with no folder there is nothing to remove
	for _, run := range runs {
		err = errors.Join(err, o.Disk.Remove(filepath.Join(o.Dir, indexName, run.Name())))
	}
	return err
}

// copyChain fails unless the entries give the stored checkpoint, so that no rebuilt file vouches for damage.
func (f *Files) copyChain(ctx context.Context, to *chaindb.DB, stored chaindb.Head, progress func(done, all chain.Seq)) error {
	var tree chain.Tree
	batch := chaindb.Batch{Head: stored}
	for entries, err := range f.Encoded(ctx, 0, stored.Size) {
		if err != nil {
			return err
		}
		for _, encoded := range entries {
			tree.Add(tlog.RecordHash(encoded), func(level int, root tlog.Hash) {
				if level >= storedLevel {
					batch.Nodes = append(batch.Nodes, root)
				}
			})
		}
		batch.Size, batch.Entries = tree.Size(), append(batch.Entries, entries...)
		if len(batch.Entries) >= reindexBatch || batch.Size == stored.Size {
			if err := to.Append(batch); err != nil {
				return err
			}
			batch.Entries, batch.Nodes, batch.FirstNode = nil, nil, storedNodes(batch.Size)
			progress(batch.Size, stored.Size)
		}
	}
	var signed log.Checkpoint // Open checks its signature
	if _, err := signed.Unmarshal(stored.Checkpoint); err != nil || string(signed.Hash) != string(new(tree.Root())[:]) {
		return fmt.Errorf("the entries themselves are %w, and nothing can be rebuilt from them; `lacuna verify` names them", ErrDamaged)
	}
	return nil
}
