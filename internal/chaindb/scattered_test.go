package chaindb

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	bolt "go.etcd.io/bbolt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

func TestScatteredEntriesAndTheirLeavesAreFound(t *testing.T) {
	const count = 12_000 // enough for two levels of branches
	path, batch := filepath.Join(t.TempDir(), "chain.db"), Batch{Head: Head{Size: count}}
	for seq := range count {
		batch.Entries = append(batch.Entries, entry(seq))
	}
	check(t, Create(durable.Disk{}, path, batch, func(db *DB) error {
		file, err := os.Open(db.bolt.Path())
		check(t, err)
		defer file.Close()
		for _, stride := range []chain.Seq{1, 7, maxSteps, maxSteps + 1, 1000} {
			var seqs []chain.Seq
			for seq := chain.Seq(0); seq < count; seq += stride {
				seqs = append(seqs, seq)
			}
			db.WillRead(seqs)
			entries, err := db.Entries(nil, append(seqs, count), 1<<30)
			check(t, err)
			holds := func(got []byte, seq chain.Seq) bool { return bytes.Equal(got, entry(int(seq))) }
			if !slices.EqualFunc(entries[:len(seqs)], seqs, holds) || len(entries[len(seqs)]) > 0 {
				t.Errorf("stride %d: other entries were read", stride)
			}
			check(t, db.view(entriesBucket, func(b *bolt.Bucket) error {
				got, err := leavesOf(b, file, seqs)
				// The first leaf is read, not advised.
				if want := pagesOf(db, b, seqs)[1:]; !slices.Equal(got, want) {
					t.Errorf("stride %d: got leaves %v, want %v", stride, got, want)
				}
				return err
			}))
		}
		return nil
	}))
}

func pagesOf(db *DB, b *bolt.Bucket, seqs []chain.Seq) (pages []uint64) {
	info := db.bolt.Info()
	for _, seq := range seqs {
		value := b.Get(binary.BigEndian.AppendUint64(nil, uint64(seq)))
		pages = append(pages, uint64(uintptr(unsafe.Pointer(&value[0]))-info.Data)/uint64(info.PageSize))
	}
	return slices.Compact(pages)
}
