package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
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
	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// patience is how long a command waits for a daemon that went away under it: enough for a restart.
const patience = 10 * time.Second

// remote holds the flags that override what the data folder says.
type remote struct {
	addr, tokenFile   string
	ca, cert, keyFile string
	plaintext         bool
}

func (r *remote) registerRemote(flags *pflag.FlagSet) {
	flags.StringVar(&r.addr, "addr", "", "the daemon's `HOST:PORT`, if not that in the data folder")
	flags.StringVar(&r.tokenFile, "token-file", "", "`FILE` with the token, if not the data folder's admin token")
	flags.StringVar(&r.ca, "ca", "", "PEM `FILE` of the authority behind the daemon's certificate")
	flags.StringVar(&r.cert, "cert", "", "PEM `FILE` of a client certificate")
	flags.StringVar(&r.keyFile, "key-file", "", "PEM `FILE` of that certificate's private key")
	flags.BoolVar(&r.plaintext, "plaintext", false, "use no TLS beyond loopback, which exposes the token")
}

// connect returns the connection to the daemon, which the app closes.
func (a *app) connect(ctx context.Context) (*client.Client, error) {
	if a.client != nil {
		return a.client, nil
	}
	local, err := a.locate()
	if err != nil {
		return nil, err
	}
	options := client.Options{Tenant: a.tenant, Plaintext: a.plaintext, RetryFor: patience, OnRetry: a.retrying()}
	if options.Token, err = a.token(local != nil); err != nil {
		return nil, err
	}
	if options.TLS, err = a.tlsConfig(local); err != nil {
		return nil, err
	}
	if a.client, err = client.Dial(a.addr, options); err != nil {
		return nil, usageError{err}
	}
	// The client would wait for a daemon to appear; a person wants to hear at once that there is none.
	_, err = grpc_health_v1.NewHealthClient(a.client.Conn()).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	switch {
	case status.Code(err) != codes.Unavailable:
		return a.client, nil
	case options.TLS == nil && strings.Contains(err.Error(), "server preface"):
		return nil, fmt.Errorf("%w; if it speaks TLS, give --ca, and if that is its HTTP port, give the other", err)
	}
	return nil, err
}

// retrying returns what tells the user, now and then, why a command waits.
func (a *app) retrying() func(error) {
	var last atomic.Int64
	return func(err error) {
		if now, before := time.Now().Unix(), last.Load(); now-before >= 60 && last.CompareAndSwap(before, now) {
			// Not noticef, which touches stdout: this may run beside the command.
			_, _ = fmt.Fprintf(a.stderr, "Trying again: %s\n", safe(a.explain(err)))
		}
	}
}

// locate settles the address, and returns the data folder's daemon if that is who listens there.
func (a *app) locate() (*datadir.Daemon, error) {
	daemon, err := datadir.Dir{Path: a.data}.Daemon()
	switch {
	case a.addr != "" && (err != nil || !sameAddress(a.addr, daemon.Addr)):
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("no daemon serves %s; start one with `lacuna serve --data %[1]s`, "+
			"name another folder with --data, or reach a remote daemon with --addr and --token-file", a.data)
	}
	a.addr = daemon.Addr
	return &daemon, err
}

func sameAddress(given, own string) bool {
	host, port, _ := net.SplitHostPort(given)
	_, ownPort, _ := net.SplitHostPort(own)
	return given == own || host == "localhost" && port == ownPort && client.IsLoopback(own)
}

// token never gives the data folder's admin token to any daemon but that folder's own.
func (a *app) token(local bool) (string, error) {
	switch {
	case a.tokenFile == "" && a.cert != "":
		return "", nil
	case a.tokenFile == "" && !local:
		return "", fmt.Errorf("%s is not the daemon of %s, so that folder's admin token is not sent there; "+
			"give --token-file, or --cert and --key-file", a.addr, a.data)
	}
	path := cmp.Or(a.tokenFile, datadir.Dir{Path: a.data}.AdminTokenPath())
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
func (r *remote) tlsConfig(local *datadir.Daemon) (*tls.Config, error) {
	if (r.cert == "") != (r.keyFile == "") {
		return nil, usagef("--cert and --key-file go together")
	}
	roots := r.ca
	if roots == "" && local != nil {
		roots = local.CertFile
	}
	if roots == "" && r.cert == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if roots != "" {
		if err := trust(config, roots, r.ca == ""); err != nil {
			return nil, err
		}
	}
	if r.cert != "" {
		pair, err := tls.LoadX509KeyPair(r.cert, r.keyFile)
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
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(certs) {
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
