// Package chaindb keeps a ledger's entries, the upper levels of its Merkle tree
// and its last checkpoint in bbolt. Nothing in it is ever changed or removed
// but the head, and no transaction outlasts a call.
package chaindb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// Version is the version of a ledger's folders: this file and all beside it.
// The first start writes it, and every earlier version opens as it is.
const Version = 2

// ErrDamaged reports a file that bbolt, or this package, cannot make sense of.
var ErrDamaged = fmt.Errorf("the chain's file is %w", fault.ErrDamaged)

var (
	entriesBucket = []byte("entries") // seq, big-endian → the entry
	nodesBucket   = []byte("nodes")   // index, big-endian → the node's hash
	metaBucket    = []byte("meta")
	headKey       = []byte("head") // version ‖ ledger id ‖ size ‖ checkpoint ‖ CRC-32
)

// bbolt writes each page with a call of its own, so large pages are cheaper.
const pageSize = 16 << 10

const headPrefix = 4 + len(chain.LedgerID{}) + 8

// Head says how far the file goes.
type Head struct {
	Ledger chain.LedgerID
	Size   chain.Seq
	// Checkpoint is signed, and covers exactly Size entries.
	Checkpoint []byte
}

// Batch extends the file to a new head.
type Batch struct {
	Head
	// Entries end at the head's size.
	Entries   [][]byte
	FirstNode int64
	Nodes     []tlog.Hash
}

// DB is safe for concurrent use.
type DB struct {
	disk durable.Disk
	bolt *bolt.DB
	pace pace

	reading    sync.RWMutex // held for reading through each transaction
	committing sync.Mutex
	// doubted says that the newer meta page may be only in the kernel's cache:
	// the last commit failed, or was another process's.
	doubted bool
}

// Create makes the file from its first batch and any more that fill appends,
// whole or not at all. It replaces a file that is there.
func Create(disk durable.Disk, path string, first Batch, fill ...func(*DB) error) error {
	temp := path + durable.TempSuffix
	if err := build(disk, temp, first, fill); err != nil {
		return errors.Join(err, disk.Remove(temp))
	}
	return disk.Rename(temp, path)
}

// build needs no sync of its own, since each commit ends with one.
func build(disk durable.Disk, path string, first Batch, fill []func(*DB) error) error {
	f, err := disk.Create(path)
	if err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	db, err := open(disk, path, false)
	if err != nil {
		return err
	}
	err = db.Append(first)
	for _, more := range fill {
		if err == nil {
			err = more(db)
		}
	}
	return errors.Join(err, db.Close())
}

