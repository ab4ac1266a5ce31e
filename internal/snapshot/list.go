package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// Snapshot is the first Size entries of a ledger, in a store.
type Snapshot struct {
	ID     string
	Tenant string
	Origin string
	Size   chain.Seq
	Time   time.Time
	// Checkpoint is signed.
	Checkpoint []byte
}

type snapshotID struct {
	era  string
	size chain.Seq
}

func (id snapshotID) String() string { return fmt.Sprintf("%s-%d", id.era, id.size) }

func (id snapshotID) compare(other snapshotID) int {
	return cmp.Or(cmp.Compare(id.size, other.size), cmp.Compare(id.era, other.era))
}

func parseID(s string) (snapshotID, bool) {
	era, rest, _ := strings.Cut(s, "-")
	size, err := strconv.ParseUint(rest, 10, 64)
	id := snapshotID{era, chain.Seq(size)}
	return id, err == nil && eraName.MatchString(era) && id.String() == s
}

func (h *heading) id() snapshotID { return snapshotID{h.era(), h.checkpoint.Size} }

func (h *heading) snapshot() Snapshot {
	return Snapshot{h.id().String(), h.Tenant, h.checkpoint.Origin, h.checkpoint.Size, h.Time, []byte(h.Checkpoint)}
}

// listSnapshots returns the snapshots in a data half, shortest first.
func listSnapshots(ctx context.Context, data bucket.Bucket) (ids []snapshotID, _ error) {
	names, err := data.List(ctx, snapshotsFolder)
	for _, name := range names {
		if id, ok := parseID(name); ok {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, snapshotID.compare)
	return ids, err
}

func readSnapshot(ctx context.Context, data bucket.Bucket, id snapshotID) (*heading, error) {
	h, name := new(heading), snapshotsFolder+"/"+id.String()
	if err := readManifest(ctx, data, name, snapshotTitle, h); err != nil {
		return nil, err
	}
	if h.id() != id {
		return nil, fmt.Errorf("%w: %s is the manifest of another snapshot", ErrDamaged, name)
	}
	return h, nil
}

// findID returns the snapshot that a user names, and all the others.
func findID(ctx context.Context, data bucket.Bucket, name string) (snapshotID, []snapshotID, error) {
	ids, err := listSnapshots(ctx, data)
	id, ok := parseID(name)
	if err == nil && (!ok || !slices.Contains(ids, id)) {
		err = fmt.Errorf("snapshot %q: %w in the store", name, fault.ErrNotFound)
	}
	return id, ids, err
}

// newestSnapshots returns the last snapshot of each era, newest first.
func newestSnapshots(ctx context.Context, data bucket.Bucket) (newest []*heading, _ error) {
	ids, err := listSnapshots(ctx, data)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Backward(ids) {
		if !slices.ContainsFunc(newest, func(h *heading) bool { return h.era() == id.era }) {
			h, err := readSnapshot(ctx, data, id)
			if err != nil {
				return nil, err
			}
			newest = append(newest, h)
		}
	}
	slices.SortFunc(newest, func(a, b *heading) int { return cmp.Or(cmp.Compare(b.Turn, a.Turn), compareEras(b, a)) })
	return newest, nil
}

func (k *Keeper) openData() (bucket.Bucket, error) {
	if k.configured.Data == "" {
		return nil, errNoStore
	}
	return openHalf(k.options.Access, k.configured.Data, dataHalf)
}

// List returns up to limit snapshots of the configured store, shortest first,
// from the one after an id on, and whether more follow.
func (k *Keeper) List(ctx context.Context, after string, limit int) (snapshots []Snapshot, more bool, _ error) {
	data, err := k.openData()
	if err != nil {
		return nil, false, err
	}
	ids, err := listSnapshots(ctx, data)
	if err != nil {
		return nil, false, err
	}
	last, _ := parseID(after)
	ids = slices.DeleteFunc(ids, func(id snapshotID) bool { return id.compare(last) <= 0 })
	for _, id := range ids[:min(limit, len(ids))] {
		h, err := readSnapshot(ctx, data, id)
		if err != nil {
			return nil, false, err
		}
		snapshots = append(snapshots, h.snapshot())
	}
	return snapshots, len(ids) > limit, nil
}
