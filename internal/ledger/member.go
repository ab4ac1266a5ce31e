package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/chaindb"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/journal"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// Cluster takes the place of the journal in a ledger that a cluster replicates.
type Cluster interface {
	// Commit returns once the cluster has committed a group, and has given it to [Ledger.Receive]. After an error it may yet do so.
	Commit(state.Group) error
	// Grant returns once the cluster has committed a lease.
	Grant(keyring.Grant) error
	// Offer sends the file of a large blob ahead of the entry that cites it. If there will be no such entry, withdraw must be called.
	Offer(context.Context, chain.BlobNumber) (withdraw func())
}

// ErrMember refuses to open alone a ledger that a cluster replicates. It may lack the newest entries, and would begin a second history.
var ErrMember = errors.New("this folder belongs to a member of a cluster, and does not open alone; " +
	"start it with its cluster configuration, or go on without the cluster by `lacuna restore --from` this folder")

// memberName is the file that marks such a ledger.
const memberName = "member"

type memberFile struct {
	// Tier sets this copy's objects in the tier apart from the other members'. It is empty where the ledger began.
	Tier string `json:"tier,omitempty"`
	// Shredded is a seq before which every erasure and expiry is shredded here.
	Shredded chain.Seq `json:"shredded"`
	// Discarding is set from before the first file is destroyed.
	Discarding bool `json:"discarding,omitempty"`
	// Exposed is set if this copy replaces one that the member lost. That one's keys, and their root, had the blobs before it.
	Exposed chain.BlobNumber `json:"exposed,omitempty"`
}

// readMemberFile reports whether there is one.
func readMemberFile(dir string) (m memberFile, found bool, _ error) {
	path := filepath.Join(dir, memberName)
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return m, false, nil
	}
	if err != nil {
		return m, false, err
	}
	if err := json.Unmarshal(encoded, &m); err != nil {
		return m, true, fmt.Errorf("%s is %w: %w", path, fault.ErrDamaged, err)
	}
	return m, true, nil
}

func (m memberFile) write(o Options) error {
	encoded, _ := json.Marshal(m) // it has only plain values
	return o.Reserve.Retry(func() error { return o.Disk.WriteFile(filepath.Join(o.Dir, memberName), encoded) })
}

// takeRole refuses a member's ledger to a single daemon, and marks any other that a member opens.
func (f *Files) takeRole() error {
	switch {
	case f.options.Cluster == nil && f.isMember:
		return ErrMember
	case f.options.Cluster != nil && !f.isMember:
		return f.member.write(f.options)
	}
	return nil
}

// clusterLog is the [sequencer.Log] of a member.
type clusterLog struct{ cluster Cluster }

func (clusterLog) MakeRoom(int, bool) error { return nil }

func (c clusterLog) Commit(g state.Group) (state.Group, error) {
	if err := c.cluster.Commit(g); err != nil {
		return state.Group{}, fmt.Errorf("%w: %w", sequencer.ErrDropped, err)
	}
	return state.Group{}, nil
}

// noCluster lets a stopped member's ledger be opened for upkeep, and takes no entry.
type noCluster struct{}

func (noCluster) Commit(state.Group) error                       { return ErrMember }
func (noCluster) Grant(keyring.Grant) error                      { return ErrMember }
func (noCluster) Offer(context.Context, chain.BlobNumber) func() { return func() {} }

// Extent is how far a ledger has come.
type Extent struct {
	ID   chain.LedgerID
	Size chain.Seq
	Last chain.Hash
	// Leased is the slot after the last lease.
	Leased chain.BlobNumber
}

// Measure makes or recovers a single daemon's ledger, and closes it again, so that a cluster can take it over.
func Measure(o Options) (Extent, error) {
	l, err := Open(o)
	if err != nil {
		return Extent{}, err
	}
	l.stopWorkers()
	head := l.Head()
	extent := Extent{ID: l.ID(), Size: head.Size, Last: head.Last, Leased: l.Keys().End()}
	return extent, l.Close()
}

// CreateEmpty makes the files of a ledger that a member is about to be given, entry 0 included. tier is the member's own word.
// exposed is 0, or what Exposed is to return.
func CreateEmpty(o Options, id chain.LedgerID, signingKey, tier string, exposed chain.BlobNumber) error {
	if err := o.Disk.MkdirAll(o.Dir); err != nil {
		return err
	}
	if err := (memberFile{Tier: tier, Exposed: exposed}).write(o); err != nil {
		return err
	}
	if err := o.createBlobs(id, era{signingKey: signingKey}); err != nil {
		return err
	}
	if err := errors.Join(journal.Create(o.Disk, o.Dir), WriteMarker(o.Disk, o.Dir, false)); err != nil {
		return err
	}
	return chaindb.Create(o.Disk, filepath.Join(o.Dir, chainName), chaindb.Batch{Head: chaindb.Head{Ledger: id}})
}

// IDIn returns the id and the size of the stopped ledger in a folder.
func IDIn(o Options) (chain.LedgerID, chain.Seq, error) {
	files, err := Inspect(o.Dir, o.KeysDir)
	if err != nil {
		return chain.LedgerID{}, 0, err
	}
	return files.stored.Ledger, files.size(), files.Close()
}

// DiscardUnused removes a ledger whose making was interrupted, or that has no more entries than a new one. It refuses any other.
// It also finishes a Discard, and then leaves the folder that that one was to keep.
func DiscardUnused(o Options, keep string) error {
	if Exists(o.Dir) {
		id, size, err := IDIn(o)
		if err != nil {
			return err
		}
		const newSize = 3 // its opening, and an earlier ledger's store with its retirement
		if size > newSize {
			return fmt.Errorf("%s holds ledger %s, with %d entries, which is not the cluster's; move it and its keys away", o.Dir, id, size)
		}
		return Discard(o, "")
	}
	if !exists(filepath.Join(o.Dir, memberName)) && !exists(filepath.Join(o.Dir, creatingName)) {
		return nil // keys that have lost their data are refused by whatever comes next
	}
	return Discard(o, keep)
}

// Discard destroys a stopped ledger, secrets first, but for one folder in it. The mark of a member stays until a crash can bring nothing back, so it can be repeated.
func Discard(o Options, keep string) error {
	if err := o.Disk.MkdirAll(o.Dir); err != nil {
		return err
	}
	if err := (memberFile{Discarding: true}).write(o); err != nil {
		return err
	}
	if err := errors.Join(o.Disk.Remove(filepath.Join(o.Dir, chainName)), o.Disk.SyncDir(o.Dir)); err != nil {
		return err
	}
	if err := o.clearDurably(memberName, keep); err != nil {
		return err
	}
	return errors.Join(o.Disk.Remove(filepath.Join(o.Dir, memberName)), o.Disk.SyncDir(o.Dir))
}