// Open opens a file that exists, and writes nothing. The caller holds the folder's lock.
func Open(disk durable.Disk, path string, readOnly bool) (*DB, Head, error) {
	// bbolt would take a missing or empty file for a new one.
	if info, err := os.Stat(path); err != nil {
		return nil, Head{}, err
	} else if info.Size() == 0 {
		return nil, Head{}, fmt.Errorf("%w: %s is empty", ErrDamaged, path)
	}
	db, err := open(disk, path, true)
	if err != nil {
		return nil, Head{}, err
	}
	var head Head
	err = guard(func() error { return checkPages(db.bolt, readOnly) })
	if err == nil {
		err = db.view(metaBucket, func(b *bolt.Bucket) error { return head.decode(b.Get(headKey)) })
	}
	if err != nil {
		return nil, Head{}, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	if readOnly {
		return db, head, nil
	}
	if err := db.Close(); err != nil {
		return nil, Head{}, err
	}
	db, err = open(disk, path, false)
	if err != nil {
		return nil, Head{}, err
	}
	db.doubted = true
	return db, head, nil
}

func open(disk durable.Disk, path string, readOnly bool) (*DB, error) {
	db := &DB{disk: disk}
	err := guard(func() (err error) {
		db.bolt, err = bolt.Open(path, 0o600, &bolt.Options{ReadOnly: readOnly, PageSize: pageSize, NoStatistics: true})
		var system *os.PathError
		if err != nil && !errors.As(err, &system) {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	db.bolt.AllocSize = 4 << 20
	return db, nil
}

// guard turns the panics and faults with which bbolt meets a damaged page into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	return use()
}

func (db *DB) view(bucket []byte, use func(*bolt.Bucket) error) error {
	db.reading.RLock()
	defer db.reading.RUnlock()
	return guard(func() error {
		return db.bolt.View(func(tx *bolt.Tx) error {
			b := tx.Bucket(bucket)
			if b == nil {
				return fmt.Errorf("%w: it has no %s", ErrDamaged, bucket)
			}
			return use(b)
		})
	})
}

func (h Head) encode() []byte {
	b := binary.BigEndian.AppendUint32(nil, Version)
	b = binary.BigEndian.AppendUint64(append(b, h.Ledger[:]...), uint64(h.Size))
	b = append(b, h.Checkpoint...)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func (h *Head) decode(b []byte) error {
	end := len(b) - 4
	if end < headPrefix || crc32.ChecksumIEEE(b[:end]) != binary.BigEndian.Uint32(b[end:]) {
		return fmt.Errorf("%w: its head does not match its checksum", ErrDamaged)
	}
	if version := binary.BigEndian.Uint32(b); version == 0 || version > Version {
		return fmt.Errorf("%w: the ledger has format %d, and this build reads formats up to %d", chain.ErrUnsupported, version, Version)
	}
	h.Ledger = chain.LedgerID(b[4:])
	h.Size = chain.Seq(binary.BigEndian.Uint64(b[headPrefix-8:]))
	h.Checkpoint = slices.Clone(b[headPrefix:end])
	return nil
}

// Append commits a batch durably. After a failure it may be given again, or a longer one.
func (db *DB) Append(batch Batch) error {
	return db.commit(func(tx *bolt.Tx) error {
		meta, err := tx.CreateBucketIfNotExists(metaBucket)
		if err != nil {
			return err
		}
		first := uint64(batch.Size) - uint64(len(batch.Entries))
		return errors.Join(
			meta.Put(headKey, batch.encode()),
			extend(tx, entriesBucket, first, len(batch.Entries), func(i int) []byte { return batch.Entries[i] }),
			extend(tx, nodesBucket, uint64(batch.FirstNode), len(batch.Nodes), func(i int) []byte { return batch.Nodes[i][:] }),
		)
	})
}

// Recommit commits nothing new. That makes the head durable if the last run was
// killed in its commit, and puts it in both of bbolt's meta pages, so that
// damage to one cannot take the file back to an earlier head.
//
// A head of an earlier version gets this one. So an earlier build refuses the folders
// before any other file has something that it would take for damage.
func (db *DB) Recommit() error {
	return db.commit(func(tx *bolt.Tx) error {
		meta := tx.Bucket(metaBucket)
		stored := meta.Get(headKey)
		var head Head
		if err := head.decode(stored); err != nil || binary.BigEndian.Uint32(stored) == Version {
			return err
		}
		return meta.Put(headKey, head.encode())
	})
}

func (db *DB) commit(fill func(*bolt.Tx) error) error {
	db.committing.Lock()
	defer db.committing.Unlock()
	if db.doubted {
		// A commit that failed in its last sync has left bbolt free to reuse pages that an older read is on.
		db.reading.Lock()
		err := db.rewriteMetaPages()
		db.reading.Unlock()
		if err != nil {
			return err
		}
	}
	err := db.disk.Do(durable.Op{Action: durable.Commit, Path: db.bolt.Path()}, func() error {
		return guard(func() error { return db.bolt.Update(fill) })
	})
	db.doubted = err != nil
	return err
}

// rewriteMetaPages makes durable the commit that bbolt takes for the last. The
// next one overwrites the pages which that one freed, and until then a power
// cut would go back to a meta page that still points at them.
func (db *DB) rewriteMetaPages() error {
	f, err := db.disk.Open(db.bolt.Path(), false)
	if err != nil {
		return err
	}
	pages := make([]byte, 2*pageSize)
	_, err = f.ReadAt(pages, 0)
	if err == nil {
		_, err = f.WriteAt(pages, 0)
	}
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func extend(tx *bolt.Tx, bucket []byte, first uint64, count int, value func(int) []byte) error {
	b, err := tx.CreateBucketIfNotExists(bucket)
	if err != nil {
		return err
	}
	b.FillPercent = 1 // keys only ascend, so no page needs room for later
	var key [8]byte
	for i := range count {
		binary.BigEndian.PutUint64(key[:], first+uint64(i))
		if err := b.Put(key[:], value(i)); err != nil {
			return err
		}
	}
	return nil
}

// Close waits for the calls under way.
func (db *DB) Close() error { return db.bolt.Close() }
