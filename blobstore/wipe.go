package blobstore

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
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
	large := slices.DeleteFunc(slices.Clone(numbers), func(number chain.BlobNumber) bool {
		at, located := s.packs.locate(number) // one that is staged, or half shredded, has no location and may be large
		return located && at.flags&largeFlag == 0
	})
	if err := s.large.remove(large); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.packs.place(nowhere)
}

// wipeOpenPacks returns the envelopes in the other packs, and what clears the locations of all.
// No later Flush places these blobs, since it finds them without secrets.
func (s *Store) wipeOpenPacks(numbers []chain.BlobNumber) (closed map[packID][]placement, nowhere []placement, _ error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	p := s.packs
	closed = map[packID][]placement{}
	for i, number := range numbers {
		if i > 0 && numbers[i-1] == number || p.locations.Get(number) == nil {
			continue
		}
		// A slot that reads as cleared is cleared again: after a failed sync the disk may still have the location.
		nowhere = append(nowhere, placement{number: number})
		if at, ok := p.locate(number); ok {
			closed[at.pack] = append(closed[at.pack], placement{number, at})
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

func (p *packs) wipeIn(id packID, placed []placement) (err error) {
	f, err := p.disk.Open(p.path(id), false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	placed, err = p.wipeCloseOnes(f, placed)
	if err != nil {
		return err
	}
	if err := wipeEach(f, placed); err != nil {
		return err
	}
	return f.Sync()
}

func wipeEach(f *durable.File, placed []placement) error {
	requestPages(f, placed)
	header := make(envelope, headerSize)
	for _, b := range placed {
		if _, err := f.ReadAt(header, int64(b.at.offset)); errors.Is(err, io.EOF) {
			continue
		} else if err != nil {
			return err
		}
		if b.matchesHeader(header) {
			if err := f.Zero(int64(b.at.offset)+headerSize, int64(b.at.length)-headerSize); err != nil {
				return err
			}
		}
	}
	return nil
}

// matchesHeader reports whether r begins with the blob's header. A damaged location must not cost another blob its bytes.
func (b placement) matchesHeader(r envelope) bool {
	return len(r) >= headerSize && r.number() == b.number && r.length() == int(b.at.length)
}
