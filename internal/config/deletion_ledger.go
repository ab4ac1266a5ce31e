package config

import (
	"errors"
	"strings"
	"time"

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
