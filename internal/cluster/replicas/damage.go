package replicas

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// A damaged copy may have the last of something, so it goes only once another member has verified all of its own.
// It goes before the new one is fetched: a member never has two keyrings of a tenant, of which an erasure might miss one.

// NoteVerification takes in whether a deep verification has found damage in this member's copy of a tenant.
func (s *Set) NoteVerification(tenant string, isDamaged bool) {
	if r := s.get(tenant); r != nil {
		r.damaged.Store(isDamaged)
	}
}

// Damaged returns the tenants that are served with damage, sorted. They keep nobody from leading, since every member may have some.
func (s *Set) Damaged() (tenants []string) {
	for _, r := range s.all() {
		if r.damaged.Load() {
			tenants = append(tenants, r.name)
		}
	}
	slices.Sort(tenants)
	return tenants
}

// ShouldReplace reports whether this member's copy of a tenant is still damaged, which an erasure may have ended.
// It fails unless the leader has found its own sound.
func (s *Set) ShouldReplace(ctx context.Context, leader uint64, tenant string) (bool, error) {
	r := s.get(tenant)
	t, _ := r.standing()
	from := source{set: s, member: leader, term: s.node.Load().View().Term}
	if err := from.checkCopy(ctx, t, true); err != nil {
		return false, fmt.Errorf("the leader: %w", err)
	}
	_ = s.options.Host.Verify(ctx, tenant) // one that breaks off leaves the last outcome
	return r.damaged.Load(), ctx.Err()
}

// Condemn has Close destroy a tenant's copy, so that the next start fetches it. A ledger that is served is never replaced before that.
func (s *Set) Condemn(tenant string) { s.get(tenant).condemned.Store(true) }

// checkCopy fails unless the source has all that a state says, and with deep set unless a verification finds no damage there.
func (s source) checkCopy(ctx context.Context, t *clusterv1.Tenant, deep bool) error {
	request := &clusterv1.CheckCopyRequest{
		Ledger: &clusterv1.Ledger{Tenant: t.GetName(), Id: t.GetLedger()}, Size: t.GetSize(), Cited: t.GetCited(), Deep: deep,
	}
	if !s.isLeader() {
		// A leader has the secrets of all that can yet be committed, and another member may not.
		request.Cited = max(request.GetCited(), s.set.node.Load().CitedInLog(t.GetName()))
	}
	return s.call(ctx, func(ctx context.Context, peer clusterv1.ReplicaServiceClient) error {
		if _, err := peer.CheckCopy(ctx, request); err != nil {
			return errors.New(status.Convert(err).Message())
		}
		return nil
	})
}

func (s source) isLeader() bool { return s.set.node.Load().View().Leader == s.member }

// giveUpUnopened destroys a copy that does not open, once a source has a sound one.
func (r *replica) giveUpUnopened(ctx context.Context, from source, t *clusterv1.Tenant) error {
	if err := ledger.CheckReplaceable(r.options(), ledgerIDOf(t)); err != nil {
		return err
	}
	if err := from.checkCopy(ctx, t, true); err != nil {
		return err
	}
	r.fetching.Lock()
	defer r.fetching.Unlock()
	if _, err := r.open(); !errors.Is(err, ledger.ErrUnopened) {
		return err // it has been put right meanwhile
	}
	return r.destroy()
}

// destroy is for a ledger that is closed. The access log is this member's own, and no other can give it back.
func (r *replica) destroy() error {
	r.log.Warn("this member destroys its damaged copy of a tenant, and fetches another")
	return ledger.Discard(r.options(), accesslog.Folder)
}

// CheckCopy takes no lock that a fetch holds, since two members may be asking each other.
func (s service) CheckCopy(ctx context.Context, req *clusterv1.CheckCopyRequest) (*clusterv1.CheckCopyResponse, error) {
	r := s.set.get(req.GetLedger().GetTenant())
	if r == nil || !r.served.Load() || r.condemned.Load() || !hasID(r.ledger.Load(), req.GetLedger().GetId()) {
		return nil, errors.New("it does not have the tenant either")
	}
	if l := r.ledger.Load(); uint64(l.Size()) < req.GetSize() || uint64(l.Keys().End()) < req.GetCited() {
		return nil, errors.New("it has less of the tenant")
	}
	// A member that was away shreds before it passes on a secret.
	if err := r.shredIfBehind(ctx); err != nil {
		return nil, err
	}
	if !req.GetDeep() {
		return new(clusterv1.CheckCopyResponse), nil
	}
	if !r.damaged.Load() {
		if err := s.set.options.Host.Verify(ctx, r.name); err != nil {
			return nil, fmt.Errorf("its copy could not be verified: %w", err)
		}
	}
	if r.damaged.Load() {
		return nil, errors.New("its copy has damage too")
	}
	return new(clusterv1.CheckCopyResponse), nil
}
