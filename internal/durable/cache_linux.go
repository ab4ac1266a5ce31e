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

// IsCached reports whether nearly all of a range is known to be in the page cache. Linux tells from 6.5 on.
func (f *File) IsCached(offset, length int64) bool {
	var pages unix.Cachestat_t
	err := unix.Cachestat(uint(f.file.Fd()), &unix.CachestatRange{Off: uint64(offset), Len: uint64(length)}, &pages, 0)
	return err == nil && int64(pages.Cache)*int64(os.Getpagesize()) >= length-length/8
}

// WillRead has the kernel start to read a range, and does not wait for it.
func (f *File) WillRead(offset, length int64) {
	_ = unix.Fadvise(int(f.file.Fd()), offset, length, unix.FADV_WILLNEED) // it is only advice
}
