package snapstore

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

// ID names a snapshot.
type ID struct {
	Era  string
	Size chain.Seq
}

// String returns the id as users see it.
func (id ID) String() string { return fmt.Sprintf("%s-%d", id.Era, id.Size) }

// Compare puts the shorter snapshot first.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Size, other.Size), cmp.Compare(id.Era, other.Era))
}

// ParseID reads what [ID.String] gives.
func ParseID(s string) (ID, bool) {
	era, rest, _ := strings.Cut(s, "-")
	size, err := strconv.ParseUint(rest, 10, 64)
	id := ID{era, chain.Seq(size)}
	return id, err == nil && eraName.MatchString(era) && id.String() == s
}

// ID returns the id of the snapshot that h is the manifest of.
func (h *Heading) ID() ID { return ID{h.Era(), h.Head.Size} }

// Snapshot describes the snapshot that h is the manifest of.
func (h *Heading) Snapshot() Snapshot {
	return Snapshot{h.ID().String(), h.Tenant, h.Head.Origin, h.Head.Size, h.Time, []byte(h.Checkpoint)}
}

// ListSnapshots returns the snapshots in a data half, shortest first.
func ListSnapshots(ctx context.Context, data bucket.Bucket) (ids []ID, _ error) {
	names, err := data.List(ctx, SnapshotsFolder)
	for _, name := range names {
		if id, ok := ParseID(name); ok {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, ID.Compare)
	return ids, err
}

// ReadSnapshot reads a snapshot's manifest, and checks its signature.
func ReadSnapshot(ctx context.Context, data bucket.Bucket, id ID) (*Heading, error) {
	h := new(Heading)
	name := SnapshotsFolder + "/" + id.String()
	if err := readManifest(ctx, data, name, snapshotTitle, h); err != nil {
		return nil, err
	}
	if h.ID() != id {
		return nil, fmt.Errorf("%w: %s is the manifest of another snapshot", ErrDamaged, name)
	}
	return h, nil
}

// FindID returns the snapshot that a user names, and all the others.
func FindID(ctx context.Context, data bucket.Bucket, name string) (ID, []ID, error) {
	ids, err := ListSnapshots(ctx, data)
	id, ok := ParseID(name)
	if err == nil && (!ok || !slices.Contains(ids, id)) {
		err = fmt.Errorf("snapshot %q: %w in the store", name, fault.ErrNotFound)
	}
	return id, ids, err
}

// NewestSnapshots returns the last snapshot of each era, newest first.
func NewestSnapshots(ctx context.Context, data bucket.Bucket) (newest []*Heading, _ error) {
	ids, err := ListSnapshots(ctx, data)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Backward(ids) {
		if !slices.ContainsFunc(newest, func(h *Heading) bool { return h.Era() == id.Era }) {
			h, err := ReadSnapshot(ctx, data, id)
			if err != nil {
				return nil, err
			}
			newest = append(newest, h)
		}
	}
	slices.SortFunc(newest, func(a, b *Heading) int { return cmp.Or(cmp.Compare(b.Turn, a.Turn), CompareEras(b, a)) })
	return newest, nil
}
