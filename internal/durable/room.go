package durable

import (
	"fmt"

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
