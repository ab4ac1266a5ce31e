package importer

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/zeebo/blake3"
)

// idPrefix hashes what identifies an input, since a file's name can be personal and an id is permanent.
func idPrefix(identity string) string {
	sum := blake3.Sum256([]byte("lacuna import id\x00" + identity))
	return hex.EncodeToString(sum[:10]) + "-"
}

// rowID pads the number, so that the ids of an input sort as its rows do.
func rowID(prefix string, number int64) string { return fmt.Sprintf("%s%010d", prefix, number) }

// checkDefaultIDs refuses different files whose rows would get the same ids.
func checkDefaultIDs(inputs []*input) error {
	byPrefix := map[string]*input{}
	for _, in := range inputs {
		earlier := byPrefix[in.idPrefix]
		switch {
		case in.isKnownByRows(): // its ids are chosen later
		case earlier == nil:
			byPrefix[in.idPrefix] = in
		case !slices.Equal(earlier.blocks, in.blocks):
			return fmt.Errorf("%s and %s differ, but have the same name and modification time, so their rows "+
				"would get the same ids; rename one, or give --id-from", earlier.name, in.name)
		}
	}
	return nil
}

// A place is a line of one of the inputs.
type place struct{ input, line int }

const (
	idPartitions = 256
	// An occurrence is two digests of the id, one of the row, and the place.
	occurrenceSize      = 5 * 8
	occurrencesPerBlock = 256
)

// An idSet finds ids that occur twice. It spreads them over partitions in the
// scratch file, and holds only one partition in memory at a time.
type idSet struct {
	scratch    *scratch
	seeds      [2]maphash.Seed
	partitions [idPartitions]struct {
		spilled []extent
		tail    []byte
	}
}

func newIDSet(s *scratch) *idSet {
	return &idSet{scratch: s, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

func (s *idSet) add(id string, row []byte, at place) error {
	first := maphash.String(s.seeds[0], id)
	p := &s.partitions[first%idPartitions]
	for _, word := range [...]uint64{
		first, maphash.String(s.seeds[1], id), maphash.Bytes(s.seeds[0], row), uint64(at.input), uint64(at.line),
	} {
		p.tail = binary.LittleEndian.AppendUint64(p.tail, word)
	}
	if len(p.tail) < occurrencesPerBlock*occurrenceSize {
		return nil
	}
	e, err := s.scratch.put(p.tail)
	p.spilled = append(p.spilled, e)
	p.tail = p.tail[:0]
	return err
}

type occurrence struct {
	id  [2]uint64
	row uint64
	at  place
}

// each hands on the occurrences of one partition in the order of the inputs.
func (s *idSet) each(partition int, handle func(occurrence)) (err error) {
	p := &s.partitions[partition]
	handleBlock := func(block []byte) {
		for b := range slices.Chunk(block, occurrenceSize) {
			word := func(i int) uint64 { return binary.LittleEndian.Uint64(b[8*i:]) }
			handle(occurrence{[2]uint64{word(0), word(1)}, word(2), place{int(word(3)), int(word(4))}})
		}
	}
	var block []byte
	for _, e := range p.spilled {
		block, err = s.scratch.get(block[:0], e)
		if err != nil {
			return err
		}
		handleBlock(block)
	}
	handleBlock(p.tail)
	return nil
}

// check reports the first row that differs from an earlier one with its id. The ledger skips those that do not.
func (s *idSet) check(inputs []*input) error {
	var earlier, clash *place
	firsts := map[[2]uint64]occurrence{}
	for partition := range idPartitions {
		clear(firsts)
		err := s.each(partition, func(seen occurrence) {
			switch first, ok := firsts[seen.id]; {
			case !ok:
				firsts[seen.id] = seen
			case first.row != seen.row && (clash == nil || seen.at.before(*clash)):
				earlier, clash = new(first.at), new(seen.at)
			}
		})
		if err != nil {
			return err
		}
	}
	if clash == nil {
		return nil
	}
	return fmt.Errorf("%s: line %d: the row has the id of a different row, on line %d of %s; give --id-from "+
		"a field that is unique, or a template such as \"{a}-{b}\"",
		inputs[clash.input].name, clash.line, earlier.line, inputs[earlier.input].name)
}

func (p place) before(q place) bool {
	return p.input < q.input || p.input == q.input && p.line < q.line
}
