package config

import (
	"cmp"
	"errors"
	"maps"
	"slices"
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

// ValidateKeys is the part of [Config.Validate] that a restore needs too.
func (c Config) ValidateKeys(data string) error {
	root := c.Keys.Root
	switch {
	case time.Duration(c.Keys.RotateAfter) < time.Second:
		return errors.New("keys.rotate_after must be at least 1s")
	case root == "":
		return nil
	case strings.HasPrefix(root, vault.Scheme):
		if _, err := vault.Mount(root); err != nil {
			return under("keys.root", err)
		}
	case strings.Contains(root, "://"):
		return errors.New("keys.root must be a folder or vault://MOUNT")
	}
	return c.CheckRootApart(data, root)
}

// CheckRootApart takes the home of a root outside the keys folder. A certificate calls earlier copies
// dead only because they hold neither the root nor the keys half of a snapshot store, which needs no root.
func (c Config) CheckRootApart(data, root string) error {
	taken := places{"the data folder": data, "the keys folder": c.Dir(data).KeysRoot()}
	for _, name := range slices.Sorted(maps.Keys(c.Tenants)) {
		snapshots := c.Tenants[name].Snapshots
		secrets := cmp.Or(snapshots.Keys, snapshots.Store)
		if secrets == "" || bucket.IsRemote(secrets) {
			continue
		}
		advice := "no rotation reaches a copy of it, so give it a place outside that folder"
		if err := maps.Clone(taken).take(bucket.Access{}, "the snapshot store of tenant "+name, secrets, advice); err != nil {
			return err
		}
	}
	if strings.HasPrefix(root, vault.Scheme) {
		return nil
	}
	for name, t := range c.Tenants {
		maps.Copy(taken, t.stores(name))
		taken["the deletion ledger of tenant "+name] = t.DeletionLedger.Path
	}
	maps.DeleteFunc(taken, func(_, location string) bool { return location == "" || bucket.IsRemote(location) })
	return taken.take(bucket.Access{}, "keys.root", root, "give it a folder that is never copied with that one")
}
