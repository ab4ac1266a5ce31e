package ledger

import (
	"errors"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Include says which content comes with an entry.
type Include struct {
	Payload bool
	// Context is view, projection and signature.
	Context bool
	// NoNames leaves subjects and actor as numbers, for those who may see no more.
	NoNames bool
}

// Get returns an entry as readers see it: with names and content, or with markers.
func (l *Ledger) Get(seq chain.Seq, include Include) (*lacunav1.Entry, error) {
	s, err := l.Stored(seq)
	if err != nil {
		return nil, err
	}
	r := renderer{l: l, include: include}
	return r.render(s)
}

// isUTF8 reports whether a client can decode an entry's text. If not, it would lose the whole message.
func isUTF8(e *chain.Entry) bool {
	f := &e.Fact
	for _, text := range [...]string{f.ID, f.Stream, f.Type, f.MediaType, f.EngineCommit, e.Principal.Name, e.Principal.Issuer} {
		if !utf8.ValidString(text) {
			return false
		}
	}
	return !slices.ContainsFunc(f.Labels, func(l chain.Label) bool { return !utf8.ValidString(l.Key) || !utf8.ValidString(l.Value) })
}

// A renderer shares what it can between the entries of a page.
type renderer struct {
	l       *Ledger
	include Include
	// size is at least the encoded size of what was rendered.
	size int

	arena     arena
	who       chain.Principal
	principal *entryv1.Principal
	when      int64
	stamp     *timestamppb.Timestamp

	// The payloads that were opened ahead, and not yet checked against erasures.
	ahead      [2]chain.BlobRef
	aheadBlobs [2]blobstore.Blob
	aheadErrs  [2]error

	erased *lacunav1.Marker // of the entry being rendered
	err    error
}

// A rendered holds the parts that nearly every fact has in one allocation.
type rendered struct {
	entry    lacunav1.Entry
	payload  lacunav1.Content
	subject  lacunav1.Name
	subjects [1]*lacunav1.Name
}

const markerSize = 32 + chain.MaxTextSize

func (r *renderer) render(s *Stored) (*lacunav1.Entry, error) {
	if !isUTF8(&s.Entry) {
		return nil, damagedEntry(s.Seq, errors.New("its text is not UTF-8"))
	}
	if r.principal == nil || r.who != s.Principal {
		r.who, r.principal = s.Principal, s.Principal.Proto()
	}
	if r.stamp == nil || r.when != s.RecordedAt {
		r.when, r.stamp = s.RecordedAt, timestamppb.New(s.Time())
	}
	if r.erased, r.err = r.l.Marker(s.Seq); r.err != nil {
		return nil, r.err
	}
	slab := new(rendered)
	e := &slab.entry
	e.Seq, e.Kind, e.Hash = uint64(s.Seq), string(s.Kind()), r.arena.keep(chain.HashEntry(s.Encoded))
	e.RecordedAt, e.Principal, e.Erased, e.Record = r.stamp, r.principal, r.erased, s.Record
	r.size += len(s.Encoded) + 128
	if !s.IsFact() {
		return e, nil
	}
	r.fact(&s.Entry, slab)
	// An erasure that came meanwhile must not leave a fact half shown.
	if now, err := r.l.Marker(s.Seq); now != r.erased && r.erased == nil && err == nil {
		return r.render(s)
	}
	return e, r.err
}

func (r *renderer) fact(from *chain.Entry, slab *rendered) {
	f, e := &from.Fact, &slab.entry
	e.Id, e.Stream, e.Revision, e.Type, e.MediaType = f.ID, f.Stream, f.Revision, f.Type, f.MediaType
	e.EngineCommit, e.Supersedes = f.EngineCommit, uint64(f.Supersedes)
	if f.ValidFrom != nil {
		e.ValidFrom = timestamppb.New(*f.ValidFrom)
	}
	if f.ValidTo != nil {
		e.ValidTo = timestamppb.New(*f.ValidTo)
	}
	for _, seq := range f.DerivedFrom {
		e.DerivedFrom = append(e.DerivedFrom, uint64(seq))
	}
	if len(f.Labels) > 0 {
		e.Labels = make(map[string]string, len(f.Labels))
		for _, label := range f.Labels {
			e.Labels[label.Key] = label.Value
		}
	}

	e.Payload = r.content(from, &f.Payload, r.include.Payload, &slab.payload)
	e.View = r.content(from, &f.View, r.include.Context, nil)
	e.Projection = r.content(from, &f.Projection, r.include.Context, nil)
	e.Signature = r.content(from, &f.Signature, r.include.Context, nil)
	for i := range f.Subjects {
		if i == 0 {
			e.Subjects = append(slab.subjects[:0], r.name(from, &f.Subjects[0], &slab.subject))
		} else {
			e.Subjects = append(e.Subjects, r.name(from, &f.Subjects[i], new(lacunav1.Name)))
		}
	}
	if !f.Actor.IsZero() {
		e.Actor = r.name(from, &f.Actor, new(lacunav1.Name))
	}
}

func (r *renderer) content(e *chain.Entry, ref *chain.BlobRef, open bool, c *lacunav1.Content) *lacunav1.Content {
	if ref.IsZero() {
		return nil
	}
	if c == nil {
		c = new(lacunav1.Content)
	}
	c.Claim, c.Number = r.arena.keep(ref.Claim), uint64(ref.Number)
	c.DigestOnly, c.Shared = ref.DigestOnly, ref.Sharing != chain.Own
	if !open || r.erased != nil {
		c.Erased, _ = r.absence(e, ref, nil)
		return c
	}
	blob, err := r.open(e, ref)
	var data []byte
	if err == nil && blob.Size <= lacunav1.MaxInline {
		data, err = r.l.ReadAll(e, *ref, blob)
	}
	if err != nil {
		c.Erased, c.Damaged = r.absence(e, ref, err)
		return c
	}
	c.Salt, c.Size, c.Data = r.arena.keep(blob.Salt), uint64(blob.Size), data
	r.size += len(data) + 64
	return c
}

// openPayloads readies the payloads of the next two facts.
func (r *renderer) openPayloads(a, b *chain.Fact) {
	if r.include.Payload && !a.Payload.IsZero() && !b.Payload.IsZero() {
		r.ahead = [2]chain.BlobRef{a.Payload, b.Payload}
		r.aheadBlobs, r.aheadErrs = r.l.blobs.GetTwo(r.ahead)
	}
}

// open is [Ledger.Content].
func (r *renderer) open(e *chain.Entry, ref *chain.BlobRef) (blobstore.Blob, error) {
	if i := slices.Index(r.ahead[:], *ref); i >= 0 {
		return r.aheadBlobs[i], r.l.explain(e, *ref, r.aheadErrs[i])
	}
	return r.l.Content(e, *ref)
}

func (r *renderer) name(e *chain.Entry, ref *chain.BlobRef, n *lacunav1.Name) *lacunav1.Name {
	n.Number = uint64(ref.Number)
	if r.include.NoNames || r.erased != nil {
		n.Erased, _ = r.absence(e, ref, nil)
	} else if name, err := r.l.nameText(e, *ref); err != nil {
		n.Erased, n.Damaged = r.absence(e, ref, err)
	} else {
		n.Name = name
		r.size += len(name)
	}
	return n
}

// absence says whether a blob is erased or damaged. Any other failure fails the entry.
func (r *renderer) absence(e *chain.Entry, ref *chain.BlobRef, failure error) (marker *lacunav1.Marker, damaged bool) {
	marker, err := r.l.blobMarker(e, *ref)
	if marker != nil {
		r.size += markerSize
		return marker, false
	}
	if damaged = errors.Is(failure, ErrDamaged); !damaged {
		err = errors.Join(err, failure)
	}
	r.err = firstError(r.err, err)
	return nil, damaged
}
