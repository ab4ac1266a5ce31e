package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
)

var tlsFailed = tenant.Trouble{Kind: "tls", Summary: "the TLS files changed and do not load, so the earlier ones stay in use"}

// certificates serves what is in the TLS files now. Each handshake looks at
// their sizes and times, which costs far less than its signature.
type certificates struct {
	files    config.TLS
	certFile string // absolute
	log      *slog.Logger

	mu       sync.Mutex
	stamp    string
	current  *tls.Config
	unloaded error // why current is not what the files hold
}

func loadCertificates(files config.TLS, log *slog.Logger) (c *certificates, err error) {
	if files.Cert == "" {
		return nil, nil
	}
	c = &certificates{files: files, log: log}
	c.certFile, err = filepath.Abs(files.Cert)
	if err != nil {
		return nil, err
	}
	c.stamp = c.stampNow()
	return c, c.load()
}

func (c *certificates) stampNow() (stamp string) {
	for _, path := range []string{c.files.Cert, c.files.Key, c.files.ClientCA} {
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(info.Size(), info.ModTime().UnixNano(), info.Mode())
		}
	}
	return stamp
}

func (c *certificates) load() error {
	pair, err := tls.LoadX509KeyPair(c.files.Cert, c.files.Key)
	if err != nil {
		return fmt.Errorf("tls.cert and tls.key: %w", err)
	}
	loaded := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if c.files.ClientCA != "" {
		loaded.ClientAuth = tls.VerifyClientCertIfGiven
		loaded.ClientCAs, err = auth.LoadAuthorities(c.files.ClientCA)
		if err != nil {
			return fmt.Errorf("tls.client_ca: %w", err)
		}
	}
	c.current = loaded
	return nil
}

// latest keeps the old files' content while the new do not load: a renewal writes them one by one.
func (c *certificates) latest() *tls.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stamp := c.stampNow(); stamp != c.stamp {
		c.stamp = stamp
		c.unloaded = c.load()
		if c.unloaded != nil {
			c.log.Warn(tlsFailed.Summary, "error", c.unloaded)
		} else {
			c.log.Info("loaded the changed TLS files")
		}
	}
	return c.current
}

// failure says why the files do not load, if they do not. A nil c has none.
func (c *certificates) failure() error {
	if c == nil {
		return nil
	}
	c.latest()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.unloaded
}

func (c *certificates) serving(protocols ...string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := c.latest().Clone()
		config.NextProtos = protocols
		return config, nil
	}}
}
