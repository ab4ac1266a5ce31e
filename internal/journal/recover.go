package journal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// ErrDamaged reports a bad frame before a good one. Each frame is synced
// before the next is written, so no crash can leave that.
var ErrDamaged = fmt.Errorf("the journal is %w", fault.ErrDamaged)

// Recovered is a frame that was found on disk.
type Recovered struct {
	Frame
	file   int
	offset int64
}

// Open returns the journal in dir with its frames from a seq on, in order. A
// torn last frame is left out. It writes nothing: call Resume before Append.
func Open(disk durable.Disk, dir string, ledger chain.LedgerID, from chain.Seq, readOnly bool) (*Journal, []Recovered, error) {
	j := &Journal{ledger: ledger}
	j.Release(from)
	var frames []Recovered
	for i, name := range fileNames {
		found, err := j.open(disk, filepath.Join(dir, name), i, from, readOnly)
		if err != nil {
			return nil, nil, errors.Join(err, j.Close())
		}
		frames = append(frames, found...)
	}
	slices.SortFunc(frames, func(a, b Recovered) int { return cmp.Compare(a.First, b.First) })
	for _, r := range frames {
		if r.First != from {
			err := fmt.Errorf("%w: entry %d cannot be read in %s, but entry %d can", ErrDamaged, from, dir, r.First)
			return nil, nil, errors.Join(err, j.Close())
		}
		f := &j.files[r.file]
		j.current = r.file
		f.end = r.offset + align(int64(len(r.Bytes)))
		f.next = r.Next
		from = r.Next
	}
	return j, frames, nil
}

func (j *Journal) open(disk durable.Disk, path string, index int, from chain.Seq, readOnly bool) ([]Recovered, error) {
	f, err := disk.Open(path, readOnly)
	if err != nil {
		return nil, err
	}
	j.files[index].File = f
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	j.files[index].size = int64(len(data))
	return j.scan(data, index, from), nil
}

// scan tries every boundary, so that a bad frame cannot hide a good one.
func (j *Journal) scan(data []byte, index int, from chain.Seq) (found []Recovered) {
	for offset := int64(0); offset+HeaderSize <= int64(len(data)); offset += alignment {
		if r, ok := j.parse(data[offset:], offset, from); ok {
			found = append(found, Recovered{Frame: r, file: index, offset: offset})
			offset += align(int64(len(r.Bytes))) - alignment
		}
	}
	return found
}

func (j *Journal) parse(b []byte, offset int64, from chain.Seq) (Frame, bool) {
	r := Frame{First: chain.Seq(binary.LittleEndian.Uint64(b)), Next: chain.Seq(binary.LittleEndian.Uint64(b[8:]))}
	size := HeaderSize + int(binary.LittleEndian.Uint32(b[16:]))
	if r.Next <= from || size > len(b) || binary.LittleEndian.Uint32(b[24:]) != j.check(b, offset) {
		return r, false
	}
	r.Bytes = b[:size:size]
	return r, binary.LittleEndian.Uint32(b[20:]) == crc32.Checksum(r.Body(), castagnoli)
}

// Resume makes sure that the recovered frames are durable. The last may have
// been read from the kernel's cache, after a sync that failed or never ran.
func (j *Journal) Resume(frames []Recovered) error {
	if len(frames) == 0 {
		return nil
	}
	last := frames[len(frames)-1]
	j.files[last.file].end = last.offset
	return j.Append(last.Frame)
}
