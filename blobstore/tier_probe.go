package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// maxProbes is how many lost objects it takes for a tier to count as out of reach.
const maxProbes = 16

// probe makes sure that the tier is the one that took the earlier files. Whatever
// went into an empty mount point would be hidden once the real disk is back.
func (o offload) probe(ctx context.Context) error {
	names, err := o.movedObjects()
	if err != nil || len(names) == 0 {
		return err
	}
	for _, name := range names {
		err := o.remote.ReadAt(ctx, name, make([]byte, 1), 0)
		if err == nil {
			return nil
		} else if !errors.Is(remoteError(err), ErrMissing) {
			return remoteError(err)
		}
	}
	return fmt.Errorf("%w: the tier has none of the files that moved there", ErrUnreachable)
}

// movedObjects returns up to maxProbes objects that are the only copy of something retained.
func (o offload) movedObjects() (names []string, _ error) {
	o.writing.Lock()
	for id := range o.packs.away {
		if u := o.packs.usage[id]; u != nil && u.live > 0 && len(names) < maxProbes {
			names = append(names, fmt.Sprintf(packName, id))
		}
	}
	o.writing.Unlock()
	err := o.large.each(func(number chain.BlobNumber, local bool) error {
		if len(names) == maxProbes {
			return fs.SkipAll
		}
		if !local && o.HasSecret(number) {
			names = append(names, largeObject(number))
		}
		return nil
	})
	if errors.Is(err, fs.SkipAll) {
		return names, nil
	}
	return names, err
}

// readBack compares the end of an object with its file, which is about to be removed.
func (o offload) readBack(ctx context.Context, f *os.File, name string, size int64) error {
	const length = 64
	from := max(size-length, 0)
	here := make([]byte, size-from)
	there := make([]byte, size-from)
	if _, err := f.ReadAt(here, from); err != nil {
		return err
	}
	if err := o.remote.ReadAt(ctx, name, there, from); err != nil {
		return fmt.Errorf("%w: read %s back: %w", ErrUnreachable, name, err)
	}
	if !slices.Equal(here, there) {
		return fmt.Errorf("%w: %s does not read back as it was written", ErrUnreachable, name)
	}
	return nil
}
