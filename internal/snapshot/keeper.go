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
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const (
	dataHalf = "data"
	keysHalf = "keys"
)

// errNoStore reports a call that needs a store, on a tenant that has none configured.
var errNoStore = errors.New("no snapshot store is configured for this tenant; set snapshots.store")

// Options say where new snapshots go. A Keeper with none still scrubs the
// stores that the chain records.
type Options struct {
	// Store holds both halves, unless Keys names another location for the keys half.
	Store, Keys string
	// Recipients are age public keys, for a keys half on S3.
	Recipients []string
	Tenant     string
	Access     bucket.Access
	Log        *slog.Logger
	// MayWrite, if set, says why no store may be changed just now.
	MayWrite func() error
}

// Store is a snapshot store as the chain records it.
type Store struct {
	// Seq is the entry that records it, and Retired the one that gave it up, or 0.
	Seq, Retired chain.Seq
	Keys, Data   string
}

// Keeper looks after the snapshot stores of one ledger. It is safe for concurrent use.
type Keeper struct {
	l          *ledger.Ledger
	options    Options
	configured Store
	hurry      chan chan struct{}
	// unfinished is a store whose keys half notes a Forget.
	unfinished atomic.Pointer[Store]
	// checked belongs to the holder of the data lock.
	checked checked

	mu     sync.Mutex
	stores []Store
	locks  map[string]chan struct{}
	// followed is how far the follower has brought each store, by its seq.
	followed map[chain.Seq]chain.Seq
	// When, by the clock, this run took its last snapshot, and its last that lacked nothing.
	lastTaken, lastWhole time.Time
}

// New reads the ledger's stores from its chain, and touches none of them.
func New(l *ledger.Ledger, o Options) (_ *Keeper, err error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	k := &Keeper{l: l, options: o, hurry: make(chan chan struct{}), locks: map[string]chan struct{}{}, followed: map[chain.Seq]chain.Seq{}}
	if o.Store != "" {
		if k.configured, err = o.Resolve(); err != nil {
			return nil, err
		}
	}
	k.stores, err = readStores(l)
	return k, err
}

// Resolve checks the options of a store, and returns where its halves are.
func (o Options) Resolve() (s Store, err error) {
	if s.Data, err = o.Access.Resolve(o.Store); err != nil {
		return s, err
	}
	if s.Keys, err = o.Access.Resolve(cmp.Or(o.Keys, o.Store)); err != nil {
		return s, err
	}
	if bucket.IsRemote(s.Keys) {
		_, err = parseRecipients(o.Recipients)
	} else if len(o.Recipients) > 0 {
		err = errors.New("snapshots.recipients is for a keys half on S3: in a folder, secrets are overwritten in place instead")
	}
	return s, err
}

func openHalf(access bucket.Access, location, half string) (bucket.Bucket, error) {
	b, err := access.Open(location)
	if err != nil {
		return nil, err
	}
	return b.Sub(half), nil
}

func readStores(l *ledger.Ledger) (stores []Store, _ error) {
	for e, err := range l.RecordsOf(context.Background(), []chain.Kind{chain.KindStore, chain.KindRetirement}, 0, l.Size()) {
		if err != nil {
			return nil, err
		}
		if s := e.Record.GetStore(); s != nil {
			stores = append(stores, Store{Seq: e.Seq, Keys: s.GetKeys(), Data: s.GetData()})
		} else if i := slices.IndexFunc(stores, func(s Store) bool { return uint64(s.Seq) == e.Record.GetRetirement().GetStore() }); i >= 0 {
			stores[i].Retired = e.Seq
		}
	}
	return stores, nil
}

// Stores returns every store that the chain records, oldest first.
func (k *Keeper) Stores() []Store {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.stores)
}

// InForce returns the stores that erasures must reach.
func (k *Keeper) InForce() []Store { return inForce(k.Stores()) }

func (k *Keeper) isInForce(store Store) bool {
	return slices.ContainsFunc(k.InForce(), func(s Store) bool { return s.Seq == store.Seq })
}

