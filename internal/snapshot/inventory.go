package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// maxLacking bounds an inventory's list. Beyond it, the next snapshot reads every segment.
const maxLacking = 1000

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

// A listing is the files of one era in a data half.
type listing struct{ segments, large []bucket.Object }

func listEra(ctx context.Context, data bucket.Bucket, era string) (l listing, err error) {
	l.segments, err = data.Objects(ctx, era)
	if err != nil {
		return l, err
	}
	l.large, err = data.Objects(ctx, largeFolder(era))
	return l, err
}

// inventory accounts for the segments of the first size entries, and the large blobs before a number.
func (l listing) inventory(size chain.Seq, largeBefore chain.BlobNumber) *inventory {
	made, digest := new(inventory), sha256.New()
	add := func(o bucket.Object) { digest.Write(fmt.Appendf(nil, "%s %d %q\n", o.Name, o.Size, o.Stamp)) }
	for _, object := range l.segments {
		if s, ok := parseSpan(object.Name); ok && s.to <= size {
			add(object)
		}
	}
	for _, object := range l.large {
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

// isAsLeftBy reports whether no file of a snapshot has changed since it was taken.
func (l listing) isAsLeftBy(h *heading) bool {
	if h == nil || h.Inventory == nil {
		return false
	}
	return bytes.Equal(l.inventory(h.checkpoint.Size, h.Inventory.LargeEnd).Digest, h.Inventory.Digest)
}

// findObject looks a name up in what [bucket.Bucket.Objects] returned.
func findObject(objects []bucket.Object, name string) (bucket.Object, bool) {
	i, found := slices.BinarySearchFunc(objects, name, func(o bucket.Object, name string) int { return strings.Compare(o.Name, name) })
	if !found {
		return bucket.Object{}, false
	}
	return objects[i], true
}

// removed stands for the size of a file that was removed.
const removed = -1

// relist lists a folder again after changes, which give the new size of each file
// by its name. It fails unless the store shows those, and the rest as it was.
func relist(ctx context.Context, data bucket.Bucket, folder string, before []bucket.Object, changes map[string]int64) ([]bucket.Object, error) {
	if len(changes) == 0 {
		return before, nil
	}
	after, err := data.Objects(ctx, folder)
	if err != nil {
		return nil, err
	}
	for name, size := range changes {
		if now, found := findObject(after, name); size != removed && (!found || now.Size != size) {
			return nil, fmt.Errorf("it does not list %s/%s as it was just written", folder, name)
		}
	}
	for _, object := range before {
		_, changed := changes[object.Name]
		if now, _ := findObject(after, object.Name); !changed && now != object {
			return nil, fmt.Errorf("%s/%s changed while the snapshot was taken", folder, object.Name)
		}
	}
	return after, nil
}
