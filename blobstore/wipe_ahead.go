package blobstore

import "github.com/lacuna-ledger/lacuna/internal/durable"

// requestPages has the kernel read the pages of all the envelopes at once.
// Otherwise each write to a part of a page waits until that page has been read.
//
// Gain: 6% on erase-100k, when the packs are not in memory.
func requestPages(f *durable.File, placed []placement) {
	for _, b := range placed {
		f.WillRead(int64(b.at.offset), int64(b.at.length))
	}
}
