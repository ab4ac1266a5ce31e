package blobstore

import (
	"encoding/binary"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
)

// A location is a slot that says where a blob's envelope is. All zeros is nowhere.
//
//	pack (4 bytes) ‖ offset (4) ‖ length (4) ‖ flags (1) ‖ check (3), little-endian
type location struct {
	pack           packID
	offset, length uint32
	flags          flags
}

const locationSize = 16

// words returns the slot. Its check tells one that a power cut left part old and part new.
func (at location) words() (low, high uint64) {
	low = uint64(at.pack) | uint64(at.offset)<<32
	high = uint64(at.length) | uint64(at.flags)<<32
	check := low * 0x9e3779b97f4a7c15
	check = (check ^ check>>32 ^ high) * 0xbf58476d1ce4e5b9
	return low, high | check>>40<<40
}

func (at location) encode(b []byte) {
	low, high := at.words()
	binary.LittleEndian.PutUint64(b, low)
	binary.LittleEndian.PutUint64(b[8:], high)
}

func decodeLocation(b []byte) (_ location, located bool) {
	if len(b) != locationSize {
		return location{}, false
	}
	low := binary.LittleEndian.Uint64(b)
	high := binary.LittleEndian.Uint64(b[8:])
	at := location{packID(low), uint32(low >> 32), uint32(high), flags(high >> 32)}
	if _, want := at.words(); high != want || at.pack == 0 {
		return location{}, false
	}
	return at, true
}

func (p *packs) locate(number chain.BlobNumber) (location, bool) {
	return decodeLocation(p.locations.Get(number))
}

// isTorn reports whether a slot is neither a location nor zeros.
func isTorn(slot []byte) bool {
	_, located := decodeLocation(slot)
	return !located && len(slot) == locationSize && [locationSize]byte(slot) != [locationSize]byte{}
}

// each calls use with every location, and returns the slots that are torn.
func (p *packs) each(use func(chain.BlobNumber, location)) (torn []chain.BlobNumber) {
	p.locations.Each(func(number chain.BlobNumber, slot []byte) {
		if at, ok := decodeLocation(slot); ok {
			use(number, at)
		} else if isTorn(slot) {
			torn = append(torn, number)
		}
	})
	return torn
}

// A placement is where an envelope has just been written.
type placement struct {
	number chain.BlobNumber
	at     location
}

// place points locations at envelopes that are durable, and syncs them.
func (p *packs) place(placed []placement) error {
	numbers := make([]chain.BlobNumber, len(placed))
	old := make([]location, len(placed))
	for i, b := range placed {
		numbers[i] = b.number
		old[i], _ = p.locate(b.number)
	}
	p.mu.Lock()
	err := p.locations.Scatter(numbers, func(i int, slot []byte) { placed[i].at.encode(slot) })
	p.mu.Unlock()
	// A write that failed may have landed, whole or in part.
	for i, b := range placed {
		if now, _ := p.locate(b.number); now == b.at {
			p.count(old[i], -1)
			p.count(now, 1)
		}
	}
	if err != nil {
		return err
	}
	return p.locations.Sync()
}

// Mend finds the envelopes whose locations were torn, and clears the slots of any that it cannot.
func (s *Store) Mend() error {
	p := s.packs
	if len(p.torn) == 0 {
		return nil
	}
	if _, err := s.Relocate(); err != nil {
		return fmt.Errorf("mend the blobs' locations: %w", err)
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	var nowhere []placement
	for _, number := range p.torn {
		if _, located := p.locate(number); !located {
			nowhere = append(nowhere, placement{number: number})
		}
	}
	p.torn = nil
	return p.place(nowhere)
}
