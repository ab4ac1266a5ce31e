package tenant

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

const (
	// memberAwayPause is the time between two tries to hear from every member.
	memberAwayPause = 2 * time.Second
	// probeWait is how long a member may take to read a file of a store.
	probeWait = 10 * time.Second
)

var storeUnsettled = Trouble{"store_unsettled", "a snapshot store is not the same folder on every member, " +
	"or could not be checked after a change of leader"}

// settleStores is a leader's job. A member that is away is no trouble of the stores.
func (t *Tenant) settleStores(ctx context.Context) (time.Duration, error) {
	if t.config.Snapshots.Store == "" && len(t.Snapshots.InForce()) == 0 {
		return storeCheckPause, nil
	}
	if !t.Snapshots.IsSole() && t.awaitMembers(ctx) != nil {
		return memberAwayPause, nil //nolint:nilerr // the cluster's status names the member
	}
	return storeCheckPause, t.Snapshots.Settle(ctx)
}

// awaitMembers returns once every member has shredded all that the chain now orders, and no earlier leader can write to a store.
func (t *Tenant) awaitMembers(ctx context.Context) error {
	if err := t.lead.AwaitShredded(ctx, t.Name); err != nil {
		return err
	}
	t.Snapshots.BecomeSole()
	return nil
}

// probeMembers is [snapshot.Options.CheckProbe].
func (t *Tenant) probeMembers(ctx context.Context, folder, token string) error {
	ctx, cancel := context.WithTimeout(ctx, probeWait)
	defer cancel()
	return t.lead.EachOther(func(_ *clusterv1.Member, conn *grpc.ClientConn) error {
		_, err := clusterv1.NewStoreServiceClient(conn).CheckProbe(ctx, &clusterv1.CheckProbeRequest{Folder: folder, Token: token})
		return err
	})
}

// storeService answers the leader's probeMembers.
type storeService struct {
	clusterv1.UnimplementedStoreServiceServer
}

func (storeService) CheckProbe(ctx context.Context, req *clusterv1.CheckProbeRequest) (*clusterv1.CheckProbeResponse, error) {
	return new(clusterv1.CheckProbeResponse), snapshot.CheckProbe(ctx, req.GetFolder(), req.GetToken())
}
