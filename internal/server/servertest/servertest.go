// Package servertest runs a daemon inside a test, on loopback, and deep-verifies
// its tenants at the end.
package servertest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/roots"
	"github.com/lacuna-ledger/lacuna/internal/server"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Daemon is a daemon that stops when its test ends.
type Daemon struct {
	// Addr and HTTPAddr stay the same across a Restart.
	Addr, HTTPAddr string
	Dir            datadir.Dir
	AdminToken     string
	// Options are those of the next start.
	Options server.Options
	// Transport is how Conn connects. A test that configures TLS replaces it.
	Transport credentials.TransportCredentials
	// Damaged spares the tenants the verification at the end.
	Damaged bool

	t      testing.TB
	server *server.Server
	log    logBuffer
	tokens atomic.Int64
}

// Start runs a daemon on a new data folder. Each of changes may alter its options first.
func Start(t testing.TB, changes ...func(*server.Options)) *Daemon {
	t.Helper()
	d := &Daemon{t: t, Transport: insecure.NewCredentials()}
	d.Options = server.Options{
		Data: filepath.Join(t.TempDir(), "data"), Config: config.Default(),
		Log: slog.New(slog.NewTextHandler(&d.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	d.Options.Config.Listen, d.Options.Config.HTTP = "127.0.0.1:0", "127.0.0.1:0"
	for _, change := range changes {
		change(&d.Options)
	}
	d.Restart()
	t.Cleanup(func() {
		d.Stop()
		if !d.Damaged {
			d.verify()
		}
		if t.Failed() {
			t.Logf("the daemon's log:\n%s", d.Log())
		}
	})
	return d
}

// Stop stops the daemon cleanly, if it runs.
func (d *Daemon) Stop() {
	d.t.Helper()
	if d.server == nil {
		return
	}
	if err := d.server.Close(); err != nil && !d.Damaged {
		d.t.Error(err)
	}
	d.server = nil
}

// Restart stops the daemon, if it runs, and starts it on the same ports.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Stop()
	var err error
	d.server, err = server.Start(d.Options)
	d.must(err)
	d.Addr = d.server.Addr()
	d.HTTPAddr = d.server.HTTPAddr()
	d.Dir = d.Options.Config.Dir(d.Options.Data)
	d.Options.Config.Listen, d.Options.Config.HTTP = d.Addr, d.HTTPAddr
	d.AdminToken, err = d.Dir.AdminToken()
	d.must(err)
}

func (d *Daemon) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *Daemon) verify() {
	d.t.Helper()
	names, err := d.Dir.Tenants()
	d.must(err)
	homes, err := roots.Open(d.Options.Config.Keys.Root, durable.Disk{})
	d.must(err)
	defer homes.Close()
	for _, name := range names {
		files, err := ledger.Inspect(d.Dir.TenantDir(name), d.Dir.KeysDir(name))
		d.must(err)
		files.UseRoots(homes.Roots)
		for _, finding := range ledgertest.Findings(d.t, files.Source()) {
			d.t.Errorf("tenant %s: %s", name, finding)
		}
		if err := files.Close(); err != nil {
			d.t.Error(err)
		}
	}
}

// Conn returns a stock gRPC connection that sends a token, unless that is empty.
func (d *Daemon) Conn(token string, options ...grpc.DialOption) *grpc.ClientConn {
	d.t.Helper()
	all := []grpc.DialOption{grpc.WithTransportCredentials(d.Transport)}
	if token != "" {
		all = append(all, grpc.WithPerRPCCredentials(bearer(token)))
	}
	conn, err := grpc.NewClient("passthrough:///"+d.Addr, append(all, options...)...)
	d.must(err)
	d.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Token makes a token of the default tenant, which adds an entry to its chain.
func (d *Daemon) Token(roles ...lacunav1.Role) string {
	d.t.Helper()
	return d.TenantToken(datadir.DefaultTenant, roles...)
}

// TenantToken is Token for any tenant that exists.
func (d *Daemon) TenantToken(tenant string, roles ...lacunav1.Role) string {
	d.t.Helper()
	request := &lacunav1.CreateTokenRequest{Tenant: tenant, Name: fmt.Sprint("token-", d.tokens.Add(1)), Roles: roles}
	made, err := d.Admin().CreateToken(context.Background(), request)
	d.must(err)
	return made.GetSecret()
}

// CreateTenant makes a tenant.
func (d *Daemon) CreateTenant(name string) {
	d.t.Helper()
	_, err := d.Admin().CreateTenant(context.Background(), &lacunav1.CreateTenantRequest{Tenant: name})
	d.must(err)
}

// Admin returns a new client of the admin service, with the first admin token.
func (d *Daemon) Admin() lacunav1.AdminServiceClient {
	return lacunav1.NewAdminServiceClient(d.Conn(d.AdminToken))
}

// Ledger returns a new client of the ledger service, with the first admin token.
func (d *Daemon) Ledger() lacunav1.LedgerServiceClient {
	return lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken))
}

// Log returns everything that the daemon has logged.
func (d *Daemon) Log() string {
	d.log.mu.Lock()
	defer d.log.mu.Unlock()
	return d.log.text.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
