package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// CheckRoom fails as a full disk does, unless the file system that holds path has so many bytes free.
func CheckRoom(path string, needed uint64) error {
	free, _, err := Room(path)
	if err == nil && free < needed {
		return fmt.Errorf("%s has %d bytes free, and %d are needed: %w", path, free, needed, unix.ENOSPC)
	}
	return err
}

// Used returns the bytes that a folder's files take on the disk. Holes take none.
func Used(folder string) (used int64, _ error) {
	err := fs.WalkDir(os.DirFS(folder), ".", func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			used += statOf(info).Blocks * 512
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // it was removed meanwhile
		}
		return err
	})
	return used, err
}
