package simulation

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"testing/synctest"

	"filippo.io/age"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

func (w *world) store() restore.Source {
	return restore.Source{Store: filepath.Join(w.root, "store"), Access: bucket.Access{Disk: w.disk.Disk()}, Identities: w.identities}
}

// encryptStore comes before the first start.
func (w *world) encryptStore() {
	identity, err := age.GenerateHybridIdentity()
	w.must(err)
	w.identities = []age.Identity{identity}
	w.recipients = []string{identity.Recipient().String()}
}

// withDecrypted adds to a file's content what the store's identity can read of it.
func (w *world) withDecrypted(content []byte) []byte {
	if w.identities == nil || !bytes.HasPrefix(content, []byte("age-")) {
		return content
	}
	reader, err := age.Decrypt(bytes.NewReader(content), w.identities...)
	if err != nil {
		return content
	}
	plain, _ := io.ReadAll(reader) // a torn file gives what comes before the tear
	return slices.Concat(content, plain)
}

func (w *world) snapshot() {
	w.tell("snapshot")
	if created, err := w.keeper.Create(ctx, who, nil); !w.failed(err) {
		w.snapshots = append(w.snapshots, created.Snapshot)
	}
}

func (w *world) checkStore() {
	for _, s := range w.snapshots {
		_, err := w.store().Find(ctx, s.ID)
		w.require(err == nil, "a snapshot is lost: %w", err)
	}
	for _, id := range w.forgotten {
		_, err := w.store().Find(ctx, id)
		w.require(errors.Is(err, fault.ErrNotFound), "snapshot %s was forgotten, and is back: %v", id, err)
	}
	// One that was never acknowledged can be restored from too, so it must be whole.
	if listed, _ := filepath.Glob(filepath.Join(w.store().Store, "data", "snapshots", "*[0-9]")); len(listed) > 0 && !w.forgetting {
		var findings []chain.Finding
		_, err := w.store().Verify(ctx, chain.Verifier{Report: func(f chain.Finding) { findings = append(findings, f) }}, true)
		w.require(err == nil && findings == nil, "verifying the snapshots found %v, %v", findings, err)
	}
}

// restore loses the ledger's folders, and goes on from any of its snapshots.
func (w *world) restore() {
	// An encrypted store holds erasures up after the restore of an older snapshot, which the model does not know.
	if len(w.snapshots) == 0 || w.identities != nil {
		return
	}
	// Unless the store had time to catch up, only complete erasures are sure to carry over.
	var held []*fact
	if w.observe(); w.IntN(2) == 0 {
		w.settle()
		held = slices.DeleteFunc(w.retained(), func(f *fact) bool { return !w.held(f) })
	}
	from := pick(w, w.snapshots)
	w.end(powerCut)
	w.life++
	w.arm(w.IntN(80), 1, pick(w, failures))
	for {
		w.tell("restore %s", from.ID)
		struck := w.faults.struck.Load()
		_, err := w.store().Restore(ctx, w.options(), restore.Options{Snapshot: from.ID})
		synctest.Wait()
		w.require(err == nil || w.faults.struck.Load() > struck, "with no fault, the restore failed: %w", err)
		if w.end(kill + ending(w.IntN(2))); err == nil {
			break
		}
		w.life++ // as an operator would, try again in other folders
	}
	w.rewind(from.Size)
	w.start()
	for _, f := range held {
		w.require(f.seq == 0 || w.held(f), "fact %d has lost its hold", f.seq)
	}
}

// restoreFrom is a restore that meets no fault. It leaves the ledger closed.
func (w *world) restoreFrom(from snapstore.Snapshot) {
	w.life++
	_, err := w.store().Restore(ctx, w.options(), restore.Options{Snapshot: from.ID})
	w.must(err)
	w.rewind(from.Size)
}

// rewind forgets what came after a snapshot, but for the erasures.
func (m *model) rewind(size chain.Seq) {
	lost := func(f *fact) bool { return f.seq == 0 || f.seq >= size }
	for _, p := range m.pieces() {
		state := p.state()
		state.erased, state.shredded, state.recorded = state.scrubbed, state.scrubbed, state.doomed
	}
	for _, f := range m.facts {
		f.nameless = false // it is learnt again
		if lost(f) {
			f.seq, f.refused = 0, true
		}
	}
	for _, o := range m.orders {
		o.taken = slices.DeleteFunc(o.taken, func(p piece) bool { return lost(p.fact) })
		o.owed = slices.DeleteFunc(o.owed, func(p piece) bool { return lost(p.fact) })
	}
	maps.DeleteFunc(m.seen, func(seq chain.Seq, _ chain.Hash) bool { return seq >= size })
	m.signed = slices.DeleteFunc(m.signed, func(c chain.Checkpoint) bool { return c.Size > size })
	m.batches, m.uploads, m.snapshots = nil, nil, nil
	clear(m.holds)
}
