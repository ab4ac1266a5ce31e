//go:build !linux

package durable

// OpenUncached opens a file to be read and written. Only on Linux does that bypass the page cache.
func (d Disk) OpenUncached(path string) (*File, error) { return d.Open(path, false) }

// WillRead is advice that only Linux is given.
func (f *File) WillRead(_, _ int64) {}
