package servertest

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/server"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// BackedUp is a daemon whose default tenant has a snapshot store.
type BackedUp struct {
	*Daemon
	store string
}

// StartBackedUp is [Start] for a test that loses the data folder.
func StartBackedUp(t testing.TB) BackedUp {
	t.Helper()
	store := filepath.Join(t.TempDir(), "store")
	d := Start(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{datadir.DefaultTenant: {Snapshots: config.Snapshots{Store: store}}}
	})
	return BackedUp{d, store}
}

// TakeSnapshot returns once the store has a snapshot of the ledger as it stands.
func (b BackedUp) TakeSnapshot() {
	b.t.Helper()
	for _, err := range lacunav1.Responses(context.Background(), b.Admin().CreateSnapshot, &lacunav1.CreateSnapshotRequest{}) {
		b.must(err)
	}
}

// LoseAndRestore stops the daemon, and serves the newest snapshot from a new
// folder. The ports and the admin token stay, so clients meet it by themselves.
func (b BackedUp) LoseAndRestore() {
	b.t.Helper()
	b.Stop()
	b.Options.Data = filepath.Join(b.t.TempDir(), "data")
	dir := b.Options.Config.Dir(b.Options.Data)
	const tenant = datadir.DefaultTenant
	into := ledger.Options{Dir: dir.TenantDir(tenant), KeysDir: dir.KeysDir(tenant), Tenant: tenant}
	options := restore.Options{
		Progress: func(_, _ chain.Seq) {},
		Report:   func(f chain.Finding) { b.t.Error(f) },
	}
	_, err := (restore.Source{Store: b.store}).Restore(context.Background(), into, options)
	b.must(err)
	b.must(os.WriteFile(dir.AdminTokenPath(), []byte(b.AdminToken+"\n"), 0o600))
	b.Restart()
}
