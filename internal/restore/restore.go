package restore

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// After a restore, blob numbers go on from a random one of the next few thousand
// multiples of EraBlobs. That is past any that the lost entries can have used,
// and almost surely apart from another restore of the same snapshot.
const maxJump = 1 << 12

// Options are all optional.
type Options struct {
	// Snapshot is an id; the default is the newest.
	Snapshot string
	// Drill retires every store in the restored ledger, so that nothing done to
	// it reaches the backups of a ledger that is still alive.
	Drill bool
	// AllowDamage restores a sound chain even if some of its blobs are damaged.
	AllowDamage bool
	// AllowOldKeys takes a keys half that is known to be an old copy, and may lack erasures.
	// For a Survivor, it does without a store or a deletion ledger that cannot be read or followed.
	AllowOldKeys bool
	// Report receives each finding, and Progress the number of entries read and the number in all.
	Report   func(chain.Finding)
	Progress func(done, all chain.Seq)
}

// Restored describes a restored ledger.
type Restored struct {
	From        snapstore.Snapshot
	Origin, Key string
	Size        chain.Seq
	// Lost is how many later entries the store knew of. How many there were is unknown.
	Lost chain.Seq
	// LastHeard is when the ledger last wrote to the store. Nothing that it did afterwards is repeated.
	LastHeard time.Time
	// Overtaken says that the store has taken a later snapshot, with facts that no erasure here can list.
	Overtaken bool
	// Repeated counts, by kind, the later records that were repeated.
	Repeated map[chain.Kind]int
	// Moot counts, by kind, those that concern nothing which was restored.
	Moot map[chain.Kind]int
	// Omitted are the later records that could not be repeated, or not whole.
	Omitted []Omission
	// Damaged counts the findings that AllowDamage let pass.
	Damaged uint64
	// Stores are those that the ledger's erasures must reach.
	Stores []snapstore.Store
}

// Omission is a later record of which a restore could not repeat everything.
type Omission struct {
	Kind chain.Kind `json:"kind"`
	// Origin, Seq, Time and By say where, when and by whom it was first recorded.
	Origin string    `json:"origin"`
	Seq    chain.Seq `json:"seq"`
	Time   time.Time `json:"time"`
	By     string    `json:"by"`
	// Problem completes a sentence that begins with the record.
	Problem string `json:"problem"`
}

// Restore builds a ledger in folders that are empty, and leaves it closed. It
// writes nothing to the store. After an error the folders are empty again; after
// a crash the ledger does not open, and Restore can be called anew.
func (s Source) Restore(ctx context.Context, into ledger.Options, o Options) (_ Restored, err error) {
	data, h, err := s.find(ctx, o.Snapshot)
	if err != nil {
		return Restored{}, err
	}
	// These are listed first, so the keys half of a daemon that is alive has heard of them all.
	ids, err := snapstore.ListSnapshots(ctx, data)
	if err != nil {
		return Restored{}, err
	}
	r := &restoration{options: o, accessLogs: []bucket.Bucket{data}}
	r.reading, err = s.read(ctx, data, h, true)
	if err != nil {
		return Restored{}, err
	}
	if !o.AllowOldKeys {
		if err := r.checkKeysAreCurrent(ctx, ids); err != nil {
			return Restored{}, err
		}
	}
	return r.restoreInto(ctx, into)
}

func (r *restoration) restoreInto(ctx context.Context, into ledger.Options) (Restored, error) {
	id, err := hex.DecodeString(r.Ledger)
	if err != nil || len(id) != len(chain.LedgerID{}) {
		return Restored{}, fmt.Errorf("%w: %s names no ledger", r.damage, r.subject)
	}
	r.target, err = ledger.BeginRestore(into, chain.LedgerID(id))
	if err != nil {
		return Restored{}, err
	}
	for _, from := range r.accessLogs {
		if err := accesslog.Restore(ctx, from, bucket.Folder{Disk: into.Disk, Dir: into.Dir}); err != nil {
			return Restored{}, errors.Join(fmt.Errorf("restore the access log: %w", err), r.target.Abandon())
		}
	}
	restored, err := r.run(ctx)
	if err != nil {
		return Restored{}, errors.Join(err, r.target.Abandon())
	}
	return restored, nil
}

type restoration struct {
	*reading
	options Options
	target  *ledger.Restorer
	writing errgroup.Group
	// accessLogs are the places that have segments of the access log.
	accessLogs []bucket.Bucket
	// conclude, if set, comes after the later records.
	conclude func(*state.State) error
}

