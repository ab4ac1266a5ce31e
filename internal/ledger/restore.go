package ledger

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// restoringName marks a ledger that is being restored, and holds the path of its
// keys. It is the first file written and the last removed. Meanwhile the ledger
// does not open, since erasures may be missing from it.
const restoringName = "restoring"

// IsRestoring reports whether dir holds what an interrupted restore left.
func IsRestoring(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, restoringName))
	return err == nil
}

func refuseRestoring(dir string) error {
	if IsRestoring(dir) {
		return fmt.Errorf("the restore into %s did not finish; run `lacuna restore` again", dir)
	}
	return nil
}

// Restorer builds a ledger from a copy of another. Its steps are Add, Continue,
// Repeat and Finish; after any failure, Abandon.
type Restorer struct {
	o    Options
	lock io.Closer

	// Until Continue.
	db       *chaindb.DB
	blobs    *blobstore.Store
	batch    chaindb.Batch
	tree     chain.Tree
	previous []byte

	ledger *Ledger
}

// BeginRestore takes two folders that are empty, absent, or left by an interrupted restore.
func BeginRestore(o Options, id chain.LedgerID) (_ *Restorer, err error) {
	r := &Restorer{o: o.withDefaults()}
	r.batch.Ledger = id
	if err := r.claim(); err != nil {
		return nil, errors.Join(err, r.close())
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Abandon())
		}
	}()
	blobs, path := o.blobOptions(id, func() uint64 { return uint64(r.tree.Size()) }), filepath.Join(o.Dir, chainName)
	if err := errors.Join(blobstore.Create(blobs), journal.Create(o.Disk, o.Dir), chaindb.Create(o.Disk, path, r.batch)); err != nil {
		return nil, err
	}
	if r.blobs, err = blobstore.Open(blobs); err != nil {
		return nil, err
	}
	r.db, _, err = chaindb.Open(o.Disk, path, false)
	return r, err
}

func (r *Restorer) claim() (err error) {
	o, marker := r.o, filepath.Join(r.o.Dir, restoringName)
	keys, err := filepath.Abs(o.KeysDir)
	if err != nil {
		return err
	}
	marked, _ := os.ReadFile(marker)
	for _, dir := range []string{o.Dir, o.KeysDir} {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		inUse := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != restoringName+durable.TempSuffix })
		if inUse && string(marked) != keys {
			return fmt.Errorf("%s is not empty, and a restore overwrites nothing", dir)
		}
	}
	if err := o.Disk.MkdirAll(o.Dir); err != nil {
		return err
	}
	if r.lock, err = durable.Lock(o.Dir, false); err != nil {
		return err
	}
	if now, _ := os.ReadFile(marker); Exists(o.Dir) && string(now) != keys {
		return fmt.Errorf("%s has just become a ledger, and a restore overwrites nothing", o.Dir)
	}
	if err := o.Disk.WriteFile(marker, []byte(keys)); err != nil {
		return err
	}
	return r.clear()
}

// clear removes everything but the marker. It overwrites the keys first.
// The removals need not be durable while the marker is there.
func (r *Restorer) clear() error {
	return errors.Join(r.empty(r.o.KeysDir, true), r.empty(r.o.Dir, false))
}

func (r *Restorer) empty(dir string, overwrite bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			err = errors.Join(err, r.empty(path, overwrite))
		} else if overwrite {
			err = errors.Join(err, r.zero(path))
		}
		if err == nil && entry.Name() != restoringName {
			err = r.o.Disk.Remove(path)
		}
	}
	return err
}

func (r *Restorer) zero(path string) error {
	f, err := r.o.Disk.Open(path, false)
	if err != nil {
		return err
	}
	size, err := f.Size()
	return errors.Join(err, f.Zero(0, size), f.Sync(), f.Close())
}

// Blobs returns the store that the blobs are imported into.
func (r *Restorer) Blobs() *blobstore.Store {
	if r.ledger != nil {
		return r.ledger.blobs
	}
	return r.blobs
}

// Add stores the next entries. The caller verifies them.
func (r *Restorer) Add(entries [][]byte) error {
	r.extend(entries)
	return r.db.Append(r.batch)
}

func (r *Restorer) extend(entries [][]byte) {
	b := &r.batch
	b.Entries, b.Nodes, b.FirstNode = entries, b.Nodes[:0], storedNodes(r.tree.Size())
	for _, encoded := range entries {
		r.previous = encoded
		r.tree.Add(tlog.RecordHash(encoded), func(level int, root tlog.Hash) {
			if level >= storedLevel {
				b.Nodes = append(b.Nodes, root)
			}
		})
	}
	b.Size = r.tree.Size()
}

