//go:build !linux

package durable

// WillRead is advice that only Linux is given.
func (f *File) WillRead(_, _ int64) {}
