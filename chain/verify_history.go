package chain

import (
	"context"
	"hash/maphash"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Shreddings is what a source said, ahead of the chain, that its erasures and
// expiries list. The verifier confirms each when it reaches it.
type Shreddings struct {
	records map[Seq]Hash
	entries map[Seq]bool
	// blobs has every blob that is listed, and says whether by reference.
	blobs map[BlobNumber]bool
}

func readShreddings(ctx context.Context, source Source) (*Shreddings, error) {
	s := &Shreddings{records: map[Seq]Hash{}, entries: map[Seq]bool{}, blobs: map[BlobNumber]bool{}}
	for encoded, err := range source.Shreddings(ctx) {
		if err != nil {
			return nil, err
		}
		e, err := Decode(encoded)
		if err != nil || !shreds(e) {
			continue // if it is damaged, it is reported where it stands in the chain
		}
		s.records[e.Seq] = hashRecord(e.Record)
		for _, erased := range e.Record.GetErasure().GetEntries() {
			s.entries[Seq(erased.GetSeq())] = true
			for _, blob := range erased.GetBlobs() {
				if number := BlobNumber(blob.GetNumber()); !s.Lists(number) {
					s.blobs[number] = false
				}
			}
		}
		for _, blob := range e.ShredsByRef() {
			s.blobs[BlobNumber(blob.GetNumber())] = true
		}
	}
	return s, nil
}

// Lists reports whether an erasure or an expiry orders a blob shredded.
func (s *Shreddings) Lists(blob BlobNumber) bool {
	_, listed := s.blobs[blob]
	return listed
}

func shreds(e *Entry) bool { return e.Record.GetErasure() != nil || e.Record.GetExpiry() != nil }

func hashRecord(r *entryv1.Record) Hash {
	encoded, _ := proto.Marshal(r) // it was decoded, so it encodes
	return HashEntry(encoded)
}

// A recollection is the verifier's History. It keeps a few bytes for each
// stream and record, and more only about what will be erased.
type recollection struct {
	ahead *Shreddings
	met   map[Seq]bool
	size  Seq

	seeds     [2]maphash.Seed
	revisions map[[2]uint64]uint64
	records   []Seq

	footprints map[Seq]Footprint
	citing     map[BlobNumber][]Seq
	cascaded   map[Seq]bool // by erased entry
	shredded   map[BlobNumber]bool
}

func newRecollection(ahead *Shreddings) *recollection {
	return &recollection{
		ahead: ahead, met: map[Seq]bool{},
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, revisions: map[[2]uint64]uint64{},
		footprints: map[Seq]Footprint{}, citing: map[BlobNumber][]Seq{},
		cascaded: map[Seq]bool{}, shredded: map[BlobNumber]bool{},
	}
}

// foretold reports whether e, if it shreds anything, was announced as it is.
func (r *recollection) foretold(e *Entry) bool {
	if e.IsFact() || !shreds(e) {
		return true
	}
	r.met[e.Seq] = true
	return r.ahead.records[e.Seq] == hashRecord(e.Record)
}

// unmet returns what was announced and never came.
func (r *recollection) unmet() []Seq {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.ahead.records)), func(seq Seq) bool { return r.met[seq] })
}

// add takes in the next entry, and returns how many facts it erases.
func (r *recollection) add(e *Entry) (erasedFacts uint64) {
	r.size = e.Seq + 1
	remember := r.ahead.entries[e.Seq]
	if e.IsFact() {
		r.revisions[r.streamKey(e.Fact.Stream)] = e.Fact.Revision
		for ref := range e.Blobs() {
			if r.ahead.blobs[ref.Number] {
				r.citing[ref.Number] = append(r.citing[ref.Number], e.Seq)
				remember = true
			}
		}
	} else {
		r.records = append(r.records, e.Seq)
	}
	if remember {
		r.footprints[e.Seq] = e.Footprint()
	}
	for _, erased := range e.Record.GetErasure().GetEntries() {
		seq := Seq(erased.GetSeq())
		r.cascaded[seq] = e.Record.GetErasure().GetCascade()
		delete(r.footprints, seq)
		if !erased.GetRecord() {
			erasedFacts++
		}
	}
	for _, blob := range e.ShredsByRef() {
		r.shredded[BlobNumber(blob.GetNumber())] = true
		delete(r.citing, BlobNumber(blob.GetNumber()))
	}
	return erasedFacts
}

// streamKey stands for a name of any length. The seeds are secret and random,
// so nobody can choose two streams that collide.
func (r *recollection) streamKey(stream string) [2]uint64 {
	return [2]uint64{maphash.String(r.seeds[0], stream), maphash.String(r.seeds[1], stream)}
}

func (r *recollection) Revision(stream string) uint64 { return r.revisions[r.streamKey(stream)] }

func (r *recollection) IsFact(seq Seq) bool {
	_, record := slices.BinarySearch(r.records, seq)
	return seq < r.size && !record
}

func (r *recollection) Erased(seq Seq) (erased, cascade bool) {
	cascade, erased = r.cascaded[seq]
	return erased, cascade
}

func (r *recollection) Shredded(number BlobNumber) bool { return r.shredded[number] }

func (r *recollection) Footprint(seq Seq) (Footprint, bool) {
	footprint, ok := r.footprints[seq]
	return footprint, ok
}

func (r *recollection) Citing(ref BlobRef) iter.Seq[Seq] { return slices.Values(r.citing[ref.Number]) }
