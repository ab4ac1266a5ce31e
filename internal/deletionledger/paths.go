package deletionledger

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// maxLinks ends a loop of links to what does not exist.
const maxLinks = 8

// CheckPaths refuses deletion ledgers, given by tenant, that overlap each other
// or a folder that they must outlive. Those are given by what to call them.
// No folder need exist yet, and nothing is written.
func CheckPaths(ledgers, apart map[string]string) error {
	others := maps.Clone(apart)
	if others == nil {
		others = map[string]string{}
	}
	for _, tenant := range slices.Sorted(maps.Keys(ledgers)) {
		path := ledgers[tenant]
		for _, other := range slices.Sorted(maps.Keys(others)) {
			a, errA := resolve(path, maxLinks)
			b, errB := resolve(others[other], maxLinks)
			if err := errors.Join(errA, errB); err != nil {
				return fmt.Errorf("the deletion ledger of tenant %s: %w", tenant, err)
			}
			if within(a, b) || within(b, a) {
				return fmt.Errorf("the deletion ledger of tenant %s (%s) overlaps %s (%s); give it a folder of its own, outside that one",
					tenant, path, other, others[other])
			}
		}
		others["the deletion ledger of tenant "+tenant] = path
	}
	return nil
}

// resolve returns where a path leads, or would once its missing parts were made.
func resolve(path string, links int) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	parent, err := resolve(filepath.Dir(path), links)
	if err != nil {
		return "", err
	}
	target, err := os.Readlink(path)
	if err != nil {
		return filepath.Join(parent, filepath.Base(path)), nil //nolint:nilerr // it is no link
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(parent, target)
	}
	if links == 0 {
		return "", fmt.Errorf("%s: too many links", path)
	}
	return resolve(target, links-1)
}

func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
