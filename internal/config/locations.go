package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// places holds folders and stores by what to call them.
type places map[string]string

// take adds a place, unless it overlaps one that is there. It need not exist yet, and nothing is written.
func (p places) take(access bucket.Access, what, location, advice string) error {
	for _, other := range slices.Sorted(maps.Keys(p)) {
		overlap, err := access.Overlap(location, p[other])
		if err != nil {
			return under(what, err)
		}
		if overlap {
			return fmt.Errorf("%s (%s) overlaps %s (%s); %s", what, location, other, p[other], advice)
		}
	}
	p[what] = location
	return nil
}

// stores returns the places that a tenant writes to, but for its deletion ledger.
func (t Tenant) stores(name string) places {
	all := places{
		"the snapshot store of tenant " + name: t.Snapshots.Store,
		"the tier of tenant " + name:           t.Tiering.Store,
		"the published log of tenant " + name:  t.Publish.Store,
	}
	if t.Snapshots.Keys != t.Snapshots.Store {
		all["the snapshot keys of tenant "+name] = t.Snapshots.Keys
	}
	maps.DeleteFunc(all, func(_, location string) bool { return location == "" })
	return all
}

// validateStores keeps each store apart from every other place. Secrets under a
// published log would be public, and a store in the data folder is lost with it.
func (c Config) validateStores(dir datadir.Dir) error {
	access := c.S3.Access()
	taken := places{"the folder of the tenants' data": dir.TenantDir(""), "the keys folder": dir.KeysRoot()}
	for _, name := range slices.Sorted(maps.Keys(c.Tenants)) {
		stores := c.Tenants[name].stores(name)
		for _, what := range slices.Sorted(maps.Keys(stores)) {
			if _, err := access.Open(stores[what]); err != nil {
				return under(what, err)
			}
			if err := taken.take(access, what, stores[what], "give it a place of its own"); err != nil {
				return err
			}
		}
	}
	return nil
}

// validateDeletionLedgers keeps each apart from the others, and from the folders that it must outlive.
func (c Config) validateDeletionLedgers(dir datadir.Dir) error {
	taken := places{"the data folder": dir.Path}
	if dir.Keys != "" {
		taken["the keys folder"] = dir.Keys
	}
	for name, t := range c.Tenants {
		maps.Copy(taken, t.stores(name))
	}
	maps.DeleteFunc(taken, func(_, location string) bool { return bucket.IsRemote(location) })
	for _, name := range slices.Sorted(maps.Keys(c.Tenants)) {
		path := c.Tenants[name].DeletionLedger.Path
		if path == "" {
			continue
		}
		err := taken.take(bucket.Access{}, "the deletion ledger of tenant "+name, path, "give it a folder of its own, outside that one")
		if err != nil {
			return err
		}
	}
	return nil
}
