package config

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

// DeletionLedger says where a tenant's removals are recorded, and for how long.
type DeletionLedger struct {
	Path      string   `yaml:"path"`
	Retention Duration `yaml:"retention"`
	Storage   *Storage `yaml:"storage"`
}

// Storage is what the operator declares of a deletion ledger's storage.
type Storage struct {
	RefusesChanges *bool    `yaml:"refuses_changes"`
	Period         Duration `yaml:"period"`
}

// Declared returns nil if nothing was.
func (s *Storage) Declared() *deletionledger.Storage {
	if s == nil || s.RefusesChanges == nil {
		return nil
	}
	return &deletionledger.Storage{RefusesChanges: *s.RefusesChanges, Period: time.Duration(s.Period)}
}

func (d DeletionLedger) validate() error {
	declared := d.Storage.Declared()
	switch {
	case d.Path != "" && d.Retention == 0:
		return errors.New("path needs a retention, such as 1095d; there is no default")
	case d.Path == "" && (d.Retention != 0 || d.Storage != nil):
		return errors.New("retention and storage need a path; there is no default")
	case strings.Contains(d.Path, "://"):
		return errors.New("path must be a folder, not a URL")
	}
	return require(d.Storage == nil || d.Storage.Period == 0 || declared != nil && declared.RefusesChanges,
		"storage.period needs refuses_changes: true")
}

func (c Config) validateDeletionLedgers(dir datadir.Dir) error {
	var errs []error
	ledgers := map[string]string{}
	apart := map[string]string{"the data folder": dir.Path}
	if dir.Keys != "" {
		apart["the keys folder"] = dir.Keys
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tenants)) {
		t := c.Tenants[name]
		errs = append(errs, under("tenants."+name+".deletion_ledger", t.DeletionLedger.validate()))
		if t.DeletionLedger.Path != "" {
			ledgers[name] = t.DeletionLedger.Path
		}
		for what, location := range t.locations(name) {
			if !bucket.IsRemote(location) {
				apart[what] = location
			}
		}
	}
	return errors.Join(append(errs, deletionledger.CheckPaths(ledgers, apart))...)
}
