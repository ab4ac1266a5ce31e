package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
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
// Repeat, Shred and Finish; after any failure, Abandon.
type Restorer struct {
	o    Options
	id   chain.LedgerID
	era  era
	lock io.Closer

	// Until Continue. failure is that of the first entries that were not taken.
	files   *Files
	state   *state.State
	failure error

	ledger *Ledger
}

// BeginRestore takes two folders that are empty, absent, or left by an interrupted restore.
func BeginRestore(o Options, id chain.LedgerID) (_ *Restorer, err error) {
	r := &Restorer{o: o.withDefaults(), id: id}
	var suffix [4]byte
	_, _ = rand.Read(suffix[:]) // it never fails
	r.era, err = newEra(fmt.Sprintf("%s/%x", originOf(o, id), suffix))
	if err != nil {
		return nil, err
	}
	if err := r.claim(); err != nil {
		return nil, errors.Join(err, r.close())
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, r.Abandon())
		}
	}()
	err = errors.Join(
		o.createBlobs(id, r.era),
		journal.Create(o.Disk, o.Dir),
		chaindb.Create(o.Disk, filepath.Join(o.Dir, chainName), chaindb.Batch{Head: chaindb.Head{Ledger: id}}),
	)
	if err != nil {
		return nil, err
	}
	r.files = &Files{options: r.o}
	if err := r.files.open(); err != nil {
		return nil, err
	}
	if err := r.files.openBlobs(); err != nil {
		return nil, err
	}
	r.state, err = state.Load(r.files.chain.Load(), r.files.index, r.files.blobs, r.o.Now)
	return r, err
}

func (r *Restorer) claim() (err error) {
	o := r.o
	marker := filepath.Join(r.o.Dir, restoringName)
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
	r.lock, err = durable.Lock(o.Dir, false)
	if err != nil {
		return err
	}
	if now, _ := os.ReadFile(marker); Exists(o.Dir) && string(now) != keys {
		return fmt.Errorf("%s has just become a ledger, and a restore overwrites nothing", o.Dir)
	}
	if err := o.Disk.WriteFile(marker, []byte(keys)); err != nil {
		return err
	}
	return o.clear(restoringName)
}

// Blobs returns the store that the blobs are imported into.
func (r *Restorer) Blobs() BlobImports {
	if r.ledger != nil {
		return r.ledger.files.blobs
	}
	return r.files.blobs
}

// Add stores the next entries. The caller verifies them, and says best what is
// wrong with any that cannot be applied, so Add leaves that failure to Continue.
func (r *Restorer) Add(entries [][]byte) error {
	if r.failure == nil {
		r.failure = r.state.Apply(state.Group{Entries: entries})
	}
	if r.failure != nil {
		return nil
	}
	return r.flush(nil)
}

func (r *Restorer) flush(checkpoint []byte) error {
	if err := r.state.Flush(r.state.Head(), checkpoint); err != nil {
		return err
	}
	_, err := r.files.index.Persist()
	return err
}

// Continue appends the restoration, giving it a new origin and key. It returns
// the state for reading, until Finish.
func (r *Restorer) Continue(restoration *entryv1.Restoration) (*state.State, error) {
	if r.failure != nil {
		return nil, r.failure
	}
	signing, err := r.era.begin(r.o)
	if err != nil {
		return nil, err
	}
	restoration.Origin = r.era.origin
	restoration.Key = r.era.verifierKey
	e := chain.Entry{
		Format: r.state.Standing().Format(), Seq: r.state.Size(), Previous: r.state.Head().Last, RecordedAt: r.state.Now().UnixNano(),
		Principal: chain.Daemon, Record: &entryv1.Record{Kind: &entryv1.Record_Restoration{Restoration: restoration}},
	}
	encoded, err := e.Append(nil)
	if err := errors.Join(err, e.Validate(), r.files.blobs.SkipTo(chain.BlobNumber(restoration.GetFirstBlob()))); err != nil {
		return nil, err
	}
	if err := r.state.Apply(state.Group{Entries: [][]byte{encoded}}); err != nil {
		return nil, err
	}
	checkpoint, err := signing.Sign(r.state.Head())
	if err != nil {
		return nil, err
	}
	if err := errors.Join(r.flush(checkpoint), r.close()); err != nil {
		return nil, err
	}
	r.ledger, err = open(r.o)
	if err != nil {
		return nil, err
	}
	return r.ledger.State, r.ledger.Upgrade(context.Background())
}

// Repeat is [records.Writer.Repeat].
func (r *Restorer) Repeat(who chain.Principal, record *entryv1.Record) (chain.Seq, error) {
	seq, err := r.ledger.Repeat(who, record)
	if err != nil {
		return 0, err
	}
	return seq, r.flushIfDue()
}

// RepeatHold is [records.Writer.RepeatHold].
func (r *Restorer) RepeatHold(who chain.Principal, record *entryv1.Record, on records.HeldNames) (chain.Seq, error) {
	seq, err := r.ledger.RepeatHold(who, record, on)
	if err != nil {
		return 0, err
	}
	return seq, r.flushIfDue()
}

// flushIfDue stands in for the flusher, which does not run during a restore.
func (r *Restorer) flushIfDue() error {
	if r.ledger.Head().Backlog < flushSize {
		return nil
	}
	return r.ledger.Flush()
}

// ExtendHolds is [records.Writer.ExtendHolds].
func (r *Restorer) ExtendHolds(ctx context.Context) error { return r.ledger.ExtendHolds(ctx) }

// Shred is [records.Writer.Shred].
func (r *Restorer) Shred(ctx context.Context, seq chain.Seq) error { return r.ledger.Shred(ctx, seq) }

// WriteFile puts a file into the tenant's folder, durably.
func (r *Restorer) WriteFile(name string, data []byte) error {
	return r.o.Disk.WriteFile(filepath.Join(r.o.Dir, name), data)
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
	r.lock, err = durable.Lock(r.o.Dir, false)
	if err != nil {
		return err
	}
	return errors.Join(r.undo(), r.close())
}

func (r *Restorer) undo() error {
	if err := r.o.clearDurably(restoringName); err != nil {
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
	if r.files != nil {
		err = errors.Join(err, r.files.Close())
	}
	if r.lock != nil {
		err = errors.Join(err, r.lock.Close())
	}
	r.ledger, r.files, r.lock = nil, nil, nil
	return err
}
