package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/signer"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// open recovers a ledger, and starts nothing in the background.
func open(o Options) (*Ledger, error) {
	files, err := openFiles(o, false)
	if err != nil {
		return nil, err
	}
	l, err := recoverFrom(files)
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return l, nil
}

// recoverFrom brings memory to where the files are. The journal's groups are applied as new
// ones would be, and left to the flusher, so a ledger opens even on a full disk.
func recoverFrom(files *Files) (*Ledger, error) {
	key, err := checkFiles(files)
	if err != nil {
		return nil, err
	}
	// Everything is known to belong together, so writing may begin.
	if err := files.takeRole(); err != nil {
		return nil, err
	}
	if err := syncWhatWasRead(files); err != nil {
		return nil, err
	}
	log := files.options.Log
	for _, span := range files.index.Damaged {
		log.Warn("rebuilding a damaged part of the index", "from", span.From, "to", span.To)
	}
	files.index.Damaged = nil
	s, err := state.Load(files.chain.Load(), files.index, files.blobs, files.options.Now)
	if err != nil {
		return nil, err
	}
	for _, group := range files.groups {
		if err := s.Apply(group); err != nil {
			return nil, fmt.Errorf("%w: %w", journal.ErrDamaged, err)
		}
	}
	files.groups = nil

	l := assemble(files, s, key)
	if err := l.destroyLeftovers(); err != nil {
		return nil, err
	}
	if err := s.LoadNames(); err != nil {
		return nil, err
	}
	if unread := len(s.UnreadNames()); unread > 0 {
		log.Error("names do not open; run `lacuna verify --deep`", "count", unread)
	}
	return l, nil
}

// checkFiles returns the signing key. It refuses keys of other data, and a tree
// that is not the one that the key signed last: that would begin a second history.
func checkFiles(files *Files) (*signer.Signer, error) {
	if err := files.openBlobs(); err != nil {
		return nil, err
	}
	key, err := signer.New(files.blobs.Keys().SigningKey())
	if err != nil {
		return nil, err
	}
	entries, err := committed.Open(files.db, files.stored)
	if err != nil {
		return nil, err
	}
	files.chain.Store(entries)
	if entries.Size() == 0 && files.isMember {
		return key, nil // it is yet to be given its first entry
	}
	return key, key.Confirm(entries.Size(), entries.Head().Tree.Root(), files.stored.Checkpoint)
}

// syncWhatWasRead is needed because, after a kill or a failed sync, the last
// change to each file may be only in the kernel's cache.
func syncWhatWasRead(files *Files) error {
	o := files.options
	if err := o.Reserve.Retry(files.db.Recommit); err != nil {
		return err
	}
	if err := o.Disk.SyncDir(o.Dir); err != nil {
		return err
	}
	frames := files.frames
	files.frames = nil
	return files.journal.Resume(frames)
}

// destroyLeftovers destroys the secrets that no entry owns, and those that an entry has ordered shredded.
func (l *Ledger) destroyLeftovers() error {
	blobs := l.files.blobs
	if l.files.options.Cluster != nil {
		return blobs.Mend() // only the cluster knows what no entry will own: see GiveUp
	}
	if err := blobs.Sweep(l.citedSince(blobs.Unswept())); err != nil {
		return err
	}
	ctx := context.Background()
	due, err := l.Unshredded(ctx)
	for _, seq := range due {
		// An erasure that cannot be finished stays incomplete, and must not keep the rest from being read.
		if err := l.Shred(ctx, seq); err != nil {
			l.files.options.Log.Error("shredding did not finish", "erasure", seq, "error", err)
		}
	}
	return err
}

// citedSince yields every blob that the entries from a seq on cite.
func (l *Ledger) citedSince(from uint64) iter.Seq2[chain.BlobNumber, error] {
	return func(yield func(chain.BlobNumber, error) bool) {
		for e, err := range l.Entries(context.Background(), chain.Seq(from), l.Size()) {
			if _, damaged := fault.DamagedSeq(err); damaged {
				continue // it is in bbolt, so its blobs are in the packs, which keeps them from a sweep
			}
			if err != nil {
				yield(0, err)
				return
			}
			for ref := range e.Blobs() {
				if !yield(ref.Number, nil) {
					return
				}
			}
		}
	}
}
