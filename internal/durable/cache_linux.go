package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// OpenUncached opens a file to be read and written past the page cache, in whole
// blocks of [BlockSize] at addresses as round. It needs a Sync like any other.
// A file system that has no such way, as tmpfs once had none, gets an ordinary file.
func (d Disk) OpenUncached(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EINVAL) {
		return d.Open(path, false)
	} else if err != nil {
		return nil, err
	}
	return &File{disk: d, file: file}, nil
}

// WillRead has the kernel start to read a range, and does not wait for it.
func (f *File) WillRead(offset, length int64) {
	_ = unix.Fadvise(int(f.file.Fd()), offset, length, unix.FADV_WILLNEED) // it is only advice
}
