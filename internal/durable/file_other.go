//go:build !linux

package durable

import "os"

// On macOS this is F_FULLFSYNC, which also empties the drive's cache.
func syncData(f *os.File) error { return f.Sync() }
