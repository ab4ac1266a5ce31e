package config

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
)

// S3 says how s3:// locations are reached. [bucket.Access] describes the fields.
type S3 struct {
	Endpoint            string   `yaml:"endpoint"`
	Region              string   `yaml:"region"`
	CredentialsFile     string   `yaml:"credentials_file"`
	InstanceCredentials bool     `yaml:"instance_credentials"`
	SoftDeleteOff       []string `yaml:"soft_delete_off"`
}

// Access returns the way to every location.
func (s S3) Access() bucket.Access {
	return bucket.Access{
		Endpoint: s.Endpoint, Region: s.Region, CredentialsFile: s.CredentialsFile, InstanceCredentials: s.InstanceCredentials,
		SoftDeleteOff: s.SoftDeleteOff,
	}
}

// Snapshots says where a tenant's snapshots go, and how often.
type Snapshots struct {
	Store string `yaml:"store"`
	// Keys is the store of the keys half, if that is not Store.
	Keys  string   `yaml:"keys"`
	Every Duration `yaml:"every"`
	// Recipients are the age public keys that the keys half is encrypted to. One on S3 needs some.
	Recipients []string `yaml:"recipients"`
}

// Options returns the settings as a [snapshot.Keeper] takes them.
func (s Snapshots) Options(access bucket.Access) snapshot.Options {
	return snapshot.Options{Store: s.Store, Keys: s.Keys, Recipients: s.Recipients, Access: access}
}

// Tiering says where a tenant's closed packs and large blobs move to.
type Tiering struct {
	Store string `yaml:"store"`
	// After is how long a file stays unchanged on the local disk first.
	After Duration `yaml:"after"`
	Cache Bytes    `yaml:"cache"`
}

// Publish says where a tenant's checkpoint and tiles are published.
type Publish struct {
	Store string   `yaml:"store"`
	Every Duration `yaml:"every"`
}

// Bytes is a size such as 512MiB or 20GB.
type Bytes int64

// maxBytes keeps the table of a cache's blocks within memory.
const maxBytes = 64 << 30

// UnmarshalYAML implements yaml.Unmarshaler.
func (b *Bytes) UnmarshalYAML(node *yaml.Node) error {
	size, err := humanize.ParseBytes(node.Value)
	if err != nil || size < blobstore.MinCacheSize || size > maxBytes {
		return fmt.Errorf("line %d: %q is not a size from %s to %s",
			node.Line, node.Value, humanize.IBytes(blobstore.MinCacheSize), humanize.IBytes(maxBytes))
	}
	*b = Bytes(size)
	return nil
}

func (s Snapshots) validate(access bucket.Access) error {
	if s.Store == "" {
		return require(s.Every == 0 && s.Keys == "" && len(s.Recipients) == 0, "every, keys and recipients need a store")
	}
	_, err := s.Options(access).Resolve()
	return err
}
