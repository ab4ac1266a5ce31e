package replicas

import (
	"context"
	"fmt"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
	"github.com/lacuna-ledger/lacuna/internal/state"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// Lead has the ledgers propose in a reign, with leases of its own. Nothing of an earlier one may still be writing.
func (s *Set) Lead(reign *consensus.Reign) error {
	if err := s.Problem(); err != nil {
		return err
	}
	for _, r := range s.all() {
		if t, _ := r.standing(); t != nil {
			r.ledger.Load().Lead(chain.BlobNumber(t.GetLeased()))
			// A member that was away shreds before it serves or passes on a secret. A failure shows in the
			// status and keeps erasures incomplete; readers get markers all the same.
			_ = r.shredIfBehind(reign)
		}
	}
	s.reign.Store(reign)
	return nil
}

// shredIfBehind spares a member that has kept up the wait for its sweep.
func (r *replica) shredIfBehind(ctx context.Context) error {
	if l := r.ledger.Load(); !l.ShreddedSince(l.ShreddedBefore()) {
		return nil
	}
	return r.forget(ctx)
}

// Describe returns the state of a stopped single daemon's ledger, for a cluster to take it over.
func Describe(tenant string, o ledger.Options) (*clusterv1.Tenant, error) {
	extent, err := ledger.Measure(o)
	if err != nil {
		return nil, fmt.Errorf("open tenant %s: %w", tenant, err)
	}
	// Each lease of a cluster begins a page.
	leased := uint64(pagekeys.Of(extent.Leased + pagekeys.PageSlots - 1).First())
	return &clusterv1.Tenant{
		Name: tenant, Ledger: extent.ID[:], Size: uint64(extent.Size), Last: extent.Last[:],
		Cited: uint64(extent.Leased), Leased: leased, Closed: leased, ClosedSince: uint64(extent.Size),
	}, nil
}

// Create adds a tenant that the cluster does not have. build makes its ledger as a single daemon would, and describes it.
func (s *Set) Create(name string, build func() (*clusterv1.Tenant, error)) error {
	r := s.getOrAdd(name)
	t, err := r.replace(build)
	if err != nil {
		return err
	}
	if err := r.propose(&clusterv1.Command{Kind: &clusterv1.Command_Creation{Creation: t}}, nil); err != nil {
		return err
	}
	_, problem := r.standing()
	return problem
}

func (r *replica) replace(build func() (*clusterv1.Tenant, error)) (*clusterv1.Tenant, error) {
	// Once the reign is over, the ledger of this name may be one that this member has acknowledged to the next leader.
	r.set.preparing.Lock()
	defer r.set.preparing.Unlock()
	r.fetching.Lock()
	defer r.fetching.Unlock()
	if t, _ := r.standing(); t != nil {
		return nil, fmt.Errorf("tenant %s exists already", r.name)
	}
	if reign := r.set.reign.Load(); reign.Err() != nil || r.set.term > reign.Term() {
		return nil, consensus.ErrDeposed
	}
	if err := r.discard(); err != nil {
		return nil, err
	}
	t, err := build()
	if err != nil {
		return nil, err
	}
	l, err := r.open()
	if err != nil {
		return nil, err
	}
	l.Lead(chain.BlobNumber(t.GetLeased()))
	return t, nil
}

func (r *replica) propose(c *clusterv1.Command, body consensus.Body) error {
	reign := r.set.reign.Load()
	if reign == nil {
		return consensus.ErrDeposed
	}
	c.Tenant = r.name
	return reign.Propose(c, body)
}

// Commit is the sequencer's log.
func (r *replica) Commit(g state.Group) error {
	var first chain.Entry
	if err := first.DecodeAliased(g.Entries[0]); err != nil {
		return err
	}
	last := chain.HashEntry(g.Entries[len(g.Entries)-1])
	described := &clusterv1.Group{First: uint64(first.Seq), Next: uint64(first.Seq) + uint64(len(g.Entries)), Parent: first.Previous[:], Last: last[:]}
	for _, envelopes := range g.Blobs {
		for number, sealed := range blobstore.AliasedEnvelopes(envelopes) {
			if described.GetEndBlob() == 0 || uint64(number) < described.GetFirstBlob() {
				described.FirstBlob = uint64(number)
			}
			described.EndBlob = max(described.GetEndBlob(), uint64(number)+1)
			if blobstore.IsLarge(sealed) {
				described.Large = append(described.Large, uint64(number))
			}
		}
	}
	if err := r.propose(&clusterv1.Command{Kind: &clusterv1.Command_Group{Group: described}}, g); err != nil {
		return err
	}
	_, problem := r.standing()
	return problem
}

// Grant commits a lease before its secrets are drawn.
func (r *replica) Grant(g keyring.Grant) error {
	lease := &clusterv1.Lease{First: uint64(g.First), End: uint64(g.End), Closed: uint64(g.Closed), ClosedSince: g.ClosedSince}
	if err := r.propose(&clusterv1.Command{Kind: &clusterv1.Command_Lease{Lease: lease}}, nil); err != nil {
		return fmt.Errorf("%w: %w", fault.ErrUnavailable, err)
	}
	return nil
}

// Offer returns once a majority has a large blob's file, or no other member can take it. The entry that cites it makes sure.
func (r *replica) Offer(ctx context.Context, number chain.BlobNumber) (withdraw func()) {
	s := r.set
	reign := s.reign.Load()
	members := s.node.Load().View().Members
	request := &clusterv1.PrefetchRequest{Ledger: r.named(r.ledger.Load()), Number: uint64(number), From: s.options.ID}
	votes := make(chan bool, len(members))
	for _, m := range members {
		go func() { votes <- s.offer(reign, m.GetId(), request) == nil && m.GetVoter() }()
	}
	missing := len(agreed.Voters(members))/2 + 1
	for answers := 0; answers < len(members) && missing > 0 && ctx.Err() == nil; answers++ {
		select {
		case has := <-votes:
			if has {
				missing--
			}
		case <-ctx.Done():
		}
	}
	return func() {
		// If this fails the reign is over, and the next one closes the lease.
		_ = r.propose(&clusterv1.Command{Kind: &clusterv1.Command_Withdrawal{Withdrawal: uint64(number)}}, nil)
	}
}

func (s *Set) offer(ctx context.Context, to uint64, request *clusterv1.PrefetchRequest) error {
	if to == s.options.ID {
		return nil
	}
	conn, err := s.options.Dial(to)
	if err != nil {
		return err
	}
	_, err = clusterv1.NewReplicaServiceClient(conn).Prefetch(ctx, request)
	return err
}
