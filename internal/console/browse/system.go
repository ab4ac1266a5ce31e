package browse

import (
	"cmp"

	"github.com/lacuna-ledger/lacuna/internal/console/web"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type systemPage struct {
	// Either is nil if it could not be read.
	Consumers *lacunav1.ListConsumersResponse
	Keys      *lacunav1.GetKeyStatusResponse
	// Cluster is nil on a single daemon.
	Cluster *web.ClusterState
}

// System shows where else erased content could live on: on members, in consumers, and in copies of the keys.
func System(r *web.Request) error {
	keys, keysErr := keyStatus(r)
	consumers, consumersErr := r.Consumers.ListConsumers(r.Ctx, &lacunav1.ListConsumersRequest{Tenant: r.Tenant})
	if err := cmp.Or(r.TolerateDamage(keysErr), r.TolerateDamage(consumersErr)); err != nil {
		return err
	}
	return web.Render(r, templates, "system", systemPage{Consumers: consumers, Keys: keys, Cluster: r.ClusterState()})
}

func keyStatus(r *web.Request) (*lacunav1.GetKeyStatusResponse, error) {
	if r.Administers() {
		return r.Admin.GetKeyStatus(r.Ctx, &lacunav1.GetKeyStatusRequest{Tenant: r.Tenant})
	}
	outline, err := r.Console.GetKeyOutline(r.Ctx, &lacunav1.GetKeyOutlineRequest{Tenant: r.Tenant})
	return outline.GetStatus(), err
}
