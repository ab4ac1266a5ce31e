package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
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
	if exists(filepath.Join(o.Dir, memberName)) {
		o.Cluster = noCluster{}
	}
	l, err := Open(o)
	if err != nil {
		return Reindexed{}, err
	}
	relocated, err := l.files.blobs.Relocate()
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
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	empty := chaindb.Head{Ledger: stored.Ledger}
	fill := func(to *chaindb.DB) error {
		return copyChain(ctx, committed.Inspect(db, stored, nil), committed.Inspect(to, empty, nil), stored.Checkpoint, progress)
	}
	if err := chaindb.Create(o.Disk, path, chaindb.Batch{Head: empty}, fill); err != nil {
		return err
	}
	runs, _ := os.ReadDir(filepath.Join(o.Dir, indexName)) // with no folder there is nothing to remove
	for _, run := range runs {
		err = errors.Join(err, o.Disk.Remove(filepath.Join(o.Dir, indexName, run.Name())))
	}
	return err
}

// copyChain fails unless the entries give the stored checkpoint, so that no rebuilt file vouches for damage.
func copyChain(ctx context.Context, from, to *committed.Chain, checkpoint []byte, progress func(done, all chain.Seq)) error {
	for entries, err := range from.Encoded(ctx, 0, from.Size()) {
		if err != nil {
			return err
		}
		to.Extend(entries, 0)
		head := to.Head()
		if head.Size-head.Flushed() < reindexBatch && head.Size < from.Size() {
			continue
		}
		if err := to.Flush(head, checkpoint); err != nil {
			return err
		}
		progress(head.Size, from.Size())
	}
	signed, err := chain.ReadCheckpoint(checkpoint) // Open checks its signature
	if err != nil || signed.Root != to.Head().Tree.Root() {
		return fmt.Errorf("the entries themselves are %w, and nothing can be rebuilt from them; `lacuna verify` names them", fault.ErrDamaged)
	}
	return nil
}
