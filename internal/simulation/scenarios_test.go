package simulation

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// applied is long enough for the applier and the snapshot store to catch up.
const applied = 250 * time.Millisecond

var scenarios = slices.Concat(ledgerScenarios, keyScenarios)

var ledgerScenarios = []scenario{
	{"create", func(w *world) (job, promise func()) { return w.job(w.appendOne), w.recovers }},
	{"append", func(w *world) (job, promise func()) {
		w.do(w.appendOne, w.stop)
		return w.job(w.appendOne, w.sleep(applied), w.appendOne, w.stop), w.recovers
	}},
	{"upload", func(w *world) (job, promise func()) {
		w.do(w.appendOne)
		content := w.content(large)
		share := func() { w.put(content, true, time.Hour) } // the second copy is given up
		return w.job(share, share, func() { w.put(w.content(large), false, time.Second) }, w.sleep(2*time.Second), w.stop), w.recovers
	}},
	{"give up an upload", func(w *world) (job, promise func()) {
		content := w.content(large)
		share := func() { w.put(content, true, time.Hour) }
		w.do(share)
		// Once its lease is used up, no start looks for the second copy.
		useLease := func() { w.appendSized(make([]int, 260)...) }
		return w.job(share, useLease, useLease), w.recovers
	}},
	{"refuse", func(w *world) (job, promise func()) {
		w.do(w.appendOne)
		return w.job(w.refuseMany, w.stop), w.recovers
	}},
	{"erase", func(w *world) (job, promise func()) {
		w.do(w.appendBulk, w.citeLarge, w.snapshot, w.appendOne)
		return w.job(w.eraseAllButLast, w.sleep(applied)), w.recovers
	}},
	{"erase a person", erasingAPerson},
	{"wipe", wiping},
	{"merge the index", func(w *world) (job, promise func()) {
		w.do(w.stop)
		for range 2 {
			w.do(w.appendOne, w.stop)
		}
		return w.job(w.appendOne, w.sleep(20*time.Second)), w.recovers
	}},
	{"snapshot", func(w *world) (job, promise func()) {
		w.do(w.citeLarge, w.holdAtLength, w.sleep(applied))
		return w.job(w.snapshot), w.recoversAndSnapshots
	}},
	{"snapshot again", func(w *world) (job, promise func()) {
		w.do(w.appendOne, w.snapshot, w.appendOne, w.sleep(applied))
		return w.job(w.snapshot), w.recoversAndSnapshots
	}},
	{"snapshot, encrypted", func(w *world) (job, promise func()) {
		w.encryptStore()
		w.do(w.appendOne, w.sleep(applied))
		return w.job(w.snapshot), w.recoversAndSnapshots
	}},
	{"erase, encrypted", func(w *world) (job, promise func()) {
		w.encryptStore()
		w.do(w.appendOne, w.appendOne, w.snapshot)
		return w.job(w.eraseFirst, w.sleep(applied)), w.recoversWithoutMendingTheStore
	}},
	{"erase, encrypted, after a cut", func(w *world) (job, promise func()) {
		w.encryptStore()
		w.do(w.appendOne, w.appendOne, w.snapshot, w.leavePartOfAShard)
		return w.job(w.eraseFirst, w.sleep(applied)), w.recoversWithoutMendingTheStore
	}},
	{"follow", following},
	{"follow new names", followingNewNames},
	{"restore", restoring},
	{"abandon", abandoning},
	{"forget", forgetting},
	{"reindex", reindexing},
	{"mend", func(w *world) (job, promise func()) {
		w.do(w.appendOne, w.stop)
		w.spoilLocations([]byte("torn"))
		return w.job(), w.recovers
	}},
	{"tier", func(w *world) (job, promise func()) {
		w.tiered = true
		w.do(w.appendOne, w.citeLarge, w.stop)
		w.do()
		return w.job(w.offload), w.recovers
	}},
	{"recall", func(w *world) (job, promise func()) {
		w.tiered = true
		w.do(w.appendBulk, w.citeLarge, w.appendOne, w.stop)
		w.do(w.offload, w.eraseAllButLast)
		return w.job(w.offload), func() {
			w.recovers()
			w.offload()
			left, _ := filepath.Glob(filepath.Join(w.root, "tier", "*", "large", "*"))
			w.require(left == nil, "the tier keeps an erased blob")
			packs, _ := filepath.Glob(filepath.Join(w.root, "tier", "*", "*.pack"))
			for _, pack := range packs {
				_, err := os.Stat(filepath.Join(w.options().Dir, "blobs", filepath.Base(pack)+".tiered"))
				w.require(err == nil, "the tier keeps %s, and the ledger has forgotten it", filepath.Base(pack))
			}
		}
	}},
	{"expire removals", expiringRemovals},
	{"hold the reserve", func(w *world) (job, promise func()) {
		path, held := filepath.Join(w.root, "reserve"), false
		return func() {
				_, err := os.Stat(path)
				held = !w.failed(durable.NewReserve(w.disk.Disk(), path).Hold()) && err != nil
			}, func() {
				info, err := os.Stat(path)
				w.require(err != nil && !held || err == nil && info.Size() >= 1<<20, "the reserve keeps no room: %v", err)
			}
	}},
	{"spend the reserve", func(w *world) (job, promise func()) {
		path, spent := filepath.Join(w.root, "reserve"), false
		w.must(w.disk.Disk().WriteFile(path, []byte("room")))
		return func() { spent = durable.NewReserve(w.disk.Disk(), path).Spend(syscall.ENOSPC) }, func() {
			_, err := os.Stat(path)
			w.require(!spent || err != nil, "the reserve was spent, and still has its room")
		}
	}},
}

