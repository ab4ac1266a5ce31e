package snapstore

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// An inventory is a snapshot's account of its files. While a listing still gives
// its digest, the next snapshot builds on them unread.
type inventory struct {
	// Digest covers the name, size and stamp of the segments, and of the large blobs before LargeEnd.
	Digest     []byte           `json:"digest"`
	LargeEnd   chain.BlobNumber `json:"large_end"`
	LargeBytes int64            `json:"large_bytes"`
	// Damaged counts the blobs that were left out, and Lacking has the first seq of each segment that lacks one.
	Damaged int64       `json:"damaged,omitempty"`
	Lacking []chain.Seq `json:"lacking,omitempty"`
}

// A Listing is the files of one era in a data half.
type Listing struct{ Segments, Large []bucket.Object }

// TakeInventory accounts for the segments of the first size entries, and the large blobs before a number.
func (l Listing) TakeInventory(size chain.Seq, largeBefore chain.BlobNumber) *inventory {
	made := new(inventory)
	digest := sha256.New()
	add := func(o bucket.Object) { digest.Write(fmt.Appendf(nil, "%s %d %q\n", o.Name, o.Size, o.Stamp)) }
	for _, object := range l.Segments {
		if s, ok := parseSpan(object.Name); ok && s.To <= size {
			add(object)
		}
	}
	for _, object := range l.Large {
		number, err := strconv.ParseUint(object.Name, 10, 64)
		if err == nil && chain.BlobNumber(number) < largeBefore {
			add(object)
			made.LargeEnd = max(made.LargeEnd, chain.BlobNumber(number)+1)
			made.LargeBytes += object.Size
		}
	}
	made.Digest = digest.Sum(nil)
	return made
}

// IsAsLeftBy reports whether no file of a snapshot has changed since it was taken.
func (l Listing) IsAsLeftBy(h *Heading) bool {
	if h == nil || h.Inventory == nil {
		return false
	}
	return bytes.Equal(l.TakeInventory(h.Head.Size, h.Inventory.LargeEnd).Digest, h.Inventory.Digest)
}

// FindObject looks a name up in what [bucket.Bucket.Objects] returned.
func FindObject(objects []bucket.Object, name string) (bucket.Object, bool) {
	i, found := slices.BinarySearchFunc(objects, name, func(o bucket.Object, name string) int { return strings.Compare(o.Name, name) })
	if !found {
		return bucket.Object{}, false
	}
	return objects[i], true
}
