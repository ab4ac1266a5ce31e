package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// errNoStore reports a call that needs a store, on a tenant that has none configured.
var errNoStore = errors.New("no snapshot store is configured for this tenant; set snapshots.store")

// Options say where new snapshots go. A Keeper with none still scrubs the
// stores that the chain records.
type Options struct {
	// Store holds both halves, unless Keys names another location for the keys half.
	Store, Keys string
	// Recipients are the age public keys that secrets are encrypted to. A keys half on S3 needs some.
	Recipients []string
	Tenant     string
	Access     bucket.Access
	Log        *slog.Logger
	// MayWrite, if set, says why no store may be changed just now.
	MayWrite func() error
	// CheckProbe is set in the leader of a cluster. It calls [CheckProbe] on every other member.
	CheckProbe func(ctx context.Context, folder, token string) error
	// Positions, if set, returns the consumers' positions for a snapshot to keep, or nil.
	Positions func(context.Context) []byte
	// CopyAccesses, if set, brings the access log in a data half up to date. One call ends before the next begins.
	CopyAccesses func(context.Context, bucket.Bucket) error
}

// A recorder appends records, and shreds what they list.
type recorder interface {
	Record(context.Context, chain.Principal, records.Draft) (*chain.Entry, error)
	Shred(context.Context, chain.Seq) error
}

// Keeper looks after the snapshot stores of one ledger. It is safe for concurrent use.
type Keeper struct {
	state   *state.State
	blobs   ledger.BlobExports
	records recorder
	signer  snapstore.Signer

	options    Options
	configured snapstore.Store
	hurry      chan chan struct{}
	succession *succession
	// unfinished is a store whose keys half notes a Forget.
	unfinished atomic.Pointer[snapstore.Store]
	// What this run has found sound in the configured keys half. A file is read again only
	// once a listing shows that it has changed. Both belong to the holder of the data lock.
	checkedShards map[snapstore.Shard]checkedShard
	checkedPages  map[string]checkedPages // by era
	// reading keeps a store that hangs from costing more than one goroutine.
	reading singleflight.Group

	mu     sync.Mutex
	stores []snapstore.Store
	locks  map[string]chan struct{}
	// followed is how far the follower has brought each store, by its seq.
	followed map[chain.Seq]chain.Seq
	// outcomes has what this run knows of the latest snapshots, by id.
	outcomes map[string]outcome
}

// New reads the ledger's stores from its chain, and touches none of them.
func New(l *ledger.Ledger, o Options) (_ *Keeper, err error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	k := &Keeper{
		state: l.State, blobs: l.BlobExports(), records: l.Writer, signer: l.Proofs, options: o, hurry: make(chan chan struct{}),
		locks: map[string]chan struct{}{}, followed: map[chain.Seq]chain.Seq{}, outcomes: map[string]outcome{},
		checkedShards: map[snapstore.Shard]checkedShard{}, checkedPages: map[string]checkedPages{}, succession: newSuccession(),
	}
	if o.Store != "" {
		k.configured, err = o.Resolve()
		if err != nil {
			return nil, err
		}
	}
	k.stores, err = snapstore.ReadStores(k.state)
	return k, err
}

// Resolve checks the options of a store, and returns where its halves are.
func (o Options) Resolve() (s snapstore.Store, err error) {
	s.Data, err = o.Access.Resolve(o.Store)
	if err != nil {
		return s, err
	}
	s.Keys, err = o.Access.Resolve(cmp.Or(o.Keys, o.Store))
	if err != nil {
		return s, err
	}
	if bucket.IsRemote(s.Keys) || len(o.Recipients) > 0 {
		_, err = parseRecipients(o.Recipients)
	}
	return s, err
}

// Stores returns every store that the chain records, oldest first.
func (k *Keeper) Stores() []snapstore.Store {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.stores)
}

// InForce returns the stores that erasures must reach.
func (k *Keeper) InForce() []snapstore.Store { return snapstore.InForce(k.Stores()) }

func (k *Keeper) isInForce(store snapstore.Store) bool {
	return slices.ContainsFunc(k.InForce(), func(s snapstore.Store) bool { return s.Seq == store.Seq })
}

// recorded returns the configured store if it is in force, and otherwise the zero Store.
func (k *Keeper) recorded() snapstore.Store {
	for _, s := range k.InForce() {
		if s.Keys == k.configured.Keys && s.Data == k.configured.Data {
			return s
		}
	}
	return snapstore.Store{}
}

// record appends a record, and reads the stores again. It does so after a
// failure too: an earlier record that was reported as failed may have landed.
func (k *Keeper) record(ctx context.Context, who chain.Principal, d records.Draft) (*chain.Entry, error) {
	e, err := k.records.Record(ctx, who, d)
	k.mu.Lock()
	defer k.mu.Unlock()
	stores, readErr := snapstore.ReadStores(k.state)
	if readErr == nil {
		k.stores = stores
	}
	return e, errors.Join(err, readErr)
}

// lock waits for a name, and comes before every change to a store. It is not a mutex, since its holder may be stalled on a store.
func (k *Keeper) lock(ctx context.Context, name string) (unlock func(), _ error) {
	if k.options.MayWrite != nil {
		if err := k.options.MayWrite(); err != nil {
			return nil, err
		}
	}
	k.mu.Lock()
	if k.locks[name] == nil {
		k.locks[name] = make(chan struct{}, 1)
	}
	turn := k.locks[name]
	k.mu.Unlock()
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// distinct sorts values and drops the repeated ones, in place.
func distinct[T cmp.Ordered](values []T) []T {
	slices.Sort(values)
	return slices.Compact(values)
}

// Retire gives up the store whose keys half is at a location, or whose entry
// has that seq, without touching it. It returns the store as it now stands.
func (k *Keeper) Retire(ctx context.Context, who chain.Principal, location, reason string) (retired snapstore.Store, _ error) {
	resolved, _ := k.options.Access.Resolve(location) // what is no location matches none
	named := func(s snapstore.Store) bool {
		return s.Keys == resolved || s.Keys == location || fmt.Sprint(s.Seq) == location
	}
	stores := k.InForce()
	i := slices.IndexFunc(stores, named)
	if i < 0 {
		return snapstore.Store{}, fmt.Errorf("no store in force is there; `lacuna snapshot stores` lists them: %w", fault.ErrNotFound)
	}
	// A store has several entries if its data half was moved.
	for _, s := range stores {
		if s.Keys == stores[i].Keys {
			e, err := k.record(ctx, who, records.Draft{Record: snapstore.Retirement(s.Seq), Reason: reason})
			if err != nil {
				return snapstore.Store{}, err
			}
			retired = s
			retired.Retired = e.Seq
		}
	}
	return retired, nil
}
