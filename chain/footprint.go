package chain

import (
	"slices"
	"strings"
	"time"
)

// Footprint is what the rules need to know about an entry to let it be erased.
type Footprint struct {
	Seq Seq
	Times
	Stream   StreamID // zero in a record
	Type     string
	Subjects []BlobNumber
	Links    []Seq
	Own      []BlobID

	// These are set only for a fact with parts. Context is its view and projection.
	Parts   []PartFootprint
	Context [2]BlobNumber
	Actor   BlobNumber
}

// Times are those that a retention rule can count from.
type Times struct {
	RecordedAt int64 // nanoseconds since 1970
	ValidFrom  *time.Time
}

// PartFootprint is a part, and the name of the subject whose it is.
type PartFootprint struct{ Blob, Subject BlobNumber }

// IsFact reports whether the entry is a fact.
func (f *Footprint) IsFact() bool { return f.Stream != StreamID{} }

// Times returns the times of e.
func (e *Entry) Times() Times { return Times{e.RecordedAt, e.Fact.ValidFrom} }

// Footprint returns e's footprint, which stays as it is when e is decoded into again.
func (e *Entry) Footprint() Footprint {
	fact := &e.Fact
	f := Footprint{
		Seq: e.Seq, Times: e.Times(), Own: e.OwnBlobs(), Links: slices.Collect(fact.Links()),
		Stream: StreamID{strings.Clone(fact.Stream), fact.StreamName.Number}, Type: strings.Clone(fact.Type),
	}
	for _, subject := range fact.Subjects {
		f.Subjects = append(f.Subjects, subject.Number)
	}
	for _, part := range fact.Parts {
		f.Parts = append(f.Parts, PartFootprint{Blob: part.Blob.Number, Subject: fact.Subjects[part.Subject].Number})
	}
	if fact.HasParts() {
		f.Context = [2]BlobNumber{fact.View.Number, fact.Projection.Number}
		f.Actor = fact.Actor.Number
	}
	return f
}

// Taken returns the blobs that an erasure lists for the entry. With no parts it goes whole.
// Otherwise those parts go, with the view, the projection and the signature.
func (f *Footprint) Taken(parts []BlobNumber, shredded func(BlobNumber) bool) []BlobID {
	if len(f.Parts) == 0 {
		return f.Own
	}
	var taken []BlobID
	for i, id := range f.Own {
		stays := len(parts) > 0 && (i == 0 || f.IsPart(id.Number) && !slices.Contains(parts, id.Number))
		if !stays && !shredded(id.Number) {
			taken = append(taken, id)
		}
	}
	return taken
}

// IsPart reports whether a blob is one of the fact's parts.
func (f *Footprint) IsPart(blob BlobNumber) bool {
	return slices.ContainsFunc(f.Parts, func(part PartFootprint) bool { return part.Blob == blob })
}

// Needs reports whether a fact that is not wholly erased still needs a blob that it cites.
// With a part, it has let go of that subject's name and of its view and projection.
func (f *Footprint) Needs(blob BlobNumber, shredded func(BlobNumber) bool) bool {
	for _, part := range f.Parts {
		wentWithIt := part.Subject == blob && blob != f.Actor || slices.Contains(f.Context[:], blob)
		if wentWithIt && shredded(part.Blob) {
			return false
		}
	}
	return true
}
