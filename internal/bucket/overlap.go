package bucket

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// maxLinks ends a loop of links to what does not exist.
const maxLinks = 8

// Overlap reports whether one location is another, or lies inside it. No folder need exist yet.
func (a Access) Overlap(first, second string) (bool, error) {
	x, errX := a.identify(first)
	y, errY := a.identify(second)
	return within(x, y) || within(y, x), errors.Join(errX, errY)
}

// identify gives a folder as an absolute path, and an s3:// location as a relative one.
func (a Access) identify(location string) (string, error) {
	if !IsRemote(location) {
		return resolve(location, maxLinks)
	}
	at, err := a.parse(location)
	return filepath.Join(at.endpoint.Host, at.bucket, at.prefix), err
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
