package config

import (
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/internal/witness"
)

// Witness cosigns a tenant's checkpoints.
type Witness struct {
	// URL is the prefix under which it serves add-checkpoint.
	URL string `yaml:"url"`
	Key string `yaml:"key"`
}

func validateWitnesses(witnesses []Witness) error {
	var errs []error
	seen := map[string]bool{}
	for i, w := range witnesses {
		_, err := witness.New(w.URL, w.Key)
		errs = append(errs, under(fmt.Sprintf("witnesses[%d]", i), errors.Join(err, require(!seen[w.Key], "key: an earlier witness has it too"))))
		seen[w.Key] = true
	}
	return errors.Join(errs...)
}
