package chain

import (
	"cmp"
	"iter"
	"slices"
	"time"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Format is the newest version of the entry format. This package reads every one from 1.
const Format = 2

// Entry is one link of the chain. It mirrors the message of the same name in
// entry.proto with plain values, so that a fact decodes without allocating.
type Entry struct {
	Format     uint32 // 0 stands for the newest
	Seq        Seq
	Previous   Hash  // zero in entry 0
	RecordedAt int64 // nanoseconds since 1970
	Principal  Principal

	// An entry with no Record is a fact.
	Fact   Fact
	Record *entryv1.Record
}

// Principal is who made a call, and how the daemon knew.
type Principal struct {
	Name   string
	Source entryv1.Source
	Issuer string
}

// Daemon is the principal of the entries that no caller asked for.
var Daemon = Principal{Name: "lacuna", Source: entryv1.Source_SOURCE_DAEMON}

// Fact is the permanent part of what a service submitted.
type Fact struct {
	ID string
	// Stream is the text of a stream that began in format 1. A fact has that or a StreamName.
	Stream          string
	StreamName      BlobRef
	Revision        uint64
	Type, MediaType string

	ValidFrom, ValidTo *time.Time
	DerivedFrom        []Seq   // ascending
	Supersedes         Seq     // 0 for none: entry 0 is never a fact
	Labels             []Label // ascending by key

	Payload, View, Projection BlobRef
	EngineCommit              string
	Subjects                  []BlobRef
	Actor, Signature          BlobRef

	// A fact with personal fields has these two. Its Payload then has the claim of the
	// whole, and the number of the remainder.
	Remainder Claim
	Parts     []PersonalPart // ascending by subject
}

// StreamID tells streams apart: by the text that format 1 gave one, or else by the number of its name.
type StreamID struct {
	Text string
	Name BlobNumber
}

// StreamID returns the stream that f is in.
func (f *Fact) StreamID() StreamID { return StreamID{f.Stream, f.StreamName.Number} }

// Label is a short, permanent pair.
type Label struct{ Key, Value string }

// BlobNumber is a blob's slot in the keyring, from 1.
type BlobNumber uint64

// BlobID is enough to shred a blob without touching any other.
type BlobID struct {
	Number   BlobNumber
	KeyCheck uint64
}

// Sharing says who may cite a blob.
type Sharing uint8

// The values match the enum in record.proto.
const (
	Own Sharing = iota
	SharedContent
	SharedName
	SharedStream
)

// BlobRef is what an entry holds in place of content. The zero value is no blob.
type BlobRef struct {
	BlobID
	Claim      Claim
	Sharing    Sharing
	DigestOnly bool
}

// IsZero reports whether r refers to no blob.
func (r BlobRef) IsZero() bool { return r.Number == 0 }

// Kind is "fact", or the name of a record's field in record.proto.
type Kind string

// The kinds that code refers to by name.
const (
	KindFact        Kind = "fact"
	KindOpening     Kind = "opening"
	KindErasure     Kind = "erasure"
	KindCompletion  Kind = "completion"
	KindHold        Kind = "hold"
	KindRelease     Kind = "release"
	KindRetention   Kind = "retention"
	KindUpload      Kind = "upload"
	KindExpiry      Kind = "expiry"
	KindCredential  Kind = "credential"
	KindRevocation  Kind = "revocation"
	KindStore       Kind = "store"
	KindRetirement  Kind = "retirement"
	KindSnapshot    Kind = "snapshot"
	KindRestoration Kind = "restoration"
	KindExport      Kind = "export"
	KindUpgrade     Kind = "upgrade"
	KindExtension   Kind = "extension"
	KindRepeal      Kind = "repeal"
	KindRequest     Kind = "request"
	KindRejection   Kind = "rejection"
	KindRotation    Kind = "rotation"

	KindConsumer     Kind = "consumer"
	KindConfirmation Kind = "confirmation"
	KindDismissal    Kind = "dismissal"
	KindAccessDigest Kind = "access_digest"
)

func (e *Entry) format() uint32 { return cmp.Or(e.Format, Format) }

// IsFact reports whether a service submitted e.
func (e *Entry) IsFact() bool { return e.Record == nil }

// Kind returns what e is, or "" for a record of no known kind.
func (e *Entry) Kind() Kind {
	if e.IsFact() {
		return KindFact
	}
	m := e.Record.ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().ByName("kind")); field != nil {
		return Kind(field.Name())
	}
	return ""
}

// Time returns the recorded time.
func (e *Entry) Time() time.Time { return time.Unix(0, e.RecordedAt).UTC() }

// Blobs yields every blob that e cites, in the order of its fields. Of a payload with
// parts, that is the remainder. An erasure or an expiry does not cite the blobs that it shreds.
func (e *Entry) Blobs() iter.Seq[BlobRef] {
	return func(yield func(BlobRef) bool) {
		cite := func(refs ...BlobRef) bool {
			for i := range refs {
				if !refs[i].IsZero() && !yield(refs[i]) {
					return false
				}
			}
			return true
		}
		if r := e.Record; r != nil {
			_ = cite(RefFromProto(r.GetReason())) && cite(CitedNames(r)...) && cite(RefFromProto(r.GetUpload().GetBlob()))
			return
		}
		f := &e.Fact
		if !cite(f.StoredPayload(), f.View, f.Projection) || !cite(f.Subjects...) || !cite(f.Actor, f.Signature, f.StreamName) {
			return
		}
		for _, part := range f.Parts {
			if !yield(part.Blob) {
				return
			}
		}
	}
}