// checkKeysAreCurrent refuses a keys half that has not heard of some snapshot in the data half.
func (r *restoration) checkKeysAreCurrent(ctx context.Context, ids []snapstore.ID) error {
	listOf := func(era string) *list {
		for _, l := range r.keys.lists {
			if l.Era() == era {
				return l
			}
		}
		return nil
	}
	seen := map[string]bool{}
	for _, id := range slices.Backward(ids) {
		if seen[id.Era] {
			continue
		}
		var old bool
		if l := listOf(id.Era); l != nil {
			old = l.Head.Size < id.Size
		} else {
			h, err := snapstore.ReadSnapshot(ctx, r.data, id)
			if errors.Is(err, snapstore.ErrDamaged) {
				continue
			} else if err != nil {
				return err
			}
			// A keys half that was started anew lacks the eras before it, but none that came after one of its own.
			old = slices.ContainsFunc(h.Lineage, func(era state.Era) bool { return listOf(snapstore.EraOf(era.Key)) != nil })
		}
		if old {
			return fmt.Errorf("the keys half is older than snapshot %s, and would bring back whatever was erased since; "+
				"use the current one, or if that is lost give --allow-old-keys and order those erasures again", id)
		}
		seen[id.Era] = true
	}
	return nil
}

func (r *restoration) run(ctx context.Context) (Restored, error) {
	if err := r.copy(ctx); err != nil {
		return Restored{}, err
	}
	// The store's daemon may be alive, and have erased something that was copied.
	changed, err := r.keys.refresh(ctx)
	if err != nil {
		return Restored{}, err
	}
	if changed && r.keys.covering() == nil {
		return Restored{}, errors.New("the keys half was replaced while it was read")
	}
	last := r.Heading
	if own := r.keys.lists[0]; own.Key() == r.Key() && own.Head.Size > last.Head.Size {
		last = &own.Heading
	}
	l, err := r.target.Continue(&entryv1.Restoration{
		Checkpoint: r.Checkpoint(), LastCheckpoint: []byte(last.Checkpoint), FirstBlob: uint64(r.firstBlob()),
	})
	if err != nil {
		return Restored{}, err
	}
	repeated, err := r.repeat(ctx, l)
	if err != nil {
		return Restored{}, fmt.Errorf("apply the later records: %w", err)
	}
	if r.conclude != nil {
		if err := r.conclude(l); err != nil {
			return Restored{}, err
		}
	}
	stores, err := r.stores(l)
	if err != nil {
		return Restored{}, err
	}
	lastEra := slices.MaxFunc(r.keys.lists, func(a, b *list) int { return snapstore.CompareEras(&a.Heading, &b.Heading) })
	return Restored{
		From: r.Snapshot(), Origin: l.Origin(), Key: l.Key(), Size: l.Size(), Lost: last.Head.Size - r.Head.Size,
		LastHeard: lastEra.Time,
		Overtaken: slices.ContainsFunc(r.keys.lists, func(l *list) bool { return l.Covered > l.common }),
		Repeated:  repeated.counts, Moot: repeated.moot, Omitted: repeated.omitted,
		Damaged: r.findings, Stores: stores,
	}, r.target.Finish()
}

// copy verifies the snapshot, and stores each segment once it is checked.
func (r *restoration) copy(ctx context.Context) error {
	r.blobs.open = r.importLarge
	r.blobs.keep = r.keep
	inChain := false
	_, err := r.verify(ctx, chain.Verifier{
		Report: func(f chain.Finding) {
			inChain = inChain || f.Damage != chain.DamageBlob && f.Damage != chain.DamageMissingBlob && f.Damage != chain.DamageStore
			if r.options.Report != nil {
				r.options.Report(f)
			}
		},
		Progress: func(done chain.Seq) {
			if r.options.Progress != nil {
				r.options.Progress(done, r.Head.Size)
			}
		},
	})
	waitErr := r.writing.Wait()
	switch {
	case err != nil || waitErr != nil:
		return cmp.Or(err, waitErr)
	case inChain:
		return fmt.Errorf("%w: the chain of %s does not verify, so nothing was restored; "+
			"try an earlier snapshot or another copy", r.damage, r.subject)
	case r.findings > 0 && !r.options.AllowDamage:
		return fmt.Errorf("%w, so nothing was restored; its chain is sound, and --allow-damage restores all that opens", r.damage)
	}
	return nil
}

// importLarge has a large blob checked as it lies in the new ledger.
func (r *restoration) importLarge(ctx context.Context, number chain.BlobNumber) (blobstore.Chunks, error) {
	chunks, err := r.openLarge(ctx, number)
	if err != nil {
		return chunks, err
	}
	if err := errors.Join(r.target.Blobs().ImportChunks(number, chunks), chunks.Close()); err != nil {
		return chunks, err
	}
	return r.target.Blobs().ExportChunks(number)
}

func (r *restoration) firstBlob() chain.BlobNumber {
	highest := max(r.blobs.highest, r.Lineage.Current().FirstBlob)
	for _, l := range r.keys.lists {
		highest = max(highest, l.Lineage.Current().FirstBlob)
	}
	return (highest/snapstore.EraBlobs + 2 + rand.N[chain.BlobNumber](maxJump)) * snapstore.EraBlobs
}

func (r *restoration) stores(l *state.State) ([]snapstore.Store, error) {
	stores, err := snapstore.ReadStores(l)
	stores = snapstore.InForce(stores)
	if err != nil || !r.options.Drill {
		return stores, err
	}
	for _, s := range stores {
		if _, err := r.target.Repeat(chain.Daemon, snapstore.Retirement(s.Seq)); err != nil {
			return nil, err
		}
	}
	return nil, nil
}
