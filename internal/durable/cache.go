package durable

import "unsafe"

// BlockSize is a multiple of the sector size of any disk in common use.
const BlockSize = 4096

// Blocks returns memory that begins at a multiple of [BlockSize].
func Blocks(size int) []byte {
	b := make([]byte, size+BlockSize)
	return b[-uintptr(unsafe.Pointer(&b[0]))%BlockSize:][:size:size]
}