// HeldNames returns the names of subjects or of streams that a hold or an extension lists.
func HeldNames(r *entryv1.Record) (names []BlobRef) {
	if first := r.GetHold().GetSubject(); first != nil {
		names = append(names, RefFromProto(first))
	}
	for _, name := range slices.Concat(r.GetHold().GetNames(), r.GetExtension().GetNames()) {
		names = append(names, RefFromProto(name))
	}
	return names
}

// HeldStreams returns the streams of format 1 that a hold lists.
func HeldStreams(r *entryv1.Record) (streams []string) {
	if first := r.GetHold().GetStream(); first != "" {
		streams = append(streams, first)
	}
	return append(streams, r.GetHold().GetStreams()...)
}

// ApprovalOf returns the approval that a record carries, or nil.
func ApprovalOf(r *entryv1.Record) *entryv1.Approval {
	return cmp.Or(r.GetErasure().GetApproval(), r.GetRelease().GetApproval(), r.GetRetention().GetApproval(), r.GetRepeal().GetApproval())
}

// OwnBlobs returns what is shredded whenever e is erased: the blobs of a fact
// that are not shared, or the reason of a record.
func (e *Entry) OwnBlobs() []BlobID {
	if !e.IsFact() {
		if reason := RefFromProto(e.Record.GetReason()); !reason.IsZero() {
			return []BlobID{reason.BlobID}
		}
		return nil
	}
	var own []BlobID
	for ref := range e.Blobs() {
		if ref.Sharing == Own {
			own = append(own, ref.BlobID)
		}
	}
	return own
}

// Shreds yields every blob that e orders shredded.
func (e *Entry) Shreds() iter.Seq[BlobID] {
	return func(yield func(BlobID) bool) {
		for _, erased := range e.Record.GetErasure().GetEntries() {
			for _, id := range erased.GetBlobs() {
				if !yield(IDFromProto(id)) {
					return
				}
			}
		}
		for _, ref := range e.ShredsByRef() {
			if !yield(RefFromProto(ref).BlobID) {
				return
			}
		}
	}
}

// FirstTime returns when e was first recorded. For a record that a restore repeated, that is before its own time.
func (e *Entry) FirstTime() time.Time {
	if first := e.Record.GetRepeats(); first != nil {
		return time.Unix(0, first.GetRecordedAt()).UTC()
	}
	return e.Time()
}

// ShredsByRef returns the blobs that e orders shredded apart from any entry:
// the uncited and named ones of an erasure, or the uploads of an expiry.
func (e *Entry) ShredsByRef() []*entryv1.BlobRef {
	if e.IsFact() {
		return nil
	}
	erasure := e.Record.GetErasure()
	return slices.Concat(erasure.GetUncited(), erasure.GetNamed(), e.Record.GetExpiry().GetBlobs())
}

// ErasureSeq returns the seq by which the erasure that e is part of is known.
func (e *Entry) ErasureSeq() Seq {
	if first := e.Record.GetErasure().GetFirst(); first != 0 {
		return Seq(first)
	}
	return e.Seq
}

// Links yields the facts that f derives from or supersedes.
func (f *Fact) Links() iter.Seq[Seq] {
	return func(yield func(Seq) bool) {
		for _, seq := range f.DerivedFrom {
			if !yield(seq) {
				return
			}
		}
		if f.Supersedes != 0 {
			yield(f.Supersedes)
		}
	}
}

// RefFromProto converts a reference inside a record. Nil gives the zero BlobRef.
func RefFromProto(r *entryv1.BlobRef) BlobRef {
	ref := BlobRef{
		BlobID:     BlobID{BlobNumber(r.GetNumber()), r.GetKeyCheck()},
		Sharing:    Sharing(r.GetSharing()),
		DigestOnly: r.GetDigestOnly(),
	}
	copy(ref.Claim[:], r.GetClaim())
	return ref
}

// Proto converts r for use inside a record. The zero BlobRef gives nil.
func (r BlobRef) Proto() *entryv1.BlobRef {
	if r.IsZero() {
		return nil
	}
	return &entryv1.BlobRef{
		Claim: r.Claim[:], Number: uint64(r.Number), KeyCheck: r.KeyCheck,
		Sharing: entryv1.Sharing(r.Sharing), DigestOnly: r.DigestOnly,
	}
}

// IDFromProto converts an id inside an erasure.
func IDFromProto(id *entryv1.BlobId) BlobID {
	return BlobID{BlobNumber(id.GetNumber()), id.GetKeyCheck()}
}

// Proto converts id for use inside an erasure.
func (id BlobID) Proto() *entryv1.BlobId {
	return &entryv1.BlobId{Number: uint64(id.Number), KeyCheck: id.KeyCheck}
}

// Proto converts p for use inside a record.
func (p Principal) Proto() *entryv1.Principal {
	return &entryv1.Principal{Name: p.Name, Source: p.Source, Issuer: p.Issuer}
}

// PrincipalFromProto converts a principal inside a record.
func PrincipalFromProto(p *entryv1.Principal) Principal {
	return Principal{Name: p.GetName(), Source: p.GetSource(), Issuer: p.GetIssuer()}
}
