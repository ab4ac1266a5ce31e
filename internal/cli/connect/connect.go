// Package connect finds the daemon that a command is for, and calls it.
package connect

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// patience is how long a command waits for a daemon that went away under it: enough for a restart.
const patience = 10 * time.Second

// DefaultData is the data folder of a command that names none.
const DefaultData = "./lacuna-data"

// A Connection holds the global flags that say which ledger a command is for, and reaches its daemon when first needed.
type Connection struct {
	Data, Tenant string
	purpose      string
	// These override what the data folder says.
	Addr, tokenFile   string
	ca, cert, keyFile string
	plaintext         bool

	// Client is nil until the first call of Connect.
	Client *client.Client
	// stderr is told of retries. They may happen beside the command, so they must not touch its buffered stdout.
	stderr io.Writer
}

// New connects to nothing yet.
func New(stderr io.Writer) *Connection { return &Connection{stderr: stderr} }

// Close ends the connection, if one was made.
func (c *Connection) Close() {
	if c.Client != nil {
		_ = c.Client.Close() // every call has had its answer
	}
}

// RegisterFlags adds the global flags.
func (c *Connection) RegisterFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Data, "data", DefaultData, "the daemon's data folder `DIR`")
	flags.StringVar(&c.Tenant, "tenant", datadir.DefaultTenant, "the tenant's `NAME`")
	flags.StringVar(&c.Addr, "addr", "", "the daemon's `HOST:PORT`, if not that in the data folder; or several members', with commas")
	flags.StringVar(&c.tokenFile, "token-file", "", "`FILE` with the token, if not the data folder's admin token")
	flags.StringVar(&c.purpose, "purpose", "", "state `PURPOSE`, one of the tenant's, in the access log")
	flags.StringVar(&c.ca, "ca", "", "PEM `FILE` of the authority behind the daemon's certificate")
	flags.StringVar(&c.cert, "cert", "", "PEM `FILE` of a client certificate")
	flags.StringVar(&c.keyFile, "key-file", "", "PEM `FILE` of that certificate's private key")
	flags.BoolVar(&c.plaintext, "plaintext", false, "use no TLS beyond loopback, which exposes the token")
}

// Connect returns the client of the daemon, and dials it the first time.
func (c *Connection) Connect(ctx context.Context) (*client.Client, error) {
	if c.Client != nil {
		return c.Client, nil
	}
	local, err := c.Locate()
	if err != nil {
		return nil, err
	}
	options := client.Options{Tenant: c.Tenant, Purpose: c.purpose, Plaintext: c.plaintext, RetryFor: patience, OnRetry: c.retrying()}
	options.Token, err = c.token(local != nil)
	if err != nil {
		return nil, err
	}
	options.TLS, err = c.tlsConfig(local)
	if err != nil {
		return nil, err
	}
	c.Client, err = client.Dial(c.Addr, options)
	if err != nil {
		return nil, cmdline.Usagef("%w", err)
	}
	// The client would wait for a daemon to appear; a person wants to hear at once that there is none.
	_, err = grpc_health_v1.NewHealthClient(c.Client.Conn()).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	switch {
	case status.Code(err) != codes.Unavailable:
		return c.Client, nil
	case options.TLS == nil && strings.Contains(err.Error(), "server preface"):
		return nil, fmt.Errorf("%w; if it speaks TLS, give --ca, and if that is its HTTP port, give the other", err)
	}
	return nil, err
}

// retrying returns what tells the user, now and then, why a command waits.
func (c *Connection) retrying() func(error) {
	var last atomic.Int64
	return func(err error) {
		now := time.Now().Unix()
		before := last.Load()
		if now-before >= 60 && last.CompareAndSwap(before, now) {
			_, _ = fmt.Fprintf(c.stderr, "Trying again: %s\n", terminal.Safe(c.Explain(err)))
		}
	}
}

// Locate fills in the address, and returns the data folder's daemon if that is who listens there.
func (c *Connection) Locate() (*datadir.Daemon, error) {
	daemon, err := datadir.Dir{Path: c.Data}.Daemon()
	switch {
	case c.Addr != "" && (err != nil || !sameAddress(c.Addr, daemon.Addr)):
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("no daemon serves %s; start one with `lacuna serve --data %[1]s`, "+
			"name another folder with --data, or reach a remote daemon with --addr and --token-file", c.Data)
	}
	c.Addr = daemon.Addr
	return &daemon, err
}

// HasSeveralAddresses reports whether --addr lists members of a cluster.
func (c *Connection) HasSeveralAddresses() bool { return strings.Contains(c.Addr, ",") }

func sameAddress(given, own string) bool {
	host, port, _ := net.SplitHostPort(given)
	_, ownPort, _ := net.SplitHostPort(own)
	return given == own || host == "localhost" && port == ownPort && client.IsLoopback(own)
}

// token never gives the data folder's admin token to any daemon but that folder's own.
func (c *Connection) token(local bool) (string, error) {
	switch {
	case c.tokenFile == "" && c.cert != "":
		return "", nil
	case c.tokenFile == "" && c.HasSeveralAddresses():
		return "", errors.New("a folder's admin token works only through its own member, so several addresses need " +
			"--token-file, or --cert and --key-file; `lacuna token create` makes a token that every member takes")
	case c.tokenFile == "" && !local:
		return "", fmt.Errorf("%s is not the daemon of %s, so that folder's admin token is not sent there; "+
			"give --token-file, or --cert and --key-file", c.Addr, c.Data)
	}
	path := cmp.Or(c.tokenFile, datadir.Dir{Path: c.Data}.AdminTokenPath())
	content, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF"))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold a token and nothing else", path)
	}
	return token, nil
}

// tlsConfig returns nil to leave the choice to the client: TLS everywhere but on loopback.
func (c *Connection) tlsConfig(local *datadir.Daemon) (*tls.Config, error) {
	if (c.cert == "") != (c.keyFile == "") {
		return nil, cmdline.Usagef("--cert and --key-file go together")
	}
	roots := c.ca
	if roots == "" && local != nil {
		roots = local.CertFile
	}
	if roots == "" && c.cert == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if roots != "" {
		if err := trust(config, roots, c.ca == ""); err != nil {
			return nil, err
		}
	}
	if c.cert != "" {
		pair, err := tls.LoadX509KeyPair(c.cert, c.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert and --key-file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// trust makes a file's certificates the roots. The daemon's own certificate
// need not name the loopback address, so it is expected under a name that it has.
func trust(config *tls.Config, path string, daemonsOwn bool) error {
	certs, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	config.RootCAs = x509.NewCertPool()
	if !config.RootCAs.AppendCertsFromPEM(certs) {
		return fmt.Errorf("%s holds no certificate in PEM", path)
	}
	for block, rest := pem.Decode(certs); daemonsOwn && block != nil; block, rest = pem.Decode(rest) {
		leaf, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue // the private key may come first
		}
		if len(leaf.DNSNames) > 0 {
			config.ServerName = strings.Replace(leaf.DNSNames[0], "*", "lacuna", 1)
		} else if len(leaf.IPAddresses) > 0 {
			config.ServerName = leaf.IPAddresses[0].String()
		}
		break
	}
	return nil
}
