package tenant

import (
	"context"
	"math"
	"sync"

	"google.golang.org/grpc"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// rotateOthers is the tenant's [rotation.Others].
func (t *Tenant) rotateOthers(ctx context.Context, anew bool) (reaches []*entryv1.Rotation, _ error) {
	if t.lead == nil {
		return nil, nil
	}
	var mu sync.Mutex
	err := t.lead.EachOther(func(_ *clusterv1.Member, conn *grpc.ClientConn) error {
		if err := t.lead.AwaitShreddedBy(ctx, conn, t.Name); err != nil {
			return err
		}
		rotated, err := clusterv1.NewTenantServiceClient(conn).RotateKeys(ctx, &clusterv1.RotateKeysRequest{Tenant: t.Name, Anew: anew})
		mu.Lock()
		defer mu.Unlock()
		reaches = append(reaches, rotated.GetRotation())
		return err
	})
	// This comes last, so that it counts every member that was removed too early to be asked.
	removed := &entryv1.Rotation{Through: math.MaxUint64, Outside: true, FirstProtectedBlob: uint64(t.cluster.Exposed(t.Name))}
	return append(reaches, removed), err
}

func (s peerService) RotateKeys(ctx context.Context, req *clusterv1.RotateKeysRequest) (*clusterv1.RotateKeysResponse, error) {
	t, err := s.tenant(req.GetTenant())
	if err != nil {
		return nil, err
	}
	done, err := t.Rotator.RotateOwn(ctx, req.GetAnew())
	if err != nil {
		return nil, err
	}
	if req.GetAnew() {
		t.report(rootFailed, nil)
	}
	return &clusterv1.RotateKeysResponse{Rotation: done.Reach}, nil
}

// moveOthers returns what each other member did, by its name. It waits for no shredding, since a root that is lost cannot wait.
func (t *Tenant) moveOthers(ctx context.Context) (map[string]*clusterv1.MoveKeysResponse, error) {
	moves := map[string]*clusterv1.MoveKeysResponse{}
	if t.lead == nil {
		return moves, nil
	}
	var mu sync.Mutex
	err := t.lead.EachOther(func(m *clusterv1.Member, conn *grpc.ClientConn) error {
		moved, err := clusterv1.NewTenantServiceClient(conn).MoveKeys(ctx, &clusterv1.MoveKeysRequest{Tenant: t.Name})
		mu.Lock()
		defer mu.Unlock()
		moves[m.GetName()] = moved
		return err
	})
	return moves, err
}

func (s peerService) MoveKeys(ctx context.Context, req *clusterv1.MoveKeysRequest) (*clusterv1.MoveKeysResponse, error) {
	t, err := s.tenant(req.GetTenant())
	if err != nil {
		return nil, err
	}
	return t.moveOwn(ctx)
}
