// Package daemon runs the lacuna binary on a data folder of the benchmark's own.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/bench/process"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Daemon is a data folder, served or not. All settings but these are the defaults.
type Daemon struct {
	Binary string
	// Home holds the data folder and the configuration file.
	Home string
	// TLS is off if it is nil.
	TLS *Certificate
	// Snapshots is the snapshot store and DeletionLedger that ledger's folder, if there is one.
	Snapshots, DeletionLedger string
	// Member is nil for a single daemon.
	Member *Membership
	// Patience bounds the wait of Settle.
	Patience time.Duration

	// Conn has gRPC's default options, and Client is the Go client. Both are valid while the daemon serves.
	Conn   *grpc.ClientConn
	Client *client.Client

	process *process.Process
	address datadir.Daemon
	token   string
	memory  peak
}

// Data is the data folder.
func (d *Daemon) Data() datadir.Dir { return datadir.Dir{Path: filepath.Join(d.Home, "data")} }

// Serving reports whether the daemon has been started, and not stopped.
func (d *Daemon) Serving() bool { return d.process != nil }

// Start starts the daemon on free ports of 127.0.0.1, and waits until it answers.
func (d *Daemon) Start(ctx context.Context) error {
	config, err := d.writeConfig()
	if err != nil {
		return err
	}
	args := []string{"serve", "--data", d.Data().Path, "--config", config, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}
	if d.Member != nil {
		args = append(args, "--bootstrap")
	}
	d.process, err = d.start(args...)
	if err != nil {
		return err
	}
	err = d.process.Await(ctx, func() (err error) {
		d.address, err = d.Data().Daemon()
		if err == nil && d.address.PID != d.process.PID() {
			return errors.New("the address is that of the daemon before")
		}
		return err
	})
	if err == nil {
		err = d.connect(ctx)
	}
	if err != nil {
		d.Kill()
	}
	return err
}

func (d *Daemon) start(args ...string) (*process.Process, error) {
	p, err := process.Start(process.Command(d.Binary, args...))
	if err == nil {
		go d.memory.watch(p)
	}
	return p, err
}

func (d *Daemon) writeConfig() (path string, err error) {
	var config struct {
		TLS     map[string]string                       `yaml:",omitempty"`
		Tenants map[string]map[string]map[string]string `yaml:",omitempty"`
		Cluster *Membership                             `yaml:",omitempty"`
	}
	config.Cluster = d.Member
	if d.TLS != nil {
		config.TLS = map[string]string{"cert": d.TLS.CertFile, "key": d.TLS.KeyFile}
	}
	tenant := map[string]map[string]string{}
	if d.Snapshots != "" {
		tenant["snapshots"] = map[string]string{"store": d.Snapshots}
	}
	if d.DeletionLedger != "" {
		tenant["deletion_ledger"] = map[string]string{"path": d.DeletionLedger, "retention": "1d"}
	}
	if len(tenant) > 0 {
		config.Tenants = map[string]map[string]map[string]string{datadir.DefaultTenant: tenant}
	}
	text, err := yaml.Marshal(config)
	if err != nil {
		return "", err
	}
	path = filepath.Join(d.Home, "lacuna.yaml")
	return path, os.WriteFile(path, text, 0o600)
}

func (d *Daemon) connect(ctx context.Context) (err error) {
	d.token, err = d.Data().AdminToken()
	if err != nil {
		return err
	}
	d.Conn, err = d.Dial()
	if err != nil {
		return err
	}
	d.Client, err = client.Dial(d.address.Addr, client.Options{Token: d.token, TLS: d.clientTLS()})
	if err != nil {
		return err
	}
	// A member answers once its cluster has a leader.
	return d.process.Await(ctx, func() error {
		_, err := d.Status(ctx)
		return err
	})
}

func (d *Daemon) clientTLS() *tls.Config {
	if d.TLS == nil {
		return nil
	}
	return &tls.Config{RootCAs: d.TLS.roots}
}

// Dial opens another connection like Conn.
func (d *Daemon) Dial() (*grpc.ClientConn, error) {
	transport := insecure.NewCredentials()
	if d.TLS != nil {
		transport = credentials.NewTLS(d.clientTLS())
	}
	return grpc.NewClient("passthrough:///"+d.address.Addr, grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(headers{"authorization": "Bearer " + d.token}))
}

type headers map[string]string

func (h headers) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}
func (headers) RequireTransportSecurity() bool { return false }

// Status asks the daemon what it holds.
func (d *Daemon) Status(ctx context.Context) (*lacunav1.GetStatusResponse, error) {
	return lacunav1.NewAdminServiceClient(d.Conn).GetStatus(ctx, &lacunav1.GetStatusRequest{})
}

// Stop ends the daemon cleanly.
func (d *Daemon) Stop(ctx context.Context) error {
	d.hangUp()
	defer d.Kill()
	return d.process.Stop(ctx, syscall.SIGTERM)
}

// Kill ends the daemon at once, if it runs.
func (d *Daemon) Kill() {
	if d.process != nil {
		d.process.Kill()
		d.process = nil
	}
	d.hangUp()
}

func (d *Daemon) hangUp() {
	if d.Conn != nil {
		d.Conn.Close()
	}
	if d.Client != nil {
		d.Client.Close()
	}
	d.Conn = nil
	d.Client = nil
}

// Run runs a lacuna command on the data folder, and returns what it prints.
func (d *Daemon) Run(ctx context.Context, args ...string) ([]byte, error) {
	p, err := d.start(append(args, "--json", "--data", d.Data().Path)...)
	if err != nil {
		return nil, err
	}
	return p.Wait(ctx)
}

// URL is that of the HTTP port, while the daemon serves.
func (d *Daemon) URL() string {
	if d.TLS != nil {
		return "https://" + d.address.HTTPAddr
	}
	return "http://" + d.address.HTTPAddr
}

// Transport trusts the daemon's certificate.
func (d *Daemon) Transport() *http.Transport { return &http.Transport{TLSClientConfig: d.clientTLS()} }

// Authorize gives a request the daemon's token.
func (d *Daemon) Authorize(request *http.Request) {
	request.Header.Set("Authorization", "Bearer "+d.token)
}

// Profile writes a CPU profile of the next seconds.
func (d *Daemon) Profile(ctx context.Context, to io.Writer, length time.Duration) error {
	url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", d.URL(), max(1, length.Seconds()))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	d.Authorize(request)
	request.Close = true
	response, err := d.Transport().RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the daemon gives no profile: %s", response.Status)
	}
	_, err = io.Copy(to, response.Body)
	return err
}
