package chain

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/textkey"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Shreddings is what a source said, ahead of the chain, that its erasures and
// expiries list. The verifier confirms each when it reaches it.
type Shreddings struct {
	records map[Seq]Hash
	entries map[Seq]bool
	blobs   map[BlobNumber]listing
	// fromTypes is set if any of them has that field set.
	fromTypes bool
}

// A listing says how a blob comes to be shredded.
type listing struct {
	owner Seq // the erased entry that it is listed with, or 0
	byRef bool
	// expiry is set if it is shredded as an upload that nothing cited.
	expiry bool
}

func (s *Shreddings) read(ctx context.Context, source Source) error {
	s.records = map[Seq]Hash{}
	s.entries = map[Seq]bool{}
	s.blobs = map[BlobNumber]listing{}
	for encoded, err := range source.Shreddings(ctx) {
		if err != nil {
			return err
		}
		// If it is damaged, it is reported where it stands in the chain.
		if e, err := Decode(encoded); err == nil && e.IsShredding() {
			s.add(e)
		}
	}
	return nil
}

func (s *Shreddings) add(e *Entry) {
	s.records[e.Seq] = hashRecord(e.Record)
	s.fromTypes = s.fromTypes || e.Record.GetErasure().GetFromTypes()
	for _, erased := range e.Record.GetErasure().GetEntries() {
		s.entries[Seq(erased.GetSeq())] = true
		for _, blob := range erased.GetBlobs() {
			l := s.blobs[BlobNumber(blob.GetNumber())]
			l.owner = Seq(erased.GetSeq())
			s.blobs[BlobNumber(blob.GetNumber())] = l
		}
	}
	for _, blob := range e.ShredsByRef() {
		l := s.blobs[BlobNumber(blob.GetNumber())]
		l.byRef = true
		l.expiry = e.Record.GetExpiry() != nil
		s.blobs[BlobNumber(blob.GetNumber())] = l
	}
}

// Lists reports whether an erasure or an expiry orders a blob shredded.
func (s *Shreddings) Lists(blob BlobNumber) bool {
	_, listed := s.blobs[blob]
	return listed
}

// IsShredding reports whether e is an erasure or an expiry.
func (e *Entry) IsShredding() bool {
	return e.Record.GetErasure() != nil || e.Record.GetExpiry() != nil
}

func hashRecord(r *entryv1.Record) Hash {
	encoded, _ := proto.Marshal(r) // it was decoded, so it encodes
	return HashEntry(encoded)
}

// A verifierHistory is the verifier's History. It keeps a few bytes for each
// stream and record, and more only about what will be erased.
type verifierHistory struct {
	ahead *Shreddings
	met   map[Seq]bool
	size  Seq

	revisions textkey.Counts // by stream
	// lastOfType is kept by stream and type, and only if an erasure will ask.
	lastOfType map[[2]textkey.Key]Times
	records    []Seq
	// erasures has the first entry of each.
	erasures []Seq
	// restoring is set from a restoration up to the next fact.
	restoring bool
	// erasure is the erasure whose next entry must come now, if remaining is not 0.
	erasure   Seq
	remaining uint32

	footprints map[Seq]Footprint
	citing     map[BlobNumber][]Seq
	cascaded   map[Seq]bool // by erased entry
	shredded   map[BlobNumber]bool
}

func newVerifierHistory(ahead *Shreddings) *verifierHistory {
	return &verifierHistory{
		ahead: ahead, met: map[Seq]bool{}, lastOfType: map[[2]textkey.Key]Times{},
		footprints: map[Seq]Footprint{}, citing: map[BlobNumber][]Seq{},
		cascaded: map[Seq]bool{}, shredded: map[BlobNumber]bool{},
	}
}

// wasAnnounced reports whether e, if it shreds anything, was announced as it is.
func (r *verifierHistory) wasAnnounced(e *Entry) bool {
	if e.IsFact() || !e.IsShredding() {
		return true
	}
	r.met[e.Seq] = true
	return r.ahead.records[e.Seq] == hashRecord(e.Record)
}

// unmet returns what was announced and never came.
func (r *verifierHistory) unmet() []Seq {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.ahead.records)), func(seq Seq) bool { return r.met[seq] })
}

// continues checks that the entries of an erasure come in a row, and are all there.
func (r *verifierHistory) continues(e *Entry) error {
	erasure := e.Record.GetErasure()
	first := Seq(erasure.GetFirst())
	due := r.remaining
	if due == 0 && first == 0 || due > 0 && first == r.erasure && erasure.GetRemaining() == due-1 {
		r.erasure = e.ErasureSeq()
		r.remaining = erasure.GetRemaining()
		return nil
	}
	r.remaining = 0
	if due > 0 {
		return &RuleError{RuleErasure, fmt.Sprintf("the next entry of erasure %d belongs here", r.erasure)}
	}
	return &RuleError{RuleErasure, fmt.Sprintf("erasure %d announced no further entry", first)}
}

