package ledger

import (
	"encoding/hex"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// Files is a ledger's open files. By itself it only reads, and bears with
// damage, so that a stopped ledger can be verified.
type Files struct {
	options  Options
	readOnly bool
	closers  []io.Closer

	db      *chaindb.DB
	stored  chaindb.Head // as it was at opening
	journal *journal.Journal
	index   *index.Index
	blobs   *blobstore.Store // nil until openBlobs

	isMember bool
	member   memberFile // as it was at opening
	// chain is at first all that the files hold, unchecked. Recovery replaces it.
	chain atomic.Pointer[committed.Chain]

	// What the journal has beyond bbolt, until recovery takes it.
	frames []journal.Recovered
	groups []state.Group
	// openedSize is the number of entries at opening, those groups included.
	openedSize chain.Seq
}

// Inspect opens a stopped ledger for reading. The keys are needed only for a deep verification.
func Inspect(dir, keysDir string) (*Files, error) {
	if err := refuseRestoring(dir); err != nil {
		return nil, err
	}
	return openFiles(Options{Dir: dir, KeysDir: keysDir}, true)
}

func openFiles(o Options, readOnly bool) (*Files, error) {
	lock, err := durable.Lock(o.Dir, readOnly)
	if err != nil {
		return nil, err
	}
	f := &Files{options: o, readOnly: readOnly, closers: []io.Closer{lock}}
	if err := f.open(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// open is for a caller that holds the folder's lock.
func (f *Files) open() (err error) {
	o := f.options
	f.member, f.isMember, err = readMemberFile(o.Dir)
	if err != nil {
		return err
	}
	f.db, f.stored, err = chaindb.Open(o.Disk, filepath.Join(o.Dir, chainName), f.readOnly)
	if err != nil {
		return err
	}
	f.closers = append(f.closers, f.db)
	f.journal, f.frames, err = journal.Open(o.Disk, o.Dir, f.stored.Ledger, f.stored.Size, f.readOnly)
	if err != nil {
		return err
	}
	f.closers = append(f.closers, f.journal)

	var tail [][]byte
	for _, frame := range f.frames {
		group, err := decodeGroup(frame.Frame)
		if err != nil {
			return err
		}
		f.groups = append(f.groups, group)
		tail = append(tail, group.Entries...)
	}
	f.chain.Store(committed.Inspect(f.db, f.stored, tail))
	f.openedSize = f.chain.Load().Size()
	f.index, err = index.Open(o.Disk, filepath.Join(o.Dir, indexName), f.stored.Ledger, f.openedSize)
	if err != nil {
		return err
	}
	f.closers = append(f.closers, f.index)
	return nil
}

// UseRoots says where the root key may be, before the keys are needed.
func (f *Files) UseRoots(roots keyring.Roots) { f.options.Roots = roots }

func (f *Files) size() chain.Seq { return max(f.openedSize, f.chain.Load().Size()) }

// position is how many entries the next start will find. What a member has not flushed, only its cluster gives back.
func (f *Files) position() uint64 {
	if f.options.Cluster != nil {
		return uint64(f.chain.Load().Head().Flushed())
	}
	return uint64(f.size())
}

func (f *Files) openBlobs() error {
	if f.blobs != nil {
		return nil
	}
	o := f.options.blobOptions(f.stored.Ledger, f.position)
	o.ReadOnly = f.readOnly
	blobs, err := blobstore.Open(o)
	if err != nil {
		return err
	}
	f.blobs = blobs
	f.closers = append(f.closers, blobs)
	if !f.readOnly {
		return nil // recovery applies the journal's groups, blobs and all
	}
	for _, group := range f.groups {
		if err := blobs.Stage(slices.Concat(group.Blobs...)); err != nil {
			return err
		}
	}
	return nil
}

// UseTier gives the blob store its object storage, before any content is read.
// Each origin has a folder there, since a restored ledger numbers its packs anew. So has each member of a cluster.
func (f *Files) UseTier(tier bucket.Bucket, cacheSize int64) error {
	if err := f.openBlobs(); err != nil {
		return err
	}
	if f.isMember && f.stored.Size == 0 {
		return nil // it has no origin yet, and is opened again once it has been given its entries
	}
	checkpoint, err := chain.ReadCheckpoint(f.stored.Checkpoint)
	if err != nil {
		return err
	}
	cacheDir := f.options.Dir
	if f.readOnly {
		cacheDir = ""
	}
	origin := chain.DigestOf([]byte(checkpoint.Origin))
	return f.blobs.UseTier(tier.Sub(hex.EncodeToString(origin[:8])+f.member.Tier), cacheDir, cacheSize)
}

// Close releases the files.
func (f *Files) Close() (err error) {
	for _, closer := range slices.Backward(f.closers) {
		err = errors.Join(err, closer.Close())
	}
	return err
}

func (f *Files) source(size chain.Seq, checkpoint []byte) audit.Source {
	return audit.Source{Chain: f.chain.Load(), Index: f.index, To: size, Signed: checkpoint, OpenBlobs: func() (*blobstore.Store, error) {
		err := f.openBlobs()
		return f.blobs, err
	}}
}

// Source returns the stored chain. The checkpoint leaves out a tail that only the journal holds.
func (f *Files) Source() audit.Source { return f.source(f.size(), f.stored.Checkpoint) }
