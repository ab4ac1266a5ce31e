package config

import (
	"errors"
	"fmt"
)

// Witness cosigns a tenant's checkpoints.
type Witness struct {
	URL string `yaml:"url"`
	Key string `yaml:"key"`
}

func validateWitnesses(witnesses []Witness) error {
	var errs []error
	for i, w := range witnesses {
		errs = append(errs, under(fmt.Sprintf("witnesses[%d]", i), require(w.URL != "" && w.Key != "", "url and key are required")))
	}
	return errors.Join(errs...)
}
