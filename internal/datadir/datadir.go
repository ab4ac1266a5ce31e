// Package datadir knows where things are in a daemon's data folder:
//
//	admin.token     the first admin token
//	daemon.json     the daemon's addresses, while it serves
//	reserve         room that is kept for erasure
//	tenants/NAME/   a tenant's chain and sealed blobs
//	keys/NAME/      its secrets and signing key, unless the keys are kept elsewhere
//	cluster/        in a member of a cluster: who it is, and its Raft log
package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// DefaultTenant is the tenant that a new data folder starts with.
const DefaultTenant = "default"

// Dir is a data folder.
type Dir struct {
	Path string
	// Keys is the folder of all tenants' keys, if that is not keys/ in Path.
	Keys string
}

// AdminTokenPath returns the file of the first admin token.
func (d Dir) AdminTokenPath() string { return filepath.Join(d.Path, "admin.token") }

// ReservePath returns the file that keeps room for erasure.
func (d Dir) ReservePath() string { return filepath.Join(d.Path, "reserve") }

// ClusterDir returns the folder that only a member of a cluster has.
func (d Dir) ClusterDir() string { return filepath.Join(d.Path, "cluster") }

// KeysRoot returns the folder of all tenants' keys.
func (d Dir) KeysRoot() string { return cmp.Or(d.Keys, filepath.Join(d.Path, "keys")) }

// TenantDir returns the folder of a tenant's data. The name must be valid.
func (d Dir) TenantDir(name string) string { return filepath.Join(d.tenantsRoot(), name) }

// VerificationPath returns the file that keeps what a tenant's deep verifications found.
func (d Dir) VerificationPath(name string) string {
	return filepath.Join(d.TenantDir(name), "verification.json")
}

// KeysDir returns the folder of a tenant's keys. The name must be valid.
func (d Dir) KeysDir(name string) string { return filepath.Join(d.KeysRoot(), name) }

// Disk returns the disk through which a command changes the folder, so that root leaves it fit for its daemon's user.
func (d Dir) Disk() durable.Disk { return durable.ForOwnerOf(d.tenantsRoot()) }

func (d Dir) tenantsRoot() string { return filepath.Join(d.Path, "tenants") }
func (d Dir) daemonPath() string  { return filepath.Join(d.Path, "daemon.json") }

// Lower case only, since names are folders and some file systems fold case.
var tenantName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// ValidateTenant returns a [*chain.FieldError] unless name can be a tenant's.
func ValidateTenant(name string) error {
	if !tenantName.MatchString(name) {
		return &chain.FieldError{Field: "tenant", Problem: `must be 1 to 63 of a-z, 0-9, "-" and "_", starting with a letter or a digit`}
	}
	return nil
}

// Tenants returns the names of the tenants that have a folder, sorted.
func (d Dir) Tenants() ([]string, error) {
	entries, err := os.ReadDir(d.tenantsRoot())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() && ValidateTenant(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// AdminToken returns the first admin token.
func (d Dir) AdminToken() (string, error) {
	token, err := os.ReadFile(d.AdminTokenPath())
	return strings.TrimSpace(string(token)), err
}

// Daemon tells the commands on a daemon's machine how to reach it. The daemon
// holds a lock on the file, which neither a copy has nor what a killed daemon leaves.
type Daemon struct {
	// Addr and HTTPAddr can be dialled: neither is a wildcard.
	Addr     string `json:"addr"`
	HTTPAddr string `json:"http_addr"`
	PID      int    `json:"pid"`
	// CertFile is the daemon's own certificate, if it speaks TLS.
	CertFile string `json:"cert_file,omitempty"`
}

// Daemon returns what the daemon wrote. The error is fs.ErrNotExist if none serves.
func (d Dir) Daemon() (daemon Daemon, err error) {
	probe, err := durable.Lock(d.daemonPath(), true)
	if err == nil {
		return daemon, errors.Join(fs.ErrNotExist, probe.Close())
	}
	if !errors.Is(err, durable.ErrLocked) {
		return daemon, err
	}
	encoded, err := os.ReadFile(d.daemonPath())
	if err != nil {
		return daemon, err
	}
	if err := json.Unmarshal(encoded, &daemon); err != nil {
		return daemon, fmt.Errorf("read %s: %w", d.daemonPath(), err)
	}
	return daemon, nil
}

// Announce records that a daemon serves the folder, until the result is closed.
func (d Dir) Announce(disk durable.Disk, daemon Daemon) (io.Closer, error) {
	encoded, err := json.Marshal(daemon)
	if err != nil {
		return nil, err
	}
	var lock io.Closer
	err = disk.Replace(d.daemonPath(), func(f *durable.File) (err error) {
		// Locked before it has its name, so that no command's probe can be in the way.
		lock, err = durable.Lock(f.Name(), false)
		if err != nil {
			return err
		}
		_, err = f.WriteAt(append(encoded, '\n'), 0)
		return err
	})
	if err != nil && lock != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, err
}

// Withdraw removes the file that Announce wrote.
func (d Dir) Withdraw(disk durable.Disk) error { return disk.Remove(d.daemonPath()) }