// erasingAPerson takes a fact, a part of another and the name of a stream, and then loses the ledger.
func erasingAPerson(w *world) (job, promise func()) {
	her, him := mark+" subject 1", mark+" subject 2"
	w.do(func() {
		own, shared := w.newFact(w.content(small)), w.newFact(nil)
		own.Stream, own.Subjects = streamOf(her), []string{her}
		shared.Stream, shared.Subjects = w.stream(), []string{him, her}
		w.addPart(shared, her)
		w.send([]*fact{own, shared})
	}, w.snapshot)
	erase := func() { w.order(&lacunav1.ErasureRequest{Subject: her}) }
	return w.job(w.observe, erase, w.sleep(applied)), func() {
		w.recovers()
		w.stop()
		w.restoreFrom(w.snapshots[0])
		w.recovers()
		w.require(w.facts[0].nameless == w.facts[0].erased, "the name of her stream and her fact did not go together")
	}
}

// followingNewNames brings to the store a hold on a stream that has no fact, and then loses the ledger.
// It begins with a restore, after which the secret of a new name needs a new file in the store.
func followingNewNames(w *world) (job, promise func()) {
	w.do(w.appendOne, w.snapshot, w.stop)
	w.restoreFrom(w.snapshots[0])
	w.do(w.sleep(applied))
	hold := &lacunav1.PlaceHoldRequest{Stream: mark + "/to come", Reason: mark + " dispute"}
	followed := false
	follow := func() { followed = !w.failed(w.keeper.Follow(ctx)) && len(w.holds) > 0 }
	// The erasure is listed before its secrets go, and the hold with it.
	return w.job(func() { w.placeHold(hold) }, w.eraseFirst, follow), func() {
		w.life++
		restored, err := w.store().Restore(ctx, w.options(), restore.Options{})
		w.must(err)
		w.rewind(restored.From.Size)
		w.recovers()
		// A reason follows its record, so only that may be missing.
		w.require(!slices.ContainsFunc(restored.Omitted, lacksAName), "the hold was listed before the secret of its name")
		first := w.newFact(w.content(small))
		first.Stream, first.DerivedFrom = hold.GetStream(), nil
		w.send([]*fact{first})
		w.require(!followed || w.held(first), "a hold had reached the store, and the restore lost it")
	}
}

// wiping erases too little for its pack to be rewritten, so the sealed bytes are overwritten in place.
func wiping(w *world) (job, promise func()) {
	w.do(w.appendOne, w.appendOne, w.sleep(applied))
	e, err := w.l.Entry(w.facts[0].seq)
	w.must(err)
	var sealed []byte
	for ref := range e.Blobs() {
		if ref.Sharing == chain.Own {
			sealed, _, err = w.l.Blobs().NewExporter().Append(nil, ref.Number)
			w.must(err)
		}
	}
	return w.job(w.eraseFirst), func() {
		w.recovers()
		pack, err := os.ReadFile(filepath.Join(w.options().Dir, "blobs", "00000001.pack"))
		w.must(err)
		w.require(bytes.Contains(pack, sealed) != w.facts[0].erased, "the sealed bytes should be there until their fact is erased, and no longer")
	}
}

// expiringRemovals drops a segment of the deletion ledger. checkFiles holds its lines against its segments.
func expiringRemovals(w *world) (job, promise func()) {
	later := func() time.Time { return time.Now().Add(2 * retention) }
	w.must(w.deletionLedger(time.Now).Expire())
	for daysBefore := 7; daysBefore >= 0; daysBefore-- { // a clock that has jumped is believed after a week
		then := func() time.Time { return later().Add(-time.Duration(daysBefore) * 24 * time.Hour) }
		w.must(w.deletionLedger(then).Record(who, nil))
	}
	failed := false
	return func() { failed = w.failed(w.deletionLedger(later).Expire()) || failed }, func() {
		said := false
		for reading, err := range deletionledger.Read(w.deletionLedgerDir()) {
			w.must(err)
			said = said || reading.Line.Event == deletionledger.Expired
		}
		w.require(said || failed, "a segment was dropped, and no line says so")
	}
}