// recorded returns the configured store if it is in force, and otherwise the zero Store.
func (k *Keeper) recorded() Store {
	for _, s := range k.InForce() {
		if s.Keys == k.configured.Keys && s.Data == k.configured.Data {
			return s
		}
	}
	return Store{}
}

func inForce(stores []Store) []Store {
	return slices.DeleteFunc(stores, func(s Store) bool { return s.Retired != 0 })
}

// record appends a record, and reads the stores again. It does so after a
// failure too: an earlier record that was reported as failed may have landed.
func (k *Keeper) record(ctx context.Context, who chain.Principal, d records.Draft) (*chain.Entry, error) {
	e, err := k.l.Record(ctx, who, d)
	k.mu.Lock()
	defer k.mu.Unlock()
	stores, readErr := readStores(k.l)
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

// Scrub removes the secrets of an erasure from every store in force, and returns
// those stores, and the retired ones that may still hold them. One that is out
// of reach keeps none of the others waiting.
func (k *Keeper) Scrub(ctx context.Context, erasure chain.Seq) (scrubbed, retired []string, _ error) {
	stores := k.Stores()
	for _, s := range stores {
		if s.Retired == 0 {
			scrubbed = append(scrubbed, s.Keys)
		} else if s.Seq < erasure {
			retired = append(retired, s.Keys)
		}
	}
	if err := k.settle(ctx, inForce(stores)); err != nil {
		return nil, nil, err
	}
	return distinct(scrubbed), distinct(retired), nil
}

func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// Follow brings to every store the erasures, holds, rules and revocations that
// it lacks, and finishes a Forget that was interrupted. It touches no store that needs nothing.
func (k *Keeper) Follow(ctx context.Context) error {
	err := k.settle(ctx, slices.DeleteFunc(k.InForce(), func(s Store) bool {
		k.mu.Lock()
		from := k.followed[s.Seq]
		k.mu.Unlock()
		for range k.l.RecordsOf(ctx, listedKinds, from, k.l.Size()) { //nolint:errcheck // the visit meets the same error
			return false
		}
		return true
	}))
	return errors.Join(err, k.resumeForgetting(ctx))
}

func (k *Keeper) settle(ctx context.Context, stores []Store) error {
	failures, size := make([]error, len(stores)), k.l.Size()
	var visits sync.WaitGroup
	for i, s := range stores {
		visits.Go(func() {
			if failures[i] = k.visit(ctx, s, func(v *visit) error { return v.settle(ctx) }); failures[i] == nil {
				k.mu.Lock()
				defer k.mu.Unlock()
				k.followed[s.Seq] = max(k.followed[s.Seq], size)
			}
		})
	}
	visits.Wait()
	return errors.Join(failures...)
}

// Retire gives up the store whose keys half is at a location, or whose entry
// has that seq, without touching it. It returns the store as it now stands.
func (k *Keeper) Retire(ctx context.Context, who chain.Principal, location, reason string) (retired Store, _ error) {
	resolved, _ := k.options.Access.Resolve(location) // what is no location matches none
	named := func(s Store) bool { return s.Keys == resolved || s.Keys == location || fmt.Sprint(s.Seq) == location }
	stores := k.InForce()
	i := slices.IndexFunc(stores, named)
	if i < 0 {
		return Store{}, fmt.Errorf("no store in force is there; `lacuna snapshot stores` lists them: %w", fault.ErrNotFound)
	}
	// A store has several entries if its data half was moved.
	for _, s := range stores {
		if s.Keys == stores[i].Keys {
			e, err := k.record(ctx, who, records.Draft{Record: retirement(s.Seq), Reason: reason})
			if err != nil {
				return Store{}, err
			}
			retired, retired.Retired = s, e.Seq
		}
	}
	return retired, nil
}

func retirement(store chain.Seq) *entryv1.Record {
	return &entryv1.Record{Kind: &entryv1.Record_Retirement{Retirement: &entryv1.Retirement{Store: uint64(store)}}}
}
