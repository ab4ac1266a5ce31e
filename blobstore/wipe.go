package blobstore

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// Records that lie close together are wiped as a stretch: it is read and written
// back whole, which takes under half the CPU of a write for each record.
// Records that lie apart are wiped one by one.
const (
	maxGap     = 32 << 10
	minStretch = 16 // records
	maxStretch = 1 << 20
	// stretchesAtOnce keeps the disk busy while a goroutine waits its turn on a busy daemon.
	stretchesAtOnce = 4
)

// wipe overwrites the sealed bytes of blobs whose secrets are gone, given in
// ascending order, and then forgets where they were. It keeps the headers, so a
// pack can be walked. A Flush waits only for the packs that it may append to.
func (s *Store) wipe(numbers []chain.BlobNumber) error {
	s.rewriting.Lock()
	defer s.rewriting.Unlock()
	closed, nowhere, err := s.wipeOpenPacks(numbers)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(closed)) {
		if err := s.packs.wipeIn(id, closed[id]); err != nil {
			return err
		}
	}
	if err := s.large.remove(s.amongLarge(numbers)); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.packs.place(nowhere)
}

// wipeOpenPacks returns the records in the other packs, and what clears the locations of all.
// No later Flush places these blobs, since it finds them without secrets.
func (s *Store) wipeOpenPacks(numbers []chain.BlobNumber) (closed map[packID][]placement, nowhere []placement, _ error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	p, closed := s.packs, map[packID][]placement{}
	for i, number := range numbers {
		if at, ok := p.locate(number); ok && (i == 0 || numbers[i-1] != number) {
			closed[at.pack], nowhere = append(closed[at.pack], placement{number, at}), append(nowhere, placement{number: number})
		}
	}
	for _, id := range [...]packID{p.own.id, p.shared.id} {
		if placed := closed[id]; placed != nil {
			if err := p.wipeIn(id, placed); err != nil {
				return nil, nil, err
			}
			delete(closed, id)
		}
	}
	return closed, nowhere, nil
}

func (s *Store) amongLarge(numbers []chain.BlobNumber) (large []chain.BlobNumber) {
	for _, number := range numbers {
		at, located := s.packs.locate(number)
		if !located || at.flags&largeFlag != 0 { // one that is staged, or half shredded, may be large too
			large = append(large, number)
		}
	}
	return large
}

func (p *packs) wipeIn(id packID, placed []placement) (err error) {
	f, err := p.disk.Open(p.path(id), false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return err
	}
	stretches, apart := divide(placed, size)
	if err := p.wipeStretches(f, stretches); err != nil {
		return err
	}
	if err := wipeEach(f, apart); err != nil {
		return err
	}
	return f.Sync()
}

// A stretch is the whole blocks around some records.
type stretch struct {
	from, to int64
	placed   []placement
}

// divide sorts the records of a pack into stretches and the rest. No stretch
// passes the pack's end, or shares a block with another.
func divide(placed []placement, size int64) (stretches []stretch, apart []placement) {
	slices.SortFunc(placed, func(a, b placement) int { return cmp.Compare(a.at.offset, b.at.offset) })
	for taken := int64(0); len(placed) > 0; {
		from := int64(placed[0].at.offset) &^ (durable.BlockSize - 1)
		to, n := from, 0
		for _, b := range placed {
			end := (int64(b.at.offset) + int64(b.at.length) + durable.BlockSize - 1) &^ (durable.BlockSize - 1)
			if from < taken || int64(b.at.offset) > to+maxGap || end > min(from+maxStretch, size) {
				break
			}
			to, n = max(to, end), n+1
		}
		if n >= minStretch {
			stretches, taken = append(stretches, stretch{from, to, placed[:n]}), to
		} else {
			n = max(n, 1)
			apart = append(apart, placed[:n]...)
		}
		placed = placed[n:]
	}
	return stretches, apart
}

// wipeStretches goes past the page cache unless that has the stretches already. It
// takes one way for all, since the kernel cannot keep both in step at the same time.
func (p *packs) wipeStretches(f *durable.File, stretches []stretch) (err error) {
	if len(stretches) == 0 {
		return nil
	}
	if from, to := stretches[0].from, stretches[len(stretches)-1].to; !f.IsCached(from, to-from) {
		if f, err = p.disk.OpenUncached(f.Name()); errors.Is(err, fs.ErrNotExist) {
			return nil // it has just left for the tier
		} else if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, f.Close()) }()
	}
	var g errgroup.Group
	g.SetLimit(stretchesAtOnce)
	for _, s := range stretches {
		g.Go(func() error { return s.wipe(f) })
	}
	return g.Wait()
}

var stretchRooms = sync.Pool{New: func() any { return new(durable.Blocks(maxStretch)) }}

func (s stretch) wipe(f *durable.File) error {
	room := stretchRooms.Get().(*[]byte)
	defer stretchRooms.Put(room)
	blocks := (*room)[:s.to-s.from]
	if _, err := f.ReadAt(blocks, s.from); err != nil {
		return err
	}
	for _, b := range s.placed {
		if r := record(blocks[int64(b.at.offset)-s.from:][:b.at.length]); b.heads(r) {
			clear(r[headerSize:])
		}
	}
	_, err := f.WriteAt(blocks, s.from)
	return err
}

// wipeEach asks for all the pages first: a write to part of one waits until it has been read.
func wipeEach(f *durable.File, placed []placement) error {
	for _, b := range placed {
		f.WillRead(int64(b.at.offset), int64(b.at.length))
	}
	header := make(record, headerSize)
	for _, b := range placed {
		if _, err := f.ReadAt(header, int64(b.at.offset)); errors.Is(err, io.EOF) {
			continue
		} else if err != nil {
			return err
		}
		if b.heads(header) {
			if err := f.Zero(int64(b.at.offset)+headerSize, int64(b.at.length)-headerSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// heads reports whether r begins with the blob's header. A damaged location must not cost another blob its bytes.
func (b placement) heads(r record) bool {
	return len(r) >= headerSize && r.number() == b.number && r.length() == int(b.at.length)
}