// following brings a hold to the snapshot store, and then loses the ledger. With
// no reason to copy, as with a revocation, it takes only one write of the manifest.
func following(w *world) (job, promise func()) {
	w.do(w.appendOne, w.snapshot, w.sleep(applied))
	followed := false
	hold := func() {
		if !w.held(w.facts[0]) {
			record := &entryv1.Record{Kind: &entryv1.Record_Hold{Hold: &entryv1.Hold{Facts: []uint64{uint64(w.facts[0].seq)}}}}
			_, err := w.l.Record(ctx, who, records.Draft{Record: record})
			w.failed(err)
		}
	}
	return w.job(hold, func() { followed = !w.failed(w.keeper.Follow(ctx)) && w.l.Status().Unwritable == nil }), func() {
		w.restoreFrom(w.snapshots[0])
		w.recovers()
		w.require(!followed || w.held(w.facts[0]), "a hold had reached the store, and the restore lost it")
	}
}

// restoring restores into the same folders until a ledger is there, and then relies on it.
func restoring(w *world) (job, promise func()) {
	w.do(w.appendOne, w.citeLarge, w.appendOne, w.snapshot, w.holdAtLength, w.eraseFirst, w.sleep(applied), w.stop)
	from, done := w.snapshots[0], false
	w.life++
	w.rewind(from.Size)
	restore := func() {
		if dir := w.options().Dir; !done && (!ledger.Exists(dir) || ledger.IsRestoring(dir)) {
			_, err := w.store().Restore(ctx, w.options(), restore.Options{Snapshot: from.ID})
			if w.failed(err) {
				return
			}
			done = true
		}
		w.do(func() { done = true }, w.appendOne)
	}
	return restore, func() { restore(); w.recovers() }
}

// abandoning has a restore fail once it has copied the secrets. The folders must then be as good as new.
func abandoning(w *world) (job, promise func()) {
	w.do(w.citeLarge, w.snapshot, w.stop)
	from, emptied := w.snapshots[0], false
	w.life++
	w.rewind(from.Size)
	// A restore makes sure, at its end, that the keys half is still there.
	keys := filepath.Join(w.store().Store, "keys", "manifests")
	return func() {
			struck := w.faults.struck.Load()
			_, err := w.store().Restore(ctx, w.options(), restore.Options{Progress: func(_, _ chain.Seq) { _ = os.Rename(keys, keys+".away") }})
			w.require(err != nil, "a restore succeeded without its keys half")
			_ = os.Rename(keys+".away", keys) // a fault may have come first
			emptied = w.faults.struck.Load() == struck
		}, func() {
			for _, dir := range []string{w.options().Dir, w.options().KeysDir} {
				left, _ := os.ReadDir(dir)
				w.require(!emptied || len(left) == 0, "a restore that failed has left %v", left)
			}
			_, err := w.store().Restore(ctx, w.options(), restore.Options{})
			w.must(err)
			w.recovers()
		}
}

// forgetting gives up, after a restore, the snapshots of the era before it.
func forgetting(w *world) (job, promise func()) {
	w.do(w.citeLarge, w.snapshot, w.appendOne, w.snapshot, w.stop)
	from, later, lost := w.snapshots[0], w.snapshots[1], w.facts[1]
	w.restoreFrom(from)
	w.do()
	forget := func(id string) func() {
		return func() {
			w.forgetting = true
			if err := w.keeper.Forget(ctx, who, id); !errors.Is(err, fault.ErrNotFound) && !w.failed(err) {
				w.forgotten, lost.scrubbed = append(w.forgotten, id), true
			}
			w.forgetting = w.disk.Stopped() || w.faults.struck.Load() > 0
		}
	}
	job = w.job(forget(later.ID), forget(from.ID))
	return job, func() { job(); w.recovers() }
}

// reindexing mends a ledger that has lost its locations.
func reindexing(w *world) (job, promise func()) {
	w.do(w.appendOne, w.stop)
	w.spoilLocations(make([]byte, 16))
	done := false
	reindex := func() {
		if !done {
			_, err := ledger.Reindex(ctx, w.options(), func(_, _ chain.Seq) {})
			done = !w.failed(err)
		}
		w.damaged = !done
	}
	return reindex, func() { reindex(); w.recovers() }
}

// spoilLocations overwrites the start of the first blob's location.
func (w *world) spoilLocations(with []byte) {
	f, err := w.disk.Disk().Open(filepath.Join(w.options().Dir, "blobs", "locations.000000"), false)
	w.must(err)
	_, err = f.WriteAt(with, 16)
	w.must(errors.Join(err, f.Sync(), f.Close()))
	w.damaged = true
}

// leavePartOfAShard leaves what a power cut does between the sync of an encrypted shard and its first rename.
func (w *world) leavePartOfAShard() {
	shards, err := filepath.Glob(filepath.Join(w.store().Store, "keys", snapstore.SecretsFolder, "*.age"))
	w.require(err == nil && len(shards) == 1, "the store should have one shard, and has %q: %v", shards, err)
	sealed, err := os.ReadFile(shards[0])
	w.must(err)
	w.must(w.disk.Disk().WriteFile(shards[0]+".part", sealed))
}
