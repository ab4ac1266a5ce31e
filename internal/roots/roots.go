// Package roots turns the setting keys.root, and the name of a home that a keys folder has recorded, into homes of root keys.
package roots

import (
	"errors"
	"path/filepath"
	"strings"
	"sync"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault"
)

// Homes are those that one process uses. All its tenants share one session with each key service.
type Homes struct {
	keyring.Roots

	mu     sync.Mutex
	mounts map[string]*vault.Home
}

// Open takes a folder, vault://MOUNT, or "" for each keys folder itself. It sends and writes nothing.
func Open(setting string, disk durable.Disk) (*Homes, error) {
	h := &Homes{mounts: map[string]*vault.Home{}}
	h.Find = h.mount
	var err error
	switch {
	case strings.HasPrefix(setting, vault.Scheme):
		h.Home, err = h.mount(setting)
	case setting != "":
		folder := rootkey.Folder{Disk: disk}
		folder.Path, err = filepath.Abs(setting)
		h.Home = folder
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

// mount takes a setting, or what a [vault.Home] says of itself. The server is always
// the one that the environment names, so no file decides where credentials are sent.
func (h *Homes) mount(name string) (rootkey.Home, error) {
	setting, _, _ := strings.Cut(name, " at ")
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mounts[setting] == nil {
		home, err := vault.Open(setting)
		if err != nil {
			return nil, err
		}
		h.mounts[setting] = home
	}
	return h.mounts[setting], nil
}

// CheckWritable refuses a configured folder that is missing or read-only.
func (h *Homes) CheckWritable() error {
	if folder, isFolder := h.Home.(rootkey.Folder); isFolder {
		return folder.CheckWritable()
	}
	return nil
}

// Close ends the sessions.
func (h *Homes) Close() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, home := range h.mounts {
		err = errors.Join(err, home.Close())
	}
	return err
}
