// Package slots keeps a few bytes for each blob in files that are mapped for reading and overwritten in place.
package slots

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const (
	// PerFile is how many slots a file holds.
	PerFile = 1 << 22
	maxRun  = 256 << 10 // bytes in one write of scattered slots
)

// Array is an array on disk, indexed by blob number and overwritten in
// place. A slot that was never written reads as nil or as zeros.
type Array struct {
	disk      durable.Disk
	dir, name string
	width     int64

	files atomic.Pointer[map[uint64]*slotFile] // copied on write

	mu    sync.Mutex // orders writes and syncs
	dirty map[*slotFile]bool
}

type slotFile struct {
	*durable.File
	view durable.Mapping
	size atomic.Int64 // how much of view may be touched
}

// Open opens the files in dir whose names start with name. Each slot has width bytes.
func Open(disk durable.Disk, dir, name string, width int64, readOnly bool) (*Array, error) {
	s := &Array{disk: disk, dir: dir, name: name, width: width, dirty: map[*slotFile]bool{}}
	s.files.Store(&map[uint64]*slotFile{})
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		var index uint64
		if _, err := fmt.Sscanf(entry.Name(), name+".%d", &index); err != nil || filepath.Base(s.Path(index)) != entry.Name() {
			continue
		}
		// A file's name is synced before it is written to, so only an empty one may lack that. It is made anew.
		if info, err := entry.Info(); err == nil && info.Size() == 0 {
			continue
		}
		f, err := disk.Open(s.Path(index), readOnly)
		if err == nil {
			_, err = s.mapFile(index, f)
		}
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

// Path names the file that holds the slots from index × PerFile on.
func (s *Array) Path(index uint64) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s.%06d", s.name, index))
}

func (s *Array) mapFile(index uint64, f *durable.File) (*slotFile, error) {
	size, err := f.Size()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	view, err := f.Map(int(PerFile * s.width))
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	file := &slotFile{File: f, view: view}
	file.size.Store(size)
	files := maps.Clone(*s.files.Load())
	files[index] = file
	s.files.Store(&files)
	return file, nil
}

// Get returns the slot itself, which a write may change under the caller.
func (s *Array) Get(number chain.BlobNumber) []byte {
	f := (*s.files.Load())[uint64(number)/PerFile]
	offset := int64(number%PerFile) * s.width
	if f == nil || offset+s.width > f.size.Load() {
		return nil
	}
	return f.view[offset : offset+s.width]
}

// Run is Get for up to count slots of one file, as far as that reaches.
func (s *Array) Run(first chain.BlobNumber, count int) []byte {
	held := s.bytesOf(first, count)
	return held[:int64(len(held))/s.width*s.width]
}

// Clear overwrites what one file holds of up to count slots, also of a last one that a torn write left in part.
func (s *Array) Clear(first chain.BlobNumber, count int) error {
	return s.Put(first, make([]byte, len(s.bytesOf(first, count))))
}

func (s *Array) bytesOf(first chain.BlobNumber, count int) []byte {
	f := (*s.files.Load())[uint64(first)/PerFile]
	if f == nil {
		return nil
	}
	offset := int64(first%PerFile) * s.width
	end := min(offset+int64(count)*s.width, f.size.Load(), int64(len(f.view)))
	return f.view[offset:max(offset, end)]
}

// PathOf names the file that holds a slot.
func (s *Array) PathOf(number chain.BlobNumber) string { return s.Path(uint64(number) / PerFile) }

// Range is the slots from First up to End.
type Range struct{ First, End chain.BlobNumber }

// Ranges returns the slots that each file holds, in no order.
func (s *Array) Ranges() (ranges []Range) {
	for index, f := range *s.files.Load() {
		first := chain.BlobNumber(index * PerFile)
		ranges = append(ranges, Range{first, first + chain.BlobNumber(min(f.size.Load()/s.width, PerFile))})
	}
	return ranges
}

// Each calls use with every slot that a file holds.
func (s *Array) Each(use func(chain.BlobNumber, []byte)) {
	for _, r := range s.Ranges() {
		view := (*s.files.Load())[uint64(r.First)/PerFile].view
		for i := range r.End - r.First {
			use(r.First+i, view[int64(i)*s.width:][:s.width])
		}
	}
}

// Put overwrites the slots from first on.
func (s *Array) Put(first chain.BlobNumber, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(data) > 0 {
		f, err := s.file(uint64(first) / PerFile)
		if err != nil {
			return err
		}
		offset := int64(first%PerFile) * s.width
		part := data[:min(int64(len(data)), PerFile*s.width-offset)]
		s.dirty[f] = true
		if _, err := f.WriteAt(part, offset); err != nil {
			// Some of it may have landed, and must be seen by whoever clears these slots.
			size, sizeErr := f.Size()
			f.size.Store(max(f.size.Load(), size))
			return errors.Join(err, sizeErr)
		}
		f.size.Store(max(f.size.Load(), offset+int64(len(part))))
		first += chain.BlobNumber(int64(len(part)) / s.width)
		data = data[len(part):]
	}
	return nil
}

// Scatter overwrites slots, given in any order. One write covers neighbours less
// than a block apart and repeats the slots between them, as the disk would have
// to anyway, so no other may be under way.
func (s *Array) Scatter(numbers []chain.BlobNumber, fill func(i int, slot []byte)) error {
	order := make([]int, len(numbers))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(numbers[a], numbers[b]) })
	near := chain.BlobNumber(durable.BlockSize / s.width)
	longest := chain.BlobNumber(maxRun / s.width)
	var room []byte
	defer func() { clear(room) }() // the slots may be secrets
	for len(order) > 0 {
		first := numbers[order[0]]
		n := 1
		for n < len(order) && numbers[order[n]]-numbers[order[n-1]] < near && numbers[order[n]]-first < longest {
			n++
		}
		size := int64(numbers[order[n-1]]-first+1) * s.width
		clear(room)
		if size > int64(cap(room)) {
			room = make([]byte, size)
		}
		room = room[:size]
		s.read(first, room)
		for _, i := range order[:n] {
			fill(i, room[int64(numbers[i]-first)*s.width:][:s.width])
		}
		if err := s.Put(first, room); err != nil {
			return err
		}
		order = order[n:]
	}
	return nil
}

// read copies the slots from first on, as far as files hold them.
func (s *Array) read(first chain.BlobNumber, data []byte) {
	for len(data) > 0 {
		offset := int64(first%PerFile) * s.width
		part := data[:min(int64(len(data)), PerFile*s.width-offset)]
		if f := (*s.files.Load())[uint64(first)/PerFile]; f != nil {
			copy(part, f.view[offset:max(offset, min(f.size.Load(), int64(len(f.view))))])
		}
		first += chain.BlobNumber(int64(len(part)) / s.width)
		data = data[len(part):]
	}
}

func (s *Array) file(index uint64) (*slotFile, error) {
	if f := (*s.files.Load())[index]; f != nil {
		return f, nil
	}
	f, err := s.disk.Create(s.Path(index))
	if err != nil {
		return nil, err
	}
	if err := s.disk.SyncDir(s.dir); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return s.mapFile(index, f)
}

// Sync makes every write so far durable.
func (s *Array) Sync() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for f := range s.dirty {
		if err := f.Sync(); err != nil {
			return err
		}
		delete(s.dirty, f)
	}
	return nil
}

// Close does not sync.
func (s *Array) Close() (err error) {
	for _, f := range *s.files.Load() {
		err = errors.Join(err, f.view.Close(), f.Close())
	}
	return err
}
