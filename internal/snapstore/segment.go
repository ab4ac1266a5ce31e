package snapstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"iter"
	"regexp"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// A segment is items, and then a CRC-32C of them. The entries and claims say
// whether it is right; the checksum also covers blobs whose secret is gone.
// The list in the keys half is made of items too.
//
//	length of the entry (2 bytes) ‖ length of the envelopes (4), little-endian ‖ entry ‖ envelopes
type Item struct{ Entry, Envelopes []byte }

const (
	itemHeader = 6
	// A segment ends with the item that brings it to segmentSize.
	SegmentSize    = 8 << 20
	maxSegmentSize = 4 * SegmentSize
	segmentName    = "%012d-%012d"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	eraName    = regexp.MustCompile(`^[0-9a-f]{12}$`)
)

// AppendItem appends an entry, and the envelopes that add appends.
func AppendItem(b, entry []byte, add func([]byte) ([]byte, error)) ([]byte, error) {
	start := len(b)
	b = binary.LittleEndian.AppendUint16(b, uint16(len(entry)))
	b, err := add(append(append(b, 0, 0, 0, 0), entry...))
	binary.LittleEndian.PutUint32(b[start+2:], uint32(len(b)-start-itemHeader-len(entry)))
	return b, err
}

// Items yields the items of b, up to any that is cut short.
func Items(b []byte) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		for len(b) >= itemHeader {
			split := itemHeader + int64(binary.LittleEndian.Uint16(b))
			end := split + int64(binary.LittleEndian.Uint32(b[2:]))
			if end > int64(len(b)) || !yield(Item{b[itemHeader:split:split], b[split:end:end]}) {
				return
			}
			b = b[end:]
		}
	}
}

// CloseSegment appends the checksum to a segment's items.
func CloseSegment(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func openSegment(b []byte) (_ []byte, sound bool) {
	if len(b) < crc32.Size {
		return nil, false
	}
	body := b[:len(b)-crc32.Size]
	return body, crc32.Checksum(body, castagnoli) == binary.LittleEndian.Uint32(b[len(body):])
}

// A Span is the entries from one seq up to another.
type Span struct{ From, To chain.Seq }

// Name returns where the segment of a span is in a data half.
func (s Span) Name(era string) string { return fmt.Sprintf("%s/"+segmentName, era, s.From, s.To) }

// LargeFolder returns where an era's large blobs are.
func LargeFolder(era string) string { return era + "/large" }

// LargeName returns where a large blob is.
func LargeName(era string, number chain.BlobNumber) string {
	return fmt.Sprintf("%s/%d", LargeFolder(era), number)
}

func parseSpan(name string) (s Span, ok bool) {
	_, err := fmt.Sscanf(name, "%d-%d", &s.From, &s.To)
	return s, err == nil && s.From < s.To && fmt.Sprintf(segmentName, s.From, s.To) == name
}

// ListSegments returns an era's segments in order. Two may overlap, if an upload
// that was given up for failed did land.
func ListSegments(ctx context.Context, data bucket.Bucket, era string) ([]Span, error) {
	objects, err := data.Objects(ctx, era)
	return SpansOf(objects), err
}

// SpansOf returns the segments among an era's files, in order.
func SpansOf(objects []bucket.Object) (spans []Span) {
	for _, object := range objects {
		if s, ok := parseSpan(object.Name); ok {
			spans = append(spans, s)
		}
	}
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(b.To, a.To)) })
	return spans
}

// ReadSegment returns what can be made out of a segment, and whether it matches its checksum.
func ReadSegment(ctx context.Context, data bucket.Bucket, era string, s Span) (_ []Item, sound bool, _ error) {
	stored, err := bucket.Read(ctx, data, s.Name(era), maxSegmentSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, bucket.ErrTooLarge) {
		return nil, false, err
	}
	body, sound := openSegment(stored)
	return slices.Collect(Items(body)), sound, nil
}

// OpenLarge opens the sealed bytes of a large blob.
func OpenLarge(ctx context.Context, data bucket.Bucket, era string, number chain.BlobNumber) (blobstore.Chunks, error) {
	r, size, err := data.Open(ctx, LargeName(era, number))
	if errors.Is(err, fs.ErrNotExist) {
		err = blobstore.ErrMissing
	}
	return blobstore.Chunks{ReadCloser: r, Size: size}, err
}

// EnvelopeOf returns the envelope of a blob among an item's, or nil.
func EnvelopeOf(records []byte, number chain.BlobNumber) []byte {
	for n, record := range blobstore.AliasedEnvelopes(records) {
		if n == number {
			return record
		}
	}
	return nil
}
