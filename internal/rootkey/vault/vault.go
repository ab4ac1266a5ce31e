// Package vault keeps root keys in the transit engine of Vault or OpenBao. docs/vault.md is its manual.
package vault

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// Scheme begins a setting that names a transit mount.
const Scheme = "vault://"

// defaultTimeout bounds one request, unless VAULT_CLIENT_TIMEOUT is set.
const defaultTimeout = 15 * time.Second

var mountPattern = regexp.MustCompile(`^[\w-][\w.-]*(/[\w-][\w.-]*)*$`)

// Mount returns the MOUNT of vault://MOUNT. It does not look at the environment.
func Mount(setting string) (string, error) {
	mount, isVault := strings.CutPrefix(setting, Scheme)
	mount = strings.TrimSuffix(mount, "/")
	if !isVault || !mountPattern.MatchString(mount) {
		// The setting is not quoted, since a mistaken one may hold a password.
		return "", fmt.Errorf("want %sMOUNT, with the path of a transit engine; the server's address goes in VAULT_ADDR", Scheme)
	}
	return mount, nil
}

// Home is a transit mount. It implements [rootkey.Home], and one serves any number of roots.
type Home struct {
	mount   string
	address string // without a password
	session *session
}

// Open returns the home that vault://MOUNT and the environment name. It sends nothing until a root is used,
// and from then on keeps its token alive until Close. Its errors are [rootkey.ErrRefused].
func Open(setting string) (*Home, error) {
	home, err := open(setting)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", rootkey.ErrRefused, err)
	}
	return home, nil
}

func open(setting string) (*Home, error) {
	mount, err := Mount(setting)
	if err != nil {
		return nil, err
	}
	// The library would fall back to a port of this machine, and hand the credentials to whatever listens there.
	if os.Getenv(api.EnvVaultAddress) == "" {
		return nil, fmt.Errorf("%s needs the server's address in VAULT_ADDR", setting)
	}
	address, err := url.Parse(os.Getenv(api.EnvVaultAddress))
	if err != nil || !isServerAddress(address) {
		return nil, fmt.Errorf("VAULT_ADDR must be a URL such as https://vault.example.org:8200")
	}
	credentials, err := credentialsFromEnvironment()
	if err != nil {
		return nil, err
	}
	client, err := newClient()
	if err != nil {
		return nil, fmt.Errorf("a VAULT_ variable is wrong: %w", err)
	}
	address.User = nil
	return &Home{mount: mount, address: address.String(), session: newSession(client, credentials)}, nil
}

func isServerAddress(address *url.URL) bool {
	if address.Scheme == "unix" {
		return address.Path != ""
	}
	return (address.Scheme == "https" || address.Scheme == "http") && address.Hostname() != ""
}

func newClient() (*api.Client, error) {
	config := api.DefaultConfig()
	if config.Error != nil {
		return nil, config.Error
	}
	// A second try at a rotation that had landed would make a second version. Callers repeat, after a look.
	config.MaxRetries = 0
	if os.Getenv(api.EnvVaultClientTimeout) == "" {
		config.Timeout = defaultTimeout
	}
	client, err := api.NewClient(config)
	if err != nil {
		return nil, err
	}
	// Each request names its own token.
	client.ClearToken()
	return client, nil
}

// Root implements [rootkey.Home].
func (h *Home) Root(id rootkey.ID) rootkey.Root { return &root{home: h, name: KeyName(id)} }

// KeyName returns the name of a root's transit key.
func KeyName(id rootkey.ID) string { return "lacuna-" + id.String() }

func (h *Home) String() string { return Scheme + h.mount + " at " + h.address }

// Close stops renewing the token.
func (h *Home) Close() error {
	h.session.close()
	return nil
}
