package config

import (
	"cmp"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
)

// TenantLimits keep one tenant from starving the others. The zero value sets none.
type TenantLimits struct {
	// Share is the most that it may have of the daemon's calls, uploads and common room.
	Share *float64 `yaml:"share"`
	// Disk is the size of its data and keys from which new facts and uploads are refused.
	Disk Quota `yaml:"disk"`
}

// Part returns the tenant's part of one of the daemon's limits, which is at least 1.
func (l TenantLimits) Part(limit int64) int64 {
	return max(1, int64(*cmp.Or(l.Share, new(1.0))*float64(limit)))
}

func (l TenantLimits) validate() error {
	return require(l.Share == nil || *l.Share > 0 && *l.Share <= 1, "share must be above 0 and at most 1")
}

// Quota is a size such as 500GiB.
type Quota int64

// minQuota is more than an empty ledger takes, and catches a size that lacks its unit.
const minQuota = 64 << 20

// UnmarshalYAML implements yaml.Unmarshaler.
func (q *Quota) UnmarshalYAML(node *yaml.Node) error {
	size, err := humanize.ParseBytes(node.Value)
	if err != nil || size < minQuota || size > math.MaxInt64 {
		return fmt.Errorf("line %d: %q is not a size of %s or more, such as 500GiB", node.Line, node.Value, humanize.IBytes(minQuota))
	}
	*q = Quota(size)
	return nil
}
