package config

import (
	"errors"
	"fmt"
	"time"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxPurposes keeps the list short enough for a refusal to show.
	maxPurposes = 32
	// maxAccessRetention keeps every expiry within the years that nanoseconds can count.
	maxAccessRetention = 36500 * 24 * time.Hour
)

// AccessLog says how long a tenant's access log is kept, and which purposes a caller may state in it.
type AccessLog struct {
	// Retention is 400 days by default.
	Retention Duration `yaml:"retention"`
	Purposes  []string `yaml:"purposes"`
}

func (a AccessLog) validate() error {
	errs := []error{
		require(time.Duration(a.Retention) <= maxAccessRetention, "retention must be at most 36500d"),
		require(len(a.Purposes) <= maxPurposes, fmt.Sprintf("purposes may list at most %d", maxPurposes)),
	}
	for _, purpose := range a.Purposes {
		errs = append(errs, lacunav1.CheckPurpose(purpose))
	}
	return errors.Join(errs...)
}
