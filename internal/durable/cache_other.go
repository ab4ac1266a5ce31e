//go:build !linux

package durable

// OpenUncached opens a file to be read and written. Only on Linux does that bypass the page cache.
func (d Disk) OpenUncached(path string) (*File, error) { return d.Open(path, false) }

// IsCached reports whether a range is known to be in the page cache, which only Linux tells.
func (f *File) IsCached(_, _ int64) bool { return false }

// WillRead is advice that only Linux is given.
func (f *File) WillRead(_, _ int64) {}
