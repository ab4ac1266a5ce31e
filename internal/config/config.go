// Package config reads the daemon's configuration file. docs/configuration.md
// describes every key.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// Config is the whole file. Start from [Default].
type Config struct {
	// Listen is the address of the gRPC port, and HTTP that of the other.
	Listen string `yaml:"listen"`
	HTTP   string `yaml:"http"`

	Cluster      Cluster           `yaml:"cluster"`
	Keys         Keys              `yaml:"keys"`
	S3           S3                `yaml:"s3"`
	TLS          TLS               `yaml:"tls"`
	OIDC         []OIDC            `yaml:"oidc"`
	Limits       Limits            `yaml:"limits"`
	Verification Verification      `yaml:"verification"`
	Metrics      Metrics           `yaml:"metrics"`
	Log          Log               `yaml:"log"`
	Tenants      map[string]Tenant `yaml:"tenants"`
}

// Tenant is one tenant's settings. The zero value is the default.
type Tenant struct {
	DeletionLedger DeletionLedger `yaml:"deletion_ledger"`
	AccessLog      AccessLog      `yaml:"access_log"`
	Snapshots      Snapshots      `yaml:"snapshots"`
	Tiering        Tiering        `yaml:"tiering"`
	Publish        Publish        `yaml:"publish"`
	Witnesses      []Witness      `yaml:"witnesses"`
	Limits         TenantLimits   `yaml:"limits"`
	// RequireContext lists the types that are refused without view, projection and engine commit.
	RequireContext []string `yaml:"require_context"`
	// RequireApproval makes erasures, releases and weaker keep rules wait for a second principal.
	RequireApproval bool `yaml:"require_approval"`
	// ApprovalExpiry is how long each waits; 7 days by default.
	ApprovalExpiry Duration `yaml:"approval_expiry"`
}

// Limits bounds what callers can make the daemon hold.
type Limits struct {
	// Connections is the most that each port keeps open.
	Connections int `yaml:"connections"`
	// Calls is the most calls and streams under way.
	Calls int `yaml:"calls"`
	// Uploads is how many of those may be uploads.
	Uploads int `yaml:"uploads"`
	// InFlightMiB bounds the requests that are arriving or being worked on.
	InFlightMiB int `yaml:"in_flight_mib"`
	// SlowClient is how long a request may take to arrive.
	SlowClient Duration `yaml:"slow_client"`
}

// Verification paces the deep verification that runs in the background.
type Verification struct {
	// Every is the time from the end of one pass over a tenant to the next. 0 turns it off.
	Every Duration `yaml:"every"`
	// Share is the part of the time that a pass works rather than rests.
	Share float64 `yaml:"share"`
}

// Log shapes what the daemon writes to stderr.
type Log struct {
	Level slog.Level `yaml:"level"`
	// Format is "text" or "json".
	Format string `yaml:"format"`
}

// Default returns the configuration of a daemon that has no file.
func Default() Config {
	return Config{
		Listen:       "127.0.0.1:7411",
		HTTP:         "127.0.0.1:7412",
		Keys:         Keys{RotateAfter: Duration(time.Hour)},
		Limits:       Limits{Connections: 1024, Calls: 4096, Uploads: 16, InFlightMiB: 96, SlowClient: Duration(time.Minute)},
		Verification: Verification{Every: Duration(24 * time.Hour), Share: 0.05},
		Log:          Log{Format: "text"},
	}
}

// Load reads a file over the defaults. [Config.Validate] checks the values.
func Load(path string) (Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("read the configuration: %w", err)
	}
	c, err := Parse(text)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

var unknownField = regexp.MustCompile(`field (.*) not found in type \S+`)

// Parse is Load for the text of a file.
func Parse(text []byte) (Config, error) {
	c := Default()
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err := decoder.Decode(&c)
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		return c, errors.New(unknownField.ReplaceAllString(strings.Join(wrong.Errors, "\n"), `unknown key "$1"`))
	} else if err != nil && !errors.Is(err, io.EOF) {
		return c, err
	}
	var rest yaml.Node
	if err := decoder.Decode(&rest); !errors.Is(err, io.EOF) {
		return c, errors.New(`a second document follows "---", and would be ignored`)
	}
	return c, nil
}

// Dir returns the data folder at a path, with the keys where c puts them.
func (c Config) Dir(data string) datadir.Dir { return datadir.Dir{Path: data, Keys: c.Keys.Dir} }

// Validate returns every value that is wrong in c or, if none is, the places that overlap for a daemon on a data folder.
func (c Config) Validate(data string) error {
	errs := []error{
		c.validateAddress("listen", c.Listen),
		c.validateAddress("http", c.HTTP),
		under("cluster", c.Cluster.validate()),
		under("tls", c.TLS.validate()),
		under("limits", c.Limits.validate()),
		require(c.Verification.Share > 0 && c.Verification.Share <= 1, "verification.share must be above 0 and at most 1"),
		require(c.Log.Format == "text" || c.Log.Format == "json", `log.format must be "text" or "json"`),
		require(c.S3.CredentialsFile == "" || !c.S3.InstanceCredentials, "s3: give credentials_file or instance_credentials, not both"),
	}
	for i, issuer := range c.OIDC {
		errs = append(errs, under(fmt.Sprintf("oidc[%d]", i), issuer.validate()))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tenants)) {
		t := c.Tenants[name]
		key := "tenants." + name
		errs = append(errs,
			under(key, datadir.ValidateTenant(name)),
			under(key, validateWitnesses(t.Witnesses)),
			under(key, require(t.RequireApproval || t.ApprovalExpiry == 0, "approval_expiry needs require_approval: true")),
			under(key+".deletion_ledger", t.DeletionLedger.validate()),
			under(key+".limits", t.Limits.validate()),
			under(key+".access_log", t.AccessLog.validate()),
			under(key+".snapshots", t.Snapshots.validate(c.S3.Access())),
			under(key+".tiering", require(t.Tiering.Store != "" || t.Tiering == Tiering{}, "after and cache need a store")),
			under(key+".publish", require(t.Publish.Store != "" || t.Publish.Every == 0, "every needs a store")))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return errors.Join(c.validateDeletionLedgers(c.Dir(data)), c.validateStores(c.Dir(data)), c.ValidateKeys(data))
}

func (l Limits) validate() error {
	counts := []int{l.Connections, l.Calls, l.Uploads, l.InFlightMiB}
	return errors.Join(
		require(slices.Min(counts) > 0 && slices.Max(counts) <= 1_000_000,
			"connections, calls, uploads and in_flight_mib must be from 1 to 1000000"),
		require(l.SlowClient > 0, "slow_client must be above 0"))
}

func require(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

// under says which key an error, if there is one, belongs to.
func under(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}
