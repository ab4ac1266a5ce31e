package config

import (
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault"
)

// Keys says where secrets and signing keys are kept, and where the root keys that wrap them are.
type Keys struct {
	// Dir is keys/ in the data folder if it is empty.
	Dir string `yaml:"dir"`
	// Root is a folder or vault://MOUNT. If it is empty, each root is in the folder of the keys that it wraps.
	Root string `yaml:"root"`
	// RotateAfter is the longest that an erasure waits for a rotation.
	RotateAfter Duration `yaml:"rotate_after"`
}

// ValidateKeys is the part of [Config.Validate] that a restore needs too. A certificate
// calls earlier copies of the keys dead only because the root is in no folder that is copied with them.
func (c Config) ValidateKeys(data string) error {
	root := c.Keys.Root
	switch {
	case time.Duration(c.Keys.RotateAfter) < time.Second:
		return errors.New("keys.rotate_after must be at least 1s")
	case root == "":
		return nil
	case strings.HasPrefix(root, vault.Scheme):
		_, err := vault.Mount(root)
		return under("keys.root", err)
	case strings.Contains(root, "://"):
		return errors.New("keys.root must be a folder or vault://MOUNT")
	}
	taken := places{"the data folder": data, "the keys folder": c.Dir(data).KeysRoot()}
	for name, t := range c.Tenants {
		maps.Copy(taken, t.stores(name))
		taken["the deletion ledger of tenant "+name] = t.DeletionLedger.Path
	}
	maps.DeleteFunc(taken, func(_, location string) bool { return location == "" || bucket.IsRemote(location) })
	return taken.take(bucket.Access{}, "keys.root", root, "give it a folder that is never copied with that one")
}
