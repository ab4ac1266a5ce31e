package blobstore

import (
	"cmp"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const (
	maxGap     = 32 << 10
	minStretch = 16 // envelopes
	maxStretch = 1 << 20
	// stretchesAtOnce keeps the disk busy while a goroutine waits its turn on a busy daemon.
	stretchesAtOnce = 4
)

// wipeCloseOnes wipes the envelopes that lie close together, and returns the others. Each stretch
// of such envelopes is read and written back whole, which spares two system calls an envelope.
//
// Gain: 8% on erase-100k.
func (p *packs) wipeCloseOnes(f *durable.File, placed []placement) (apart []placement, _ error) {
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	stretches, apart := divide(placed, size)
	if len(stretches) == 0 {
		return apart, nil
	}
	return apart, wipeStretches(f, stretches)
}

// A stretch is the whole blocks around some envelopes.
type stretch struct {
	from, to int64
	placed   []placement
}

// divide sorts the envelopes of a pack into stretches and the rest. No stretch
// passes the pack's end, or shares a block with another.
func divide(placed []placement, size int64) (stretches []stretch, apart []placement) {
	slices.SortFunc(placed, func(a, b placement) int { return cmp.Compare(a.at.offset, b.at.offset) })
	for taken := int64(0); len(placed) > 0; {
		from := int64(placed[0].at.offset) &^ (durable.BlockSize - 1)
		to := from
		n := 0
		for _, b := range placed {
			end := (int64(b.at.offset) + int64(b.at.length) + durable.BlockSize - 1) &^ (durable.BlockSize - 1)
			if from < taken || int64(b.at.offset) > to+maxGap || end > min(from+maxStretch, size) {
				break
			}
			to = max(to, end)
			n++
		}
		if n >= minStretch {
			stretches = append(stretches, stretch{from, to, placed[:n]})
			taken = to
		} else {
			n = max(n, 1)
			apart = append(apart, placed[:n]...)
		}
		placed = placed[n:]
	}
	return stretches, apart
}

func wipeStretches(f *durable.File, stretches []stretch) error {
	var g errgroup.Group
	g.SetLimit(stretchesAtOnce)
	for _, s := range stretches {
		g.Go(func() error { return s.wipe(f) })
	}
	return g.Wait()
}

var stretchRooms = sync.Pool{New: func() any { return new(make([]byte, maxStretch)) }}

func (s stretch) wipe(f *durable.File) error {
	room := stretchRooms.Get().(*[]byte)
	defer stretchRooms.Put(room)
	blocks := (*room)[:s.to-s.from]
	if _, err := f.ReadAt(blocks, s.from); err != nil {
		return err
	}
	for _, b := range s.placed {
		if r := envelope(blocks[int64(b.at.offset)-s.from:][:b.at.length]); b.matchesHeader(r) {
			clear(r[headerSize:])
		}
	}
	_, err := f.WriteAt(blocks, s.from)
	return err
}
