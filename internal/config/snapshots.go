package config

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// Snapshots says where a tenant's snapshots go, and how often.
type Snapshots struct {
	Store string   `yaml:"store"`
	Every Duration `yaml:"every"`
}

// Tiering says where a tenant's full packs move to.
type Tiering struct{}

// Publish says where a tenant's checkpoint and tiles are published.
type Publish struct{}

func (c Config) validateSnapshots(datadir.Dir) error {
	var errs []error
	for name, t := range c.Tenants {
		errs = append(errs, under("tenants."+name+".snapshots", require(t.Snapshots.Store != "" || t.Snapshots.Every == 0, "every needs a store")))
	}
	return errors.Join(errs...)
}
