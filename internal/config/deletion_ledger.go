package config

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// DeletionLedger says where a tenant's removals are recorded, and for how long.
type DeletionLedger struct {
	Path      string   `yaml:"path"`
	Retention Duration `yaml:"retention"`
}

func (c Config) validateDeletionLedgers(datadir.Dir) error {
	var errs []error
	for name, t := range c.Tenants {
		d := t.DeletionLedger
		errs = append(errs, under("tenants."+name+".deletion_ledger", require((d.Path == "") == (d.Retention == 0), "path and retention go together")))
	}
	return errors.Join(errs...)
}
