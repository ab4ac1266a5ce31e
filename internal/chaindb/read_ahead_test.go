package chaindb

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// labelled returns an entry that stands nowhere else in the file.
func labelled(seq int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64([]byte("an entry"), uint64(seq)), 200)
}

// tallFile returns a file with two levels of branches, and the page at which each entry's leaf begins.
func tallFile(t *testing.T) (db *DB, root uint64, leaves []uint64) {
	const count = 5000
	path := filepath.Join(t.TempDir(), "chain.db")
	batch := Batch{Head: Head{Size: count}}
	for seq := range count {
		batch.Entries = append(batch.Entries, labelled(seq))
	}
	check(t, Create(durable.Disk{}, path, batch))
	db, _, err := Open(durable.Disk{}, path, true)
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	check(t, db.view(entriesBucket, func(b *bolt.Bucket) error {
		root = uint64(b.Root())
		if depth := b.Stats().Depth; depth != 3 {
			t.Fatalf("the tree has %d levels", depth)
		}
		return nil
	}))
	content, err := os.ReadFile(path)
	check(t, err)
	at := 0
	for _, entry := range batch.Entries {
		at += bytes.Index(content[at:], entry)
		leaves = append(leaves, uint64(at/pageSize))
	}
	return db, root, leaves
}

func TestAReadAsksForItsOwnLeavesAndAScanForTheNextToo(t *testing.T) {
	db, root, leaves := tallFile(t)
	file, err := db.disk.Open(db.bolt.Path(), true)
	check(t, err)
	defer file.Close()
	compare := func(seqs, wanted []chain.Seq) {
		var got, want []uint64
		check(t, requestLeaves(file, root, seqs, func(offset, length int64) {
			for end := offset + length; offset < end; offset += pageSize {
				got = append(got, uint64(offset/pageSize))
			}
		}))
		for _, seq := range wanted {
			want = append(want, leaves[min(int(seq), len(leaves)-1)])
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(slices.Compact(got), slices.Compact(want)) {
			t.Fatalf("%d entries from %d ask for pages %v, and lie in %v", len(seqs), seqs[0], got, want)
		}
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		seqs := make([]chain.Seq, 1+random.IntN(40))
		for i := range seqs {
			seqs[i] = chain.Seq(random.IntN(len(leaves)))
		}
		compare(seqs, seqs)
		slices.Sort(seqs)
		compare(seqs, seqs)
	}
	for _, first := range []chain.Seq{0, 2999, 4700} {
		var scan []chain.Seq
		for i := range chain.Seq(longRead * (1 + scanAhead)) {
			scan = append(scan, first+i)
		}
		compare(scan[:longRead], scan)
	}
}

func TestDamageAheadOfAReadCostsItNoEntry(t *testing.T) {
	db, root, leaves := tallFile(t)
	file, err := db.disk.Open(db.bolt.Path(), false)
	check(t, err)
	defer file.Close()
	page := make([]byte, pageSize)
	_, err = file.ReadAt(page, int64(root*pageSize))
	check(t, err)
	last := subtree{}.child(page, uint64(len(leaves)))

	var scan []chain.Seq
	for i := range chain.Seq(longRead) {
		scan = append(scan, chain.Seq(last.first)-longRead+i)
	}
	for _, fill := range []byte{0x00, 0x01, 0xff} {
		_, err = file.WriteAt(bytes.Repeat([]byte{fill}, pageSize), int64(last.page*pageSize))
		check(t, err)
		entries, err := db.Entries(nil, scan, 1<<30)
		check(t, err)
		for i, seq := range scan {
			if !bytes.Equal(entries[i], labelled(int(seq))) {
				t.Fatalf("with a later branch full of %#x, entry %d reads wrong", fill, seq)
			}
		}
	}
}
