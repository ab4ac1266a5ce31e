package ledger

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// A tag says what a term of the index means. The values are stored.
type tag uint8

const (
	// Terms made from text are hashes, so a match is confirmed on the entry.
	tagID tag = iota + 1
	tagStream
	tagType
	tagKind
	tagClaim // entries that own, or upload, the blob with this claim

	// Terms made from a number are exact.
	tagSubject    // facts about this name
	tagCites      // facts with this actor or this shared content
	tagDerives    // facts that derive from or supersede this fact
	tagSupersedes // facts that supersede this fact
	tagErases     // the erasure entry that lists this entry
	tagShredsBlob // the erasure or expiry that lists this blob by reference
	tagCompletes  // the completion of this erasure
	tagRecord     // this entry, if it is a record
	tagCascades   // this entry, if it is part of an erasure that cascades

	// Terms that are a set of entries, with the number 0.
	tagRecords
	tagErasures    // the first entry of each erasure
	tagShreds      // erasure and expiry entries
	tagErasedFacts // erasure entries, once for each fact that they erase
)

// number scatters a tag and 56 bits one to one, with SplitMix64's finalizer.
func number[N ~uint64 | ~int](t tag, n N) index.Term {
	x := uint64(t)<<56 | uint64(n)&(1<<56-1)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return index.Term(x ^ x>>31)
}

// numberOf undoes number.
func numberOf(term index.Term) (tag, uint64) {
	x := uint64(term)
	x = (x ^ x>>31 ^ x>>62) * 0x319642b2d24d8ec3
	x = (x ^ x>>27 ^ x>>54) * 0x96de1b173f119089
	x = x ^ x>>30 ^ x>>60
	return tag(x >> 56), x & (1<<56 - 1)
}

// terms derives the index from entries, and from nothing else.
type terms struct{ seed uint64 }

func newTerms(id chain.LedgerID) terms { return terms{binary.LittleEndian.Uint64(id[:])} }

func (t terms) text(tag tag, s string) index.Term { return number(tag, xxh3.HashStringSeed(s, t.seed)) }

func claimTerm(c chain.Claim) index.Term { return number(tagClaim, binary.LittleEndian.Uint64(c[:])) }

func (t terms) appendPostings(postings []index.Posting, e *chain.Entry) []index.Posting {
	add := func(term index.Term) { postings = append(postings, index.Posting{Term: term, Seq: e.Seq}) }
	if e.IsFact() {
		t.ofFact(&e.Fact, add)
	} else {
		t.ofRecord(e, add)
	}
	return postings
}

func (t terms) ofFact(f *chain.Fact, add func(index.Term)) {
	add(t.text(tagID, f.ID))
	add(t.text(tagStream, f.Stream))
	add(t.text(tagType, f.Type))
	for _, ref := range [...]*chain.BlobRef{&f.Payload, &f.View, &f.Projection, &f.Actor} {
		if ref.Sharing != chain.Own {
			add(number(tagCites, ref.Number))
		} else if !ref.IsZero() {
			add(claimTerm(ref.Claim))
		}
	}
	for i := range f.Subjects {
		add(number(tagSubject, f.Subjects[i].Number))
	}
	for link := range f.Links() {
		add(number(tagDerives, link))
	}
	if f.Supersedes != 0 {
		add(number(tagSupersedes, f.Supersedes))
	}
}

func (t terms) ofRecord(e *chain.Entry, add func(index.Term)) {
	add(number(tagRecords, 0))
	add(number(tagRecord, e.Seq))
	add(t.text(tagKind, string(e.Kind())))
	r := e.Record
	if upload := r.GetUpload(); upload != nil {
		add(claimTerm(chain.RefFromProto(upload.GetBlob()).Claim))
	}
	if completion := r.GetCompletion(); completion != nil {
		add(number(tagCompletes, completion.GetErasure()))
	}
	if r.GetErasure() != nil || r.GetExpiry() != nil {
		add(number(tagShreds, 0))
	}
	if r.GetErasure() != nil && e.ErasureSeq() == e.Seq {
		add(number(tagErasures, 0))
	}
	if r.GetErasure().GetCascade() {
		add(number(tagCascades, e.Seq))
	}
	for _, erased := range r.GetErasure().GetEntries() {
		add(number(tagErases, erased.GetSeq()))
		if !erased.GetRecord() {
			add(number(tagErasedFacts, 0))
		}
	}
	for _, blob := range e.ShredsByRef() {
		add(number(tagShredsBlob, blob.GetNumber()))
	}
}
