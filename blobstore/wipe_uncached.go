package blobstore

import (
	"errors"
	"io/fs"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// wipePastCache wipes stretches without the page cache, unless that has them already, so that a large erasure does not
// push out what readers need. It takes one way for all, since the kernel cannot keep both in step at the same time.
//
// Gain: not measured.
func (p *packs) wipePastCache(f *durable.File, stretches []stretch) error {
	from, to := stretches[0].from, stretches[len(stretches)-1].to
	if f.IsCached(from, to-from) {
		return wipeStretches(f, stretches)
	}
	uncached, err := p.disk.OpenUncached(f.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has just left for the tier
	} else if err != nil {
		return err
	}
	err = wipeStretches(uncached, stretches)
	return errors.Join(err, uncached.Close())
}
