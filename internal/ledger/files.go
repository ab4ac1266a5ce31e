package ledger

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/journal"
)

// Files is what a ledger has stored. By itself it only reads, and bears with
// damage, so that a stopped ledger can be verified.
type Files struct {
	where    Options
	readOnly bool
	closers  []io.Closer

	db        *chaindb.DB
	stored    chaindb.Head // as it was at opening
	journal   *journal.Journal
	recovered []journal.Recovered
	index     *index.Index
	terms     terms
	blobs     *blobstore.Store // nil until openContent

	head    atomic.Pointer[head]
	publish sync.Mutex // orders changes of head

	// lastShredding is the seq of the last erasure or expiry, or 0. It spares
	// most questions about erasure a trip to the index.
	lastShredding atomic.Uint64
}

// A head is the durable chain at one moment. It never changes.
type head struct {
	size       chain.Seq
	recordedAt int64
	last       chain.Hash // of the last entry
	signed     *signedTree

	// What is not in bbolt yet: the last entries, the nodes that they complete,
	// and the size of their journal records.
	tail    [][]byte
	nodes   []tlog.Hash
	backlog int

	// grown is closed once there is a longer head.
	grown chan struct{}
}

type signedTree struct {
	tree chain.Tree
	once sync.Once
	note []byte
	err  error
}

func (h *head) applied() chain.Seq { return h.size - chain.Seq(len(h.tail)) }

// afterApplied returns what holds the hash of the last entry in bbolt.
func (h *head) afterApplied() []byte {
	if len(h.tail) > 0 {
		return h.tail[0]
	}
	return h.last[:]
}

// Inspect opens a stopped ledger for reading. The keys are needed only for a deep verification.
func Inspect(dir, keysDir string) (*Files, error) {
	if err := refuseRestoring(dir); err != nil {
		return nil, err
	}
	return openFiles(Options{Dir: dir, KeysDir: keysDir}, true)
}

func openFiles(o Options, readOnly bool) (_ *Files, err error) {
	f := &Files{where: o, readOnly: readOnly}
	defer func() {
		if err != nil {
			err = errors.Join(asDamage(err), f.Close())
		}
	}()
	lock, err := durable.Lock(o.Dir, readOnly)
	if err != nil {
		return nil, err
	}
	f.closers = append(f.closers, lock)
	if f.db, f.stored, err = chaindb.Open(o.Disk, filepath.Join(o.Dir, chainName), readOnly); err != nil {
		return nil, err
	}
	f.closers, f.terms = append(f.closers, f.db), newTerms(f.stored.Ledger)
	if f.journal, f.recovered, err = journal.Open(o.Disk, o.Dir, f.stored.Ledger, f.stored.Size, readOnly); err != nil {
		return nil, err
	}
	f.closers = append(f.closers, f.journal)

	h := &head{size: f.stored.Size, grown: make(chan struct{})}
	for _, r := range f.recovered {
		entries, _, ok := splitGroup(r.Record)
		if !ok {
			return nil, fmt.Errorf("%w: its record of entry %d holds no group", journal.ErrDamaged, r.First)
		}
		h.size, h.tail, h.backlog = r.Next, append(h.tail, entries...), h.backlog+len(r.Frame)
	}
	f.head.Store(h)
	if f.index, err = index.Open(o.Disk, filepath.Join(o.Dir, indexName), f.stored.Ledger, h.size); err != nil {
		return nil, err
	}
	f.closers = append(f.closers, f.index)
	return f, nil
}

// openContent opens the blob store, with the blobs of the journal's tail in it.
func (f *Files) openContent() error {
	if f.blobs != nil {
		return nil
	}
	o := f.where.blobOptions(f.stored.Ledger, func() uint64 { return uint64(f.Size()) })
	o.ReadOnly = f.readOnly
	blobs, err := blobstore.Open(o)
	if err != nil {
		return err
	}
	f.blobs, f.closers = blobs, append(f.closers, blobs)
	for _, r := range f.recovered {
		_, records, _ := splitGroup(r.Record)
		if err := blobs.Stage(records); err != nil {
			return err
		}
	}
	return nil
}

// UseTier gives the blob store its object storage, before any content is read.
// Each origin has a folder there, since a restored ledger numbers its packs anew.
func (f *Files) UseTier(tier bucket.Bucket, cacheSize int64) error {
	if err := f.openContent(); err != nil {
		return err
	}
	checkpoint, err := chain.ReadCheckpoint(f.stored.Checkpoint)
	if err != nil {
		return err
	}
	cacheDir := f.where.Dir
	if f.readOnly {
		cacheDir = ""
	}
	origin := chain.DigestOf([]byte(checkpoint.Origin))
	return f.blobs.UseTier(tier.Sub(hex.EncodeToString(origin[:8])), cacheDir, cacheSize)
}

// asDamage makes the lower packages' reports of damage match ErrDamaged.
func asDamage(err error) error {
	if errors.Is(err, chaindb.ErrDamaged) || errors.Is(err, journal.ErrDamaged) {
		return damage{err}
	}
	return err
}

type damage struct{ error }

func (d damage) Unwrap() []error { return []error{d.error, ErrDamaged} }

// Close releases the files.
func (f *Files) Close() (err error) {
	for i := len(f.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, f.closers[i].Close())
	}
	return err
}

// ID returns the ledger's id.
func (f *Files) ID() chain.LedgerID { return f.stored.Ledger }

// Size returns the number of durable entries.
func (f *Files) Size() chain.Seq { return f.head.Load().size }

// Grown returns a channel that is closed once the ledger is larger than size.
func (f *Files) Grown(size chain.Seq) <-chan struct{} {
	if h := f.head.Load(); h.size <= size {
		return h.grown
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}
