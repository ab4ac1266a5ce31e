package chaindb

import (
	"encoding/binary"
	"io"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const (
	// maxDepth is more than any sound tree has, and ends the walk of a damaged one.
	maxDepth = 8
	// maxAdvice is how much Linux reads for one request, whatever the disk's settings.
	maxAdvice = 128 << 10
)

// WillRead has the kernel start to read the leaves that hold the entries at seqs,
// which ascend. Otherwise a search of a leaf that is not in memory waits for the
// disk at every 4 KiB. It is only advice, so it leaves any failure for Entries to meet.
func (db *DB) WillRead(seqs []chain.Seq) {
	file, err := durable.Disk{}.Open(db.bolt.Path(), true)
	if err != nil {
		return
	}
	defer file.Close()
	_ = db.view(entriesBucket, func(b *bolt.Bucket) error {
		size := uint64(db.bolt.Info().PageSize)
		leaves, err := leavesOf(b, file, seqs)
		for len(leaves) > 0 {
			n := uint64(1)
			for n < min(uint64(len(leaves)), maxAdvice/size) && leaves[n] == leaves[0]+n {
				n++
			}
			file.WillRead(int64(leaves[0]*size), int64(n*size))
			leaves = leaves[n:]
		}
		return err
	})
}

func leavesOf(b *bolt.Bucket, file io.ReaderAt, seqs []chain.Seq) ([]uint64, error) {
	size := uint64(b.Tx().DB().Info().PageSize)
	w := leafWalk{pages: pageCheck{file: file, pageSize: size, pages: uint64(b.Tx().Size()) / size}, leafDepth: maxDepth}
	err := w.descend(uint64(b.Root()), 0, seqs)
	return w.leaves, err
}

// A leafWalk finds leaves from the pages that point, and reads none of them but the first.
type leafWalk struct {
	pages     pageCheck
	leafDepth int
	leaves    []uint64
}

func (w *leafWalk) descend(page uint64, depth int, seqs []chain.Seq) error {
	if depth == w.leafDepth {
		w.leaves = append(w.leaves, page)
		return nil
	}
	b, err := w.pages.read(page, w.pages.pageSize)
	if err != nil {
		return err
	}
	flags, count, _ := pageHeader(b)
	if flags != branchFlag {
		w.leafDepth = depth
		return nil
	}
	for b = b[pageHeaderSize:]; count > 0 && len(seqs) > 0; b, count = b[elementSize:], count-1 {
		n := len(seqs)
		if next := b[elementSize:]; count > 1 { // an element's key lies at an offset from the element
			n, _ = slices.BinarySearch(seqs, chain.Seq(binary.BigEndian.Uint64(next[binary.NativeEndian.Uint32(next):])))
		}
		if n > 0 {
			if err := w.descend(binary.NativeEndian.Uint64(b[8:]), depth+1, seqs[:n]); err != nil {
				return err
			}
		}
		seqs = seqs[n:]
	}
	return nil
}
