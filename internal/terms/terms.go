// Package terms says what the index holds. Every posting derives from one entry, and from nothing else.
package terms

import (
	"cmp"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// Tag says what a term means. The values are stored.
type Tag uint8

// A term made from a text is a hash, so a match is confirmed on the entry. One made from a number is exact.
const (
	id Tag = iota + 1
	stream
	factType
	kind
	claim

	Subject    // facts about this name
	Cites      // facts with this actor or this shared content
	Derives    // facts that derive from or supersede this fact
	Supersedes // facts that supersede this fact
	Erases     // the erasure entry that takes the whole of this entry
	ShredsBlob // the erasure or expiry that lists this blob by reference, or with a fact that it erases partly
	Completes  // the completion of this erasure
	Record     // this entry, if it is a record
	Cascades   // this entry, if it is part of an erasure that cascades

	records
	erasures
	shreddings
	erasedFacts

	InStream // facts in the stream that has this name
	Trims    // the erasure entries that take part of this fact
	Decides  // the record that approves or rejects this request
	trimmedFacts
	debts
	streamShreddings
	Confirms // the confirmations that list this erasure
)

// These terms stand for sets of entries.
var (
	Records          = Of(records, 0)
	Erasures         = Of(erasures, 0)         // the first entry of each erasure
	Shreddings       = Of(shreddings, 0)       // erasure and expiry entries
	ErasedFacts      = Of(erasedFacts, 0)      // erasure entries, once for each fact that they erase whole
	TrimmedFacts     = Of(trimmedFacts, 0)     // erasure entries, once for each fact that they erase partly
	Debts            = Of(debts, 0)            // erasure entries, once for each thing that they list as owed
	StreamShreddings = Of(streamShreddings, 0) // the erasure entries that shred a stream's name
)

// Of scatters a tag and the low 56 bits of a number one to one, with SplitMix64's finalizer.
func Of[N ~uint64 | ~int](tag Tag, number N) index.Term {
	x := uint64(tag)<<56 | uint64(number)&(1<<56-1)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return index.Term(x ^ x>>31)
}

// Split undoes Of.
func Split(term index.Term) (Tag, uint64) {
	x := uint64(term)
	x = (x ^ x>>31 ^ x>>62) * 0x319642b2d24d8ec3
	x = (x ^ x>>27 ^ x>>54) * 0x96de1b173f119089
	x = x ^ x>>30 ^ x>>60
	return Tag(x >> 56), x & (1<<56 - 1)
}

// Claim is the term of the entries that own, or upload, the blob with a claim.
func Claim(c chain.Claim) index.Term { return Of(claim, binary.LittleEndian.Uint64(c[:])) }

// Citing returns the terms of the entries that cite a blob.
func Citing(ref chain.BlobRef) []index.Term {
	switch ref.Sharing {
	case chain.SharedName:
		return []index.Term{Of(Subject, ref.Number), Of(Cites, ref.Number)}
	case chain.SharedStream:
		return []index.Term{Of(InStream, ref.Number)}
	case chain.SharedContent:
		return []index.Term{Of(Cites, ref.Number)}
	default:
		return []index.Term{Claim(ref.Claim)}
	}
}

// Seed makes the terms of texts, which differ from one ledger to the next.
type Seed uint64

// SeedOf returns a ledger's seed.
func SeedOf(ledger chain.LedgerID) Seed { return Seed(binary.LittleEndian.Uint64(ledger[:])) }

func (s Seed) text(tag Tag, text string) index.Term {
	return Of(tag, xxh3.HashStringSeed(text, uint64(s)))
}

// ID is the term of the fact with an id.
func (s Seed) ID(text string) index.Term { return s.text(id, text) }

// Stream is the term of a stream's facts.
func (s Seed) Stream(id chain.StreamID) index.Term {
	if id.Name != 0 {
		return Of(InStream, id.Name)
	}
	return s.text(stream, id.Text)
}

// Type is the term of the facts of a type.
func (s Seed) Type(name string) index.Term { return s.text(factType, name) }

// Kind is the term of the records of a kind.
func (s Seed) Kind(k chain.Kind) index.Term { return s.text(kind, string(k)) }

// AppendPostings appends all the postings of an entry.
func (s Seed) AppendPostings(postings []index.Posting, e *chain.Entry) []index.Posting {
	add := func(term index.Term) { postings = append(postings, index.Posting{Term: term, Seq: e.Seq}) }
	if e.IsFact() {
		s.ofFact(&e.Fact, add)
	} else {
		s.ofRecord(e, add)
	}
	return postings
}

func (s Seed) ofFact(f *chain.Fact, add func(index.Term)) {
	add(s.ID(f.ID))
	add(s.Stream(f.StreamID()))
	add(s.Type(f.Type))
	for _, ref := range [...]*chain.BlobRef{&f.Payload, &f.View, &f.Projection, &f.Actor} {
		if ref.Sharing != chain.Own {
			add(Of(Cites, ref.Number))
		} else if !ref.IsZero() {
			add(Claim(ref.Claim))
		}
	}
	if f.HasParts() {
		add(Claim(f.Remainder))
	}
	for _, subject := range f.Subjects {
		add(Of(Subject, subject.Number))
	}
	for link := range f.Links() {
		add(Of(Derives, link))
	}
	if f.Supersedes != 0 {
		add(Of(Supersedes, f.Supersedes))
	}
}

func (s Seed) ofRecord(e *chain.Entry, add func(index.Term)) {
	add(Records)
	add(Of(Record, e.Seq))
	add(s.Kind(e.Kind()))
	if upload := e.Record.GetUpload(); upload != nil {
		add(Claim(chain.RefFromProto(upload.GetBlob()).Claim))
	}
	if completion := e.Record.GetCompletion(); completion != nil {
		add(Of(Completes, completion.GetErasure()))
	}
	for _, erasure := range e.Record.GetConfirmation().GetErasures() {
		add(Of(Confirms, erasure))
	}
	if e.IsShredding() {
		add(Shreddings)
	}
	if request := cmp.Or(chain.ApprovalOf(e.Record).GetRequest(), e.Record.GetRejection().GetRequest()); request != 0 {
		add(Of(Decides, request))
	}
	if e.Record.GetErasure() != nil {
		ofErasure(e, add)
	}
	for _, blob := range e.ShredsByRef() {
		add(Of(ShredsBlob, blob.GetNumber()))
		if chain.Sharing(blob.GetSharing()) == chain.SharedStream {
			add(StreamShreddings)
		}
	}
}

func ofErasure(e *chain.Entry, add func(index.Term)) {
	erasure := e.Record.GetErasure()
	if e.ErasureSeq() == e.Seq {
		add(Erasures)
	}
	if erasure.GetCascade() {
		add(Of(Cascades, e.Seq))
	}
	for range erasure.GetOwed() {
		add(Debts)
	}
	for _, erased := range erasure.GetEntries() {
		if erased.GetPartly() {
			add(Of(Trims, erased.GetSeq()))
			add(TrimmedFacts)
			for _, id := range erased.GetBlobs() {
				add(Of(ShredsBlob, id.GetNumber()))
			}
			continue
		}
		add(Of(Erases, erased.GetSeq()))
		if !erased.GetRecord() {
			add(ErasedFacts)
		}
	}
}