// Continue appends the restoration, giving it a new origin and key. It returns
// the ledger for reading, until Finish.
func (r *Restorer) Continue(restoration *entryv1.Restoration) (*Ledger, error) {
	last, err := chain.Decode(r.previous)
	if err != nil {
		return nil, err
	}
	var suffix [4]byte
	if _, err := rand.Read(suffix[:]); err != nil {
		return nil, err
	}
	restoration.Origin = fmt.Sprintf("%s/%x", originOf(r.o, r.batch.Ledger), suffix)
	signer, key, err := newSigningKey(r.o, restoration.GetOrigin())
	if err != nil {
		return nil, err
	}
	restoration.Key = key
	e := chain.Entry{
		Seq: r.tree.Size(), Previous: chain.HashEntry(r.previous), RecordedAt: max(last.RecordedAt, r.o.Now().UnixNano()),
		Principal: chain.Daemon, Record: &entryv1.Record{Kind: &entryv1.Record_Restoration{Restoration: restoration}},
	}
	encoded, err := e.Append(nil)
	if err := errors.Join(err, e.Validate(), r.blobs.SkipTo(chain.BlobNumber(restoration.GetFirstBlob()))); err != nil {
		return nil, err
	}
	r.extend([][]byte{encoded})
	if r.batch.Checkpoint, err = (chain.Checkpoint{Origin: signer.Name(), Size: r.tree.Size(), Root: r.tree.Root()}).Sign(signer); err != nil {
		return nil, err
	}
	if err := errors.Join(r.db.Append(r.batch), r.close()); err != nil {
		return nil, err
	}
	r.ledger, err = open(r.o)
	return r.ledger, err
}

// Repeat appends a record whose blobs have been imported, if the rules allow it.
// An erasure may be of any length.
func (r *Restorer) Repeat(who chain.Principal, record *entryv1.Record) (seq chain.Seq, _ error) {
	l, e := r.ledger, &chain.Entry{Principal: who, Record: record}
	sub := &submission{essential: true, size: 2*proto.Size(record) + chain.MaxEntrySize}
	sub.link = func(k *linker) error {
		// On a machine whose clock is behind, a keep_for rule must not refuse what it once allowed.
		seq, k.now = k.next, max(k.now, record.GetRepeats().GetRecordedAt())
		e.Seq, e.RecordedAt = seq, k.now
		if err := firstError(e.Validate(), chain.Rules{History: k, Standing: l.standing}.Check(e)); err != nil {
			return err
		}
		if record.GetErasure() == nil {
			_, err := k.addChecked(e)
			return err
		}
		return k.addParts(who, record, splitErased(record.GetErasure()))
	}
	if l.sequencer.submit(sub); sub.err == nil && l.head.Load().backlog >= applySize {
		return seq, l.Flush()
	}
	return seq, sub.err
}

// Finish closes the ledger, and only then lets it be opened.
func (r *Restorer) Finish() error {
	if err := r.close(); err != nil {
		return err
	}
	return r.unmark()
}

// Abandon destroys what was restored, secrets included.
func (r *Restorer) Abandon() (err error) {
	_ = r.close() // its files are about to go
	if !IsRestoring(r.o.Dir) {
		return nil // Finish failed only in its last sync
	}
	if r.lock, err = durable.Lock(r.o.Dir, false); err != nil {
		return err
	}
	return errors.Join(r.undo(), r.close())
}

// undo lets the marker go only once nothing else can come back.
func (r *Restorer) undo() error {
	if err := r.clear(); err != nil {
		return err
	}
	if err := r.o.Disk.SyncDir(r.o.KeysDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := r.o.Disk.SyncDir(r.o.Dir); err != nil {
		return err
	}
	return r.unmark()
}

func (r *Restorer) unmark() error {
	if err := r.o.Disk.Remove(filepath.Join(r.o.Dir, restoringName)); err != nil {
		return err
	}
	return r.o.Disk.SyncDir(r.o.Dir)
}

func (r *Restorer) close() (err error) {
	if r.ledger != nil {
		err = r.ledger.Close()
	}
	if r.blobs != nil {
		err = errors.Join(err, r.blobs.Close())
	}
	if r.db != nil {
		err = errors.Join(err, r.db.Close())
	}
	if r.lock != nil {
		err = errors.Join(err, r.lock.Close())
	}
	r.ledger, r.blobs, r.db, r.lock = nil, nil, nil, nil
	return err
}
