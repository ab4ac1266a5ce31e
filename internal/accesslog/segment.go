package accesslog

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/state"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
)

// A frame is the length of a Segment message in 4 bytes, the message, and its BLAKE3. A segment's file is one frame.
const (
	lengthSize = 4
	hashSize   = len(chain.Digest{})
	// maxFileSize is far above what the bounds of a period allow.
	maxFileSize = 256 << 20
)

var errDamaged = errors.New("it is not what was written")

func encodeFrame(s *accesslogv1.Segment) ([]byte, error) {
	frame, err := proto.MarshalOptions{}.MarshalAppend(make([]byte, lengthSize), s)
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-lengthSize))
	hash := chain.DigestOf(frame[lengthSize:])
	return append(frame, hash[:]...), nil
}

// decodeFrame returns the first frame of data, and what follows it.
func decodeFrame(data []byte) (_ *accesslogv1.Segment, rest []byte, _ error) {
	if len(data) < lengthSize+hashSize {
		return nil, nil, errDamaged
	}
	length := int(binary.LittleEndian.Uint32(data))
	if length > len(data)-lengthSize-hashSize {
		return nil, nil, errDamaged
	}
	body, rest := data[lengthSize:lengthSize+length], data[lengthSize+length:]
	hash := chain.DigestOf(body)
	s := new(accesslogv1.Segment)
	if !bytes.Equal(hash[:], rest[:hashSize]) || proto.Unmarshal(body, s) != nil {
		return nil, nil, errDamaged
	}
	return s, rest[hashSize:], nil
}

// none is the empty bitmap, and is never changed.
var none = roaring64.New()

// decodeBitmaps returns bitmaps that point into the row, and must not be changed.
func decodeBitmaps(r *accesslogv1.Row) (bitmaps [kinds]*roaring64.Bitmap, _ error) {
	for kind, field := range bitmapsOf(r) {
		bitmaps[kind] = none
		if len(*field) == 0 {
			continue
		}
		bitmaps[kind] = roaring64.New()
		if _, err := bitmaps[kind].FromUnsafeBytes(*field); err != nil {
			return bitmaps, errDamaged
		}
	}
	return bitmaps, nil
}

// A segment is named after the time when it was opened, the origin of its seqs and any member's id, so names sort by time.
var segmentName = regexp.MustCompile(`^\d{8}-\d{6}-\d{9}-[0-9a-f]{12}(-[0-9a-f]{16})?$`)

const (
	dayLayout = "20060102"
	eraStart  = len(dayLayout + "-150405-123456789-")
	eraSize   = 12
)

func nameOf(s *accesslogv1.Segment) string {
	opened := timeOf(s.GetOpenedAt())
	name := fmt.Sprintf("%s-%09d-%s", opened.Format(dayLayout+"-150405"), opened.Nanosecond(), eraOf(lineageOf(s).Current().Origin()))
	if s.GetMember() == nil {
		return name
	}
	return fmt.Sprintf("%s-%016x", name, s.GetMember().GetId())
}

func eraOf(origin string) string {
	hash := chain.DigestOf([]byte(origin))
	return hex.EncodeToString(hash[:eraSize/2])
}

func lineageOf(s *accesslogv1.Segment) (lineage state.Lineage) {
	for _, era := range s.GetLineage() {
		lineage = append(lineage, state.Era{Key: era.GetKey(), First: chain.Seq(era.GetFirst())})
	}
	return lineage
}

// A Day is what one digest covers: a day in UTC, and of its segments those of one origin and member.
type Day struct {
	Start  time.Time
	era    string
	member uint64 // 0 for a single daemon
}

// dayOf takes a name that listSegments gave.
func dayOf(name string) Day {
	start, _ := time.Parse(dayLayout, name[:len(dayLayout)])
	era, id, _ := strings.Cut(name[eraStart:], "-")
	member, _ := strconv.ParseUint(id, 16, 64) // no id gives 0
	return Day{start, era, member}
}

func (d Day) end() time.Time { return d.Start.Add(day) }

// listSegments returns the names of the segments in a folder, oldest first.
func listSegments(ctx context.Context, files bucket.Bucket) ([]string, error) {
	all, err := files.List(ctx, Folder)
	all = slices.DeleteFunc(all, func(name string) bool { return !segmentName.MatchString(name) })
	slices.Sort(all)
	return all, err
}

// A file is a segment that has passed its check.
type file struct {
	*accesslogv1.Segment
	encoded []byte
}

func (f file) hash() []byte { return f.encoded[len(f.encoded)-hashSize:] }

func pathOf(name string) string { return Folder + "/" + name }

// readWhole reads a file that is one frame.
func readWhole(ctx context.Context, files bucket.Bucket, name string) (file, error) {
	encoded, err := bucket.Read(ctx, files, pathOf(name), maxFileSize)
	if errors.Is(err, bucket.ErrTooLarge) {
		return file{}, errDamaged
	}
	if err != nil {
		return file{}, err
	}
	return decodeWhole(encoded)
}

func decodeWhole(encoded []byte) (file, error) {
	s, rest, err := decodeFrame(encoded)
	if err != nil || len(rest) > 0 || len(s.GetLineage()) == 0 {
		return file{}, errDamaged
	}
	return file{s, encoded}, nil
}

func readSegment(ctx context.Context, files bucket.Bucket, name string) (file, error) {
	f, err := readWhole(ctx, files, name)
	if err == nil && nameOf(f.Segment) != name {
		return file{}, errDamaged
	}
	return f, err
}

func isDamaged(err error) bool { return errors.Is(err, errDamaged) }
func isGone(err error) bool    { return errors.Is(err, fs.ErrNotExist) }
