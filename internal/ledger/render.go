package ledger

import (
	"errors"
	"slices"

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
	r := renderer{l: l, include: include}
	s, err := l.Stored(seq)
	if _, damaged := DamagedSeq(err); damaged {
		return r.damaged(seq), nil
	}
	if err != nil {
		return nil, err
	}
	return r.render(s)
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

// damaged stands in for an entry that fails its check, with what the index knows of it.
func (r *renderer) damaged(seq chain.Seq) *lacunav1.Entry {
	e := &lacunav1.Entry{Seq: uint64(seq), Damaged: true}
	if r.l.Past().IsFact(seq) {
		e.Kind = string(chain.KindFact)
		e.Payload = &lacunav1.Content{Damaged: true}
	}
	e.Erased, _ = r.l.Marker(seq) // if its erasure is damaged too, the entry is still shown as damaged
	r.size += markerSize
	return e
}

// render shows an entry as damaged if the erasure that would explain its gaps is.
func (r *renderer) render(s *Stored) (*lacunav1.Entry, error) {
	e, err := r.entry(s)
	if _, damaged := DamagedSeq(err); damaged {
		return r.damaged(s.Seq), nil
	}
	return e, err
}

func (r *renderer) entry(s *Stored) (*lacunav1.Entry, error) {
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
	e.Seq, e.Kind, e.Hash = uint64(s.Seq), string(s.Kind()), r.arena.keep(s.Hash)
	e.RecordedAt, e.Principal, e.Erased, e.Record = r.stamp, r.principal, r.erased, s.Record
	r.size += len(s.Encoded) + 128
	if !s.IsFact() {
		return e, nil
	}
	r.fact(&s.Entry, slab)
	// An erasure that came meanwhile must not leave a fact half shown.
	if now, err := r.l.Marker(s.Seq); now != r.erased && r.erased == nil && err == nil {
		return r.entry(s)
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

// Refresh renders facts again if an erasure has come since the ledger had size
// basis. It comes last before entries that have waited are sent.
func (l *Ledger) Refresh(entries []*lacunav1.Entry, basis chain.Seq, include Include) (err error) {
	if chain.Seq(l.lastShredding.Load()) < basis {
		return nil
	}
	for i, e := range entries {
		if e.GetRecord() != nil {
			continue
		}
		if entries[i], err = l.Get(chain.Seq(e.GetSeq()), include); err != nil {
			return err
		}
	}
	return nil
}