// cite notes the blobs that e cites and a later entry shreds, and reports whether an erasure will
// ask about e. A sequencer never gives a number out twice. An operator who did
// could take one entry's blob by erasing another, so that is a broken rule.
func (r *verifierHistory) cite(e *Entry) (remember bool, err error) {
	if len(r.ahead.records) == 0 {
		return false, nil
	}
	uploaded := BlobNumber(e.Record.GetUpload().GetBlob().GetNumber())
	for ref := range e.Blobs() {
		l, listed := r.ahead.blobs[ref.Number]
		switch {
		case !listed || ref.Number == uploaded:
		case l.owner != 0 && l.owner != e.Seq:
			err = &RuleError{RuleErasure, fmt.Sprintf("it cites blob %d, which is shredded as the own blob of entry %d", ref.Number, l.owner)}
		case l.expiry && !e.IsFact():
			err = &RuleError{RuleErasure, fmt.Sprintf("it cites blob %d, which is shredded as an upload that nothing cites", ref.Number)}
		case l.byRef && e.IsFact():
			r.citing[ref.Number] = append(r.citing[ref.Number], e.Seq)
			remember = true
		}
	}
	return remember || r.ahead.entries[e.Seq], err
}

// add takes in the next entry, and checks what only a reader of the whole chain can.
func (r *verifierHistory) add(e *Entry) error {
	r.size = e.Seq + 1
	remember, err := r.cite(e)
	if remember {
		r.footprints[e.Seq] = e.Footprint()
	}
	if e.IsFact() {
		r.addFact(e)
	} else {
		err = cmp.Or(err, r.checkPrecedents(e))
		r.addRecord(e)
	}
	if broken := r.continues(e); broken != nil {
		return broken
	}
	return err
}

// checkPrecedents checks what a record says came before it. Some rules spare a record
// that a restore repeated, so no other may claim to be one.
func (r *verifierHistory) checkPrecedents(e *Entry) error {
	if e.Record.GetRepeats() != nil {
		if !r.restoring && e.format() > 1 {
			return &RuleError{RuleRepeat, "it claims to be carried over by a restore, and follows none"}
		}
		return nil
	}
	restOf := Seq(e.Record.GetErasure().GetRestOf())
	if _, known := slices.BinarySearch(r.erasures, restOf); restOf != 0 && !known {
		return &RuleError{RuleErasure, fmt.Sprintf("it takes the rest of entry %d, which is not an earlier erasure", restOf)}
	}
	return nil
}

func (s StreamID) key() textkey.Key { return textkey.OfEither(s.Text, uint64(s.Name)) }

func (r *verifierHistory) addFact(e *Entry) {
	stream := e.Fact.StreamID()
	r.revisions.Set(stream.Text, uint64(stream.Name), e.Fact.Revision)
	r.restoring = false
	if r.ahead.fromTypes {
		r.lastOfType[[2]textkey.Key{stream.key(), textkey.Of(e.Fact.Type)}] = e.Times()
	}
}

func (r *verifierHistory) addRecord(e *Entry) {
	r.records = append(r.records, e.Seq)
	r.restoring = r.restoring || e.Record.GetRestoration() != nil
	if erasure := e.Record.GetErasure(); erasure != nil && erasure.GetFirst() == 0 {
		r.erasures = append(r.erasures, e.Seq)
	}
	for _, erased := range e.Record.GetErasure().GetEntries() {
		if erased.GetPartly() {
			for _, id := range erased.GetBlobs() {
				r.shredded[BlobNumber(id.GetNumber())] = true
			}
			continue
		}
		r.cascaded[Seq(erased.GetSeq())] = e.Record.GetErasure().GetCascade()
		delete(r.footprints, Seq(erased.GetSeq()))
	}
	for _, blob := range e.ShredsByRef() {
		r.shredded[BlobNumber(blob.GetNumber())] = true
		delete(r.citing, BlobNumber(blob.GetNumber()))
	}
}

func (r *verifierHistory) Revision(stream StreamID) uint64 {
	revision, _ := r.revisions.Get(stream.Text, uint64(stream.Name))
	return revision
}

func (r *verifierHistory) LastOfType(stream StreamID, factType string) (Times, bool) {
	times, ok := r.lastOfType[[2]textkey.Key{stream.key(), textkey.Of(factType)}]
	return times, ok
}

func (r *verifierHistory) IsFact(seq Seq) bool {
	_, record := slices.BinarySearch(r.records, seq)
	return seq < r.size && !record
}

func (r *verifierHistory) Erased(seq Seq) (erased, cascade bool) {
	cascade, erased = r.cascaded[seq]
	return erased, cascade
}

func (r *verifierHistory) Shredded(number BlobNumber) bool { return r.shredded[number] }

func (r *verifierHistory) Footprint(seq Seq) (Footprint, bool) {
	footprint, ok := r.footprints[seq]
	return footprint, ok
}

func (r *verifierHistory) Citing(ref BlobRef) iter.Seq[Seq] {
	return slices.Values(r.citing[ref.Number])
}
