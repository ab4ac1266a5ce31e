package durable

import (
	"golang.org/x/sys/unix"
)

// WillRead has the kernel start to read a range, and does not wait for it.
func (f *File) WillRead(offset, length int64) {
	_ = unix.Fadvise(int(f.file.Fd()), offset, length, unix.FADV_WILLNEED) // it is only advice
}
