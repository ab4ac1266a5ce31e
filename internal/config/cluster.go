package config

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// Cluster makes the daemon a member of a cluster. The zero value is a single daemon.
type Cluster struct {
	// Name is this member's, and one of Members.
	Name string `yaml:"name"`
	// Members says where each is reached by the others. It founds a cluster, and later overrides the addresses that the cluster keeps.
	Members map[string]string `yaml:"members"`
	// KeyFile holds the key that all members share.
	KeyFile string `yaml:"key_file"`
	// Listen is this member's address in Members, if it is empty.
	Listen string `yaml:"listen"`
	// ElectionTimeout is how long a leader may be silent, at the least; 800 ms by default.
	ElectionTimeout Duration `yaml:"election_timeout"`
}

// MaxMembers is the most that a cluster has at a time.
const MaxMembers = 9

// IsSet reports whether the daemon is a member.
func (c Cluster) IsSet() bool { return c.Name != "" }

var memberName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// ValidateMember returns why a member cannot have this name and address.
func ValidateMember(name, address string) error {
	if !memberName.MatchString(name) {
		return fmt.Errorf(`the name %.64q must be 1 to 63 of a-z, 0-9, ".", "-" and "_", starting with a letter or a digit`, name)
	}
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 16)
	if err != nil || host == "" || number == 0 || len(address) > 260 || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("the address %.64q of member %s must be a HOST:PORT that the others can reach", address, name)
	}
	return nil
}

func (c Cluster) validate() error {
	if !c.IsSet() {
		return require(c.Members == nil && c.KeyFile == "" && c.Listen == "" && c.ElectionTimeout == 0, "name is required")
	}
	timeout := time.Duration(c.ElectionTimeout)
	errs := []error{
		require(c.Members[c.Name] != "", "members must give the address of this member, "+c.Name),
		require(len(c.Members) <= MaxMembers, fmt.Sprintf("members may list at most %d", MaxMembers)),
		require(c.KeyFile != "", "key_file is required; `lacuna cluster keygen` makes its content"),
		require(timeout == 0 || timeout >= 20*time.Millisecond && timeout <= time.Minute, "election_timeout must be from 20ms to 1m"),
	}
	if c.Listen != "" {
		_, _, err := net.SplitHostPort(c.Listen)
		errs = append(errs, under("listen", err))
	}
	taken := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Members)) {
		address := c.Members[name]
		errs = append(errs, ValidateMember(name, address), require(!taken[address], "two members have the address "+address))
		taken[address] = true
	}
	return errors.Join(errs...)
}
