package config

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const day = 24 * time.Hour

// Duration is a time.Duration that is never negative and may start with whole
// days: "90s", "12h", "1095d", "1d12h". It serves as a command's flag too.
type Duration time.Duration

// ParseDuration reads a Duration.
func ParseDuration(text string) (Duration, error) {
	days, rest, hasDays := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "d")
	if !hasDays {
		days, rest = "0", days
	} else if rest == "" {
		rest = "0"
	}
	n, daysErr := strconv.ParseUint(days, 10, 64)
	d, restErr := time.ParseDuration(rest)
	if daysErr != nil || restErr != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 12h or 1095d", text)
	}
	if n > uint64((math.MaxInt64-d)/day) {
		return 0, fmt.Errorf("%q is longer than the limit of %d days", text, math.MaxInt64/day)
	}
	return Duration(time.Duration(n)*day + d), nil
}

// String returns what ParseDuration reads, in days if they are whole.
func (d Duration) String() string {
	switch t := time.Duration(d); {
	case t == 0:
		return "0"
	case t%day == 0:
		return fmt.Sprintf("%dd", t/day)
	default:
		return t.String()
	}
}

// Set implements pflag.Value.
func (d *Duration) Set(text string) (err error) {
	*d, err = ParseDuration(text)
	return err
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "duration" }

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	return under(fmt.Sprintf("line %d", node.Line), d.Set(node.Value))
}
