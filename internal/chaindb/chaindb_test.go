package chaindb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const size = 100

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func entry(seq int) []byte { return bytes.Repeat([]byte{byte(seq)}, 1000) }

// specimen returns a file with a branch page, and the number of that page.
func specimen(t *testing.T) (path string, root uint64) {
	path = filepath.Join(t.TempDir(), "chain.db")
	batch := Batch{Head: Head{Size: size}}
	for seq := range size {
		batch.Entries = append(batch.Entries, entry(seq))
	}
	check(t, Create(durable.Disk{}, path, batch, func(db *DB) error {
		return errors.Join(db.Recommit(), db.view(entriesBucket, func(b *bolt.Bucket) error {
			root = uint64(b.Root())
			return nil
		}))
	}))
	return path, root
}

func TestNoWrongPointerIsFollowedIntoALoopOrOverAnEntry(t *testing.T) {
	path, root := specimen(t)
	sound, err := os.ReadFile(path)
	check(t, err)
	const pageSize = 16 << 10
	meta := uint64(0)
	if txid := metaFreeList + 16; sound[pageSize+txid] > sound[txid] {
		meta = pageSize
	}
	freeList := binary.NativeEndian.Uint64(sound[meta+metaFreeList:])
	pointers := map[string]uint64{"branch": root*pageSize + pageHeaderSize + elementSize + 8, "free list": freeList*pageSize + pageHeaderSize}
	seqs := make([]chain.Seq, size)
	for i := range seqs {
		seqs[i] = chain.Seq(i)
	}

	for name, offset := range pointers {
		for page := range uint64(20) {
			damaged := slices.Clone(sound)
			binary.NativeEndian.PutUint64(damaged[offset:], page)
			check(t, os.WriteFile(path, damaged, 0o600))
			db, _, err := Open(durable.Disk{}, path, false)
			if errors.Is(err, ErrDamaged) {
				continue
			}
			check(t, err)
			check(t, db.Append(Batch{Head: Head{Size: size + 30}, Entries: slices.Repeat([][]byte{entry(0)}, 30)}))
			entries, err := db.Entries(nil, seqs, 1<<20)
			check(t, errors.Join(err, db.Close()))
			for seq, got := range entries {
				if !bytes.Equal(got, entry(seq)) {
					t.Fatalf("with the %s pointing at page %d it opened, and lost entry %d", name, page, seq)
				}
			}
		}
	}
}

func TestANewerFormatIsUnsupportedAndNotDamaged(t *testing.T) {
	path, _ := specimen(t)
	db, head, err := Open(durable.Disk{}, path, false)
	check(t, err)
	newer := head.encode()
	newer[3]++
	binary.BigEndian.PutUint32(newer[len(newer)-4:], crc32.ChecksumIEEE(newer[:len(newer)-4]))
	check(t, db.commit(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(headKey, newer) }))
	check(t, db.Close())
	if _, _, err := Open(durable.Disk{}, path, true); !errors.Is(err, chain.ErrUnsupported) || errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestTheCommitAfterAFailedOneWaitsForOpenReads(t *testing.T) {
	path, landed := filepath.Join(t.TempDir(), "chain.db"), errors.New("landed, and reported as failed")
	check(t, Create(durable.Disk{}, path, Batch{Head: Head{Size: 1}, Entries: [][]byte{entry(0)}}))
	var failure error
	var reading atomic.Bool
	db, _, err := Open(durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		if op.Action != durable.Commit {
			return do()
		}
		if failure == nil && reading.Load() {
			t.Error("a commit began under a read that is older than the failed one")
		}
		return errors.Join(do(), failure)
	}}, path, false)
	check(t, err)
	check(t, db.Recommit())

	next := make(chan error)
	check(t, db.view(entriesBucket, func(*bolt.Bucket) error {
		reading.Store(true)
		defer reading.Store(false)
		if failure = landed; !errors.Is(db.Recommit(), landed) {
			t.Fatal("the commit did not fail")
		}
		failure = nil
		go func() { next <- db.Recommit() }()
		for !t.Failed() && db.reading.TryRLock() { // until the commit waits, or has not
			db.reading.RUnlock()
			runtime.Gosched()
		}
		return nil
	}))
	check(t, errors.Join(<-next, db.Close()))
}
