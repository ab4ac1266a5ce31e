package restore

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// Source says which store to read, with no daemon.
type Source struct {
	// Store holds both halves, unless Keys names another store to take the keys half from.
	Store, Keys string
	// Identities open a keys half that is encrypted.
	Identities []age.Identity
	Access     bucket.Access
}

// IsStore reports whether a location is on S3, or a folder with a data half.
func IsStore(location string) bool {
	_, err := os.Stat(filepath.Join(location, snapstore.DataHalf, snapstore.SnapshotsFolder))
	return err == nil || bucket.IsRemote(location)
}

// Find returns a snapshot of the store, or the newest if id is empty.
func (s Source) Find(ctx context.Context, id string) (snapstore.Snapshot, error) {
	_, h, err := s.find(ctx, id)
	if err != nil {
		return snapstore.Snapshot{}, err
	}
	return h.Snapshot(), nil
}

// HasKeysHalf reports whether the source has a keys half. A copy of the data half alone has none.
func (s Source) HasKeysHalf(ctx context.Context) (bool, error) {
	data, newest, err := s.find(ctx, "")
	if err != nil {
		return false, err
	}
	r, err := s.read(ctx, data, newest, false)
	return err == nil && r.keys != nil, err
}

// find returns the data half, and the manifest of a snapshot in it.
func (s Source) find(ctx context.Context, name string) (bucket.Bucket, *snapstore.Heading, error) {
	if name == "" {
		data, newest, err := s.newest(ctx)
		if err != nil {
			return nil, nil, err
		}
		return data, newest[0], nil
	}
	data, err := snapstore.OpenHalf(s.Access, s.Store, snapstore.DataHalf)
	if err != nil {
		return nil, nil, err
	}
	id, _, err := snapstore.FindID(ctx, data, name)
	if err != nil {
		return nil, nil, err
	}
	h, err := snapstore.ReadSnapshot(ctx, data, id)
	return data, h, err
}

// newest returns the data half, and the last snapshot of each era, newest first. It fails if there is none.
func (s Source) newest(ctx context.Context) (bucket.Bucket, []*snapstore.Heading, error) {
	data, err := snapstore.OpenHalf(s.Access, s.Store, snapstore.DataHalf)
	if err != nil {
		return nil, nil, err
	}
	newest, err := snapstore.NewestSnapshots(ctx, data)
	if err == nil && len(newest) == 0 {
		err = fmt.Errorf("%s holds no snapshot", s.Store)
	}
	return data, newest, err
}
