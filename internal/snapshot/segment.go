package snapshot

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

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// A segment is items, and then a CRC-32C of them. The entries and claims say
// whether it is right; the checksum also covers blobs whose secret is gone.
// The list in the keys half is made of items too.
//
//	length of the entry (2 bytes) ‖ length of the records (4), little-endian ‖ entry ‖ sealed records
type item struct{ entry, records []byte }

const (
	itemHeader = 6
	// A segment ends with the item that brings it to segmentSize.
	segmentSize    = 8 << 20
	maxSegmentSize = 4 * segmentSize
	segmentName    = "%012d-%012d"
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	eraName    = regexp.MustCompile(`^[0-9a-f]{12}$`)
)

// appendItem appends an entry, and the records that add appends.
func appendItem(b, entry []byte, add func([]byte) ([]byte, error)) ([]byte, error) {
	start := len(b)
	b = binary.LittleEndian.AppendUint16(b, uint16(len(entry)))
	b, err := add(append(append(b, 0, 0, 0, 0), entry...))
	binary.LittleEndian.PutUint32(b[start+2:], uint32(len(b)-start-itemHeader-len(entry)))
	return b, err
}

// items yields the items of b, up to any that is cut short.
func items(b []byte) iter.Seq[item] {
	return func(yield func(item) bool) {
		for len(b) >= itemHeader {
			split := itemHeader + int64(binary.LittleEndian.Uint16(b))
			end := split + int64(binary.LittleEndian.Uint32(b[2:]))
			if end > int64(len(b)) || !yield(item{b[itemHeader:split:split], b[split:end:end]}) {
				return
			}
			b = b[end:]
		}
	}
}

func closeSegment(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func openSegment(b []byte) (_ []byte, sound bool) {
	if len(b) < crc32.Size {
		return nil, false
	}
	body := b[:len(b)-crc32.Size]
	return body, crc32.Checksum(body, castagnoli) == binary.LittleEndian.Uint32(b[len(body):])
}

// A span is the entries from one seq up to another.
type span struct{ from, to chain.Seq }

func (s span) name(era string) string { return fmt.Sprintf("%s/"+segmentName, era, s.from, s.to) }

func largeFolder(era string) string { return era + "/large" }

func largeName(era string, number chain.BlobNumber) string {
	return fmt.Sprintf("%s/%d", largeFolder(era), number)
}

func parseSpan(name string) (s span, ok bool) {
	_, err := fmt.Sscanf(name, "%d-%d", &s.from, &s.to)
	return s, err == nil && s.from < s.to && fmt.Sprintf(segmentName, s.from, s.to) == name
}

// listSegments returns an era's segments in order. Two may overlap, if an upload
// that was given up for failed did land.
func listSegments(ctx context.Context, data bucket.Bucket, era string) ([]span, error) {
	objects, err := data.Objects(ctx, era)
	return spansOf(objects), err
}

func spansOf(objects []bucket.Object) (spans []span) {
	for _, object := range objects {
		if s, ok := parseSpan(object.Name); ok {
			spans = append(spans, s)
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(b.to, a.to)) })
	return spans
}

// readSegment returns what can be made out of a segment, and whether it matches its checksum.
func readSegment(ctx context.Context, data bucket.Bucket, era string, s span) (_ []item, sound bool, _ error) {
	stored, err := bucket.Read(ctx, data, s.name(era), maxSegmentSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, bucket.ErrTooLarge) {
		return nil, false, err
	}
	body, sound := openSegment(stored)
	return slices.Collect(items(body)), sound, nil
}

// gaps returns what segments lack of the first size entries.
func gaps(segments []span, size chain.Seq) (missing []span) {
	var next chain.Seq
	for _, s := range append(slices.Clip(segments), span{size, size}) {
		if to := min(s.from, size); next < to {
			missing = append(missing, span{next, to})
		}
		next = max(next, s.to)
	}
	return missing
}
