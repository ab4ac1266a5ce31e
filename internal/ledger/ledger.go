// Package ledger is one tenant's chain and blobs, open for appends and reads.
//
// A fact goes through these steps, each in the file of that name:
//
//	append     the caller's goroutine validates, hashes and seals it
//	sequencer  one goroutine at a time links a group, and syncs the journal once
//	applier    in the background, the group moves to packs and to bbolt
//
// Readers see a head: everything in bbolt, and the tail that is so far only in the journal.
package ledger

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/index"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Options say where a ledger is and how it behaves. Only the folders are required.
type Options struct {
	// Dir holds the data, and KeysDir the secrets and the signing key.
	Dir, KeysDir string
	// Tenant goes into the origin of a new ledger.
	Tenant string
	// RequireContext lists the types that are refused without view, projection and engine commit.
	RequireContext []string

	Reserve *durable.Reserve
	Disk    durable.Disk
	Now     func() time.Time
	Log     *slog.Logger
}

// Ledger is safe for concurrent use.
type Ledger struct {
	*Files
	options  Options
	signer   note.Signer
	lineage  Lineage
	standing *chain.Standing
	names    names
	markers  cache[*lacunav1.Marker] // by erasure entry
	listings cache[*listing]         // likewise

	appending atomic.Int32 // calls under way
	sequencer sequencer
	applier   applier
	uploads   uploads

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open opens a ledger, making it if its folders are new, and recovers it from
// any crash. If the folders do not belong together it changes nothing.
func Open(o Options) (*Ledger, error) {
	o = o.withDefaults()
	if err := refuseRestoring(o.Dir); err != nil {
		return nil, err
	}
	if !Exists(o.Dir) {
		if err := create(o); err != nil {
			return nil, fmt.Errorf("create a ledger in %s: %w", o.Dir, err)
		}
	}
	l, err := open(o)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.workers.Go(func() { l.applier.run(ctx) })
	l.workers.Go(func() { l.applier.merge(ctx) })
	l.workers.Go(func() { l.expireUploads(ctx) })
	return l, nil
}

func (o Options) withDefaults() Options {
	if o.Now == nil {
		o.Now = time.Now
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	return o
}

// open recovers a ledger, and starts nothing in the background.
func open(o Options) (*Ledger, error) {
	files, err := openFiles(o, false)
	if err != nil {
		return nil, err
	}
	l := &Ledger{Files: files, options: o, standing: chain.NewStanding(), stop: func() {}}
	l.names.refs.limit, l.names.texts.limit, l.markers.limit = maxCachedNames, maxCachedNames, maxMarkers
	l.listings.limit = maxListings
	if err := l.recover(); err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return l, nil
}

// recover brings memory to where the files are. The journal's tail is left to
// the applier, so a ledger opens even on a full disk.
func (l *Ledger) recover() error {
	if err := l.openContent(); err != nil {
		return err
	}
	if err := l.loadKey(); err != nil {
		return err
	}
	l.applier.init(l)
	if err := l.sequencer.init(l); err != nil {
		return err
	}

	// Everything is known to belong together, so writing may begin.
	if err := l.settle(); err != nil {
		return err
	}
	if err := l.catchUpIndex(); err != nil {
		return err
	}
	if err := errors.Join(l.loadLineage(), l.loadStanding()); err != nil {
		return err
	}
	if err := l.blobs.Sweep(l.citedSince(chain.Seq(l.blobs.Unswept()))); err != nil {
		return err
	}
	if err := l.resumeShredding(); err != nil {
		return err
	}
	return l.loadNames()
}

// settle makes durable what was just read. After a kill or a failed sync, the
// last change to each file may be only in the kernel's cache.
func (l *Ledger) settle() error {
	err := l.db.Settle()
	if l.options.Reserve.Spend(err) {
		err = l.db.Settle()
	}
	if err != nil {
		return err
	}
	if err := l.options.Disk.SyncDir(l.options.Dir); err != nil {
		return err
	}
	recovered := l.recovered
	l.recovered = nil
	return l.journal.Resume(recovered)
}

// loadKey reads the signing key, and refuses to go on from a tree that is not
// the one it signed last: that would be a second history.
func (l *Ledger) loadKey() error {
	path := filepath.Join(l.options.KeysDir, signingKeyName)
	secret, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if l.signer, err = note.NewSigner(string(bytes.TrimSpace(secret))); err != nil {
		return fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
	}
	// The last entry is hashed anew, since the next one will cite it.
	tree, err := chain.LoadTree(l.stored.Size-1, l)
	if err != nil {
		return err
	}
	last, err := l.fetch([]chain.Seq{l.stored.Size - 1})
	if err != nil {
		return err
	}
	tree.Add(tlog.RecordHash(last[0]), nil)
	if signed, err := l.sign(&tree); err != nil || !bytes.Equal(signed, l.stored.Checkpoint) {
		return fmt.Errorf("the chain or %s is %w: together they do not give the last checkpoint; `lacuna verify` checks the chain", path, ErrDamaged)
	}
	return nil
}

func (l *Ledger) sign(tree *chain.Tree) ([]byte, error) {
	return chain.Checkpoint{Origin: l.signer.Name(), Size: tree.Size(), Root: tree.Root()}.Sign(l.signer)
}

func (l *Ledger) catchUpIndex() error {
	for _, span := range l.index.Damaged {
		l.options.Log.Warn("rebuilding a damaged part of the index", "from", span.From, "to", span.To)
	}
	l.index.Damaged = nil
	if err := l.index.Tidy(); err != nil {
		return err
	}
	var postings []index.Posting
	for e, err := range l.Entries(context.Background(), l.index.Next(), l.Size()) {
		if err != nil {
			return fmt.Errorf("index the ledger: %w", err)
		}
		postings = l.terms.appendPostings(postings[:0], e)
		l.index.Add(postings, e.Seq+1)
		if e.Seq%1024 == 0 {
			l.index.Freeze(false)
			if _, err := l.index.Persist(); err != nil && !durable.IsFull(err) {
				return err
			}
		}
	}
	return nil
}

// loadStanding replays the few records that stay in force.
func (l *Ledger) loadStanding() error {
	past := l.Past()
	kinds := []chain.Kind{chain.KindHold, chain.KindRelease, chain.KindRetention, chain.KindCredential, chain.KindRevocation}
	for _, kind := range kinds {
		for e, err := range l.Records(context.Background(), kind, 0) {
			if err != nil {
				return err
			}
			l.standing.Apply(e)
		}
	}
	for seq := range past.Erasures(false) {
		if _, complete := l.CompletionOf(seq); !complete {
			e, err := l.Entry(seq)
			if err != nil {
				return err
			}
			l.standing.Apply(e)
		}
	}
	last, _ := past.last(number(tagShreds, 0))
	l.lastShredding.Store(uint64(last))
	return nil
}

// Close makes the ledger's files self-sufficient and releases them. No other
// call may be under way or follow. After an error, the next Open recovers.
func (l *Ledger) Close() error {
	l.stop()
	l.workers.Wait()
	err := l.applier.rest()
	if err == nil {
		err = errors.Join(l.blobs.Retire(), l.db.Settle())
	}
	return errors.Join(err, l.Files.Close())
}

// Origin returns the first line of the ledger's checkpoints.
func (l *Ledger) Origin() string { return l.signer.Name() }

// Key returns the key that verifies the ledger's checkpoints.
func (l *Ledger) Key() string { return l.lineage.Current().Key }

// Standing returns the holds, rules, credentials and erasures that are in force.
// It learns of an entry a moment before that entry is durable.
func (l *Ledger) Standing() *chain.Standing { return l.standing }

// Blobs returns the ledger's blob store, for copying. All changes go through the ledger.
func (l *Ledger) Blobs() *blobstore.Store { return l.blobs }

// Now returns the time that an entry would be recorded at, or a little earlier.
func (l *Ledger) Now() time.Time {
	return time.Unix(0, max(l.options.Now().UnixNano(), l.head.Load().recordedAt)).UTC()
}

// Clock returns the time of day. It is behind Now after the clock has been set
// back, and is the one to go by for anything that must not end early or wait for ever.
func (l *Ledger) Clock() time.Time { return l.options.Now().UTC() }

// Checkpoint returns a signed checkpoint of everything that is durable, and its size.
func (l *Ledger) Checkpoint() ([]byte, chain.Seq, error) {
	h := l.head.Load()
	signed, err := l.checkpointOf(h)
	return signed, h.size, err
}

func (l *Ledger) checkpointOf(h *head) ([]byte, error) {
	s := h.signed
	s.once.Do(func() { s.note, s.err = l.sign(&s.tree) })
	return s.note, s.err
}

// Status is a ledger at one moment.
type Status struct {
	Size          chain.Seq
	Facts, Erased uint64
	// Unapplied counts the entries that are so far only in the journal.
	Unapplied uint64
	// Unwritable says why facts are refused, if they are.
	Unwritable error
	// ClockLead is how far the last entry's recorded time is ahead of the clock, or 0.
	ClockLead time.Duration
	// UnreadNames counts the live names that do not open.
	UnreadNames int
}

// Status takes the same time on a ledger of any size.
func (l *Ledger) Status() Status {
	h := l.head.Load()
	facts, erased := l.Count(0, h.size)
	return Status{
		Size: h.size, Facts: facts, Erased: erased, Unapplied: uint64(len(h.tail)), Unwritable: l.unwritable(),
		ClockLead: max(0, time.Unix(0, h.recordedAt).Sub(l.Clock())), UnreadNames: len(l.unreadNames()),
	}
}
