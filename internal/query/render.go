package query

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Beside its content, a rendered entry takes at most its encoding and entryOverhead, and each marker markerSize.
const (
	entryOverhead = 128
	markerSize    = 32 + chain.MaxTextSize
)

// A renderer turns entries into what readers get. It copies their strings, so that
// a response that waits for its reader keeps nothing else in memory.
type renderer struct {
	state   *state.State
	include Include
	// size is at least the encoded size of all that was rendered.
	size int

	// Of the fact being rendered: whether it is wholly erased, and the first failure.
	erased bool
	err    error
}

// Marker returns a marker as the API has it, or nil.
func Marker(m *state.Marker) *lacunav1.Marker {
	if m == nil {
		return nil
	}
	return &lacunav1.Marker{Erasure: uint64(m.Erasure), ErasedAt: timestamppb.New(m.ErasedAt), Policy: m.Policy}
}

// render takes an entry, or the error of reading it. An entry is shown as
// damaged if it fails its check, or if the erasure that explains its gaps does.
func (r *renderer) render(s *committed.Stored, failure error) (*lacunav1.Entry, error) {
	seq, err := committed.SeqOf(s, failure)
	if err != nil {
		return nil, err
	}
	if failure != nil {
		return r.damaged(seq), nil
	}
	e, err := r.entry(s)
	if _, damaged := fault.DamagedSeq(err); damaged {
		return r.damaged(seq), nil
	}
	return e, err
}

// damaged stands in for an entry, with what the index knows of it.
func (r *renderer) damaged(seq chain.Seq) *lacunav1.Entry {
	e := &lacunav1.Entry{Seq: uint64(seq), Damaged: true}
	if r.state.Past().IsFact(seq) {
		e.Kind = string(chain.KindFact)
		e.Payload = &lacunav1.Content{Damaged: true}
	}
	marker, _ := r.state.Marker(seq) // if its erasure is damaged too, the entry is still shown as damaged
	e.Erased = Marker(marker)
	r.size += markerSize
	return e
}

func (r *renderer) entry(s *committed.Stored) (*lacunav1.Entry, error) {
	basis := r.state.Size()
	marker, partly, err := r.state.AnyMarker(&s.Entry)
	if err != nil {
		return nil, err
	}
	e := &lacunav1.Entry{
		Seq: uint64(s.Seq), Kind: string(s.Kind()), Hash: slices.Clone(s.Hash[:]), RecordedAt: timestamppb.New(s.Time()),
		Principal: &entryv1.Principal{Name: strings.Clone(s.Principal.Name), Source: s.Principal.Source, Issuer: strings.Clone(s.Principal.Issuer)},
		Erased:    Marker(marker), Record: s.Record,
	}
	r.size += len(s.Encoded) + entryOverhead
	if !s.IsFact() {
		return e, nil
	}
	r.erased = marker != nil && !partly
	r.err = nil
	addPermanent(e, &s.Fact)
	r.addErasable(e, &s.Entry)
	if partly {
		e.Remainder = r.remainder(&s.Entry)
	}
	// An erasure that came meanwhile must not leave a fact half shown.
	if !r.erased && r.state.ErasedSince(&s.Entry, basis) {
		return r.entry(s)
	}
	return e, r.err
}

// remainder returns what is left of a partly erased payload.
func (r *renderer) remainder(e *chain.Entry) *lacunav1.Remainder {
	remainder := new(lacunav1.Remainder)
	if !r.include.Payload {
		return remainder
	}
	pieces, err := r.state.Pieces(e)
	if err == nil {
		remainder, err = Remainder(&e.Fact, pieces)
	}
	if err != nil {
		_, damaged := r.absence(e, e.Fact.StoredPayload(), err)
		return &lacunav1.Remainder{Damaged: damaged}
	}
	const gapSize = 10
	r.size += len(remainder.GetData()) + gapSize*len(remainder.GetGaps())
	return remainder
}

// Remainder returns the pieces of a fact's payload as the API has them.
func Remainder(f *chain.Fact, pieces state.Pieces) (*lacunav1.Remainder, error) {
	data, gaps, err := pieces.Join()
	remainder := &lacunav1.Remainder{Data: data}
	for _, gap := range gaps {
		remainder.Gaps = append(remainder.Gaps, &lacunav1.Gap{Offset: uint64(gap.Offset), Subject: uint32(f.Parts[gap.Part].Subject)})
	}
	return remainder, err
}

func addPermanent(e *lacunav1.Entry, f *chain.Fact) {
	e.Id = strings.Clone(f.ID)
	e.Stream = strings.Clone(f.Stream)
	e.Revision = f.Revision
	e.Type = strings.Clone(f.Type)
	e.MediaType = strings.Clone(f.MediaType)
	e.EngineCommit = strings.Clone(f.EngineCommit)
	e.Supersedes = uint64(f.Supersedes)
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
	}
	for _, label := range f.Labels {
		e.Labels[strings.Clone(label.Key)] = strings.Clone(label.Value)
	}
}

func (r *renderer) addErasable(e *lacunav1.Entry, from *chain.Entry) {
	f := &from.Fact
	e.Payload = r.content(from, f.Payload, r.include.Payload)
	e.View = r.content(from, f.View, r.include.Context)
	e.Projection = r.content(from, f.Projection, r.include.Context)
	e.Signature = r.content(from, f.Signature, r.include.Context)
	for _, subject := range f.Subjects {
		e.Subjects = append(e.Subjects, r.name(from, subject))
	}
	if !f.Actor.IsZero() {
		e.Actor = r.name(from, f.Actor)
	}
	for _, part := range f.Parts {
		e.Subjects[part.Subject].Personal = true
	}
	if !f.StreamName.IsZero() {
		e.StreamName = r.name(from, f.StreamName)
		e.Stream = e.StreamName.GetName()
		e.StreamName.Name = ""
	}
}

func (r *renderer) content(e *chain.Entry, ref chain.BlobRef, open bool) *lacunav1.Content {
	if ref.IsZero() {
		return nil
	}
	c := &lacunav1.Content{Claim: slices.Clone(ref.Claim[:]), Number: uint64(ref.Number), DigestOnly: ref.DigestOnly, Shared: ref.Sharing != chain.Own}
	if !open || r.erased {
		c.Erased, _ = r.absence(e, ref, nil)
		return c
	}
	blob, err := r.state.Content(e, ref)
	if err == nil && blob.Size <= lacunav1.MaxInline {
		c.Data, err = r.state.ReadAll(e, ref, blob)
	}
	if err != nil {
		c.Erased, c.Damaged = r.absence(e, ref, err)
		return c
	}
	c.Salt = slices.Clone(blob.Salt[:])
	c.Size = uint64(blob.Size)
	r.size += len(c.GetData()) + 64
	return c
}

func (r *renderer) name(e *chain.Entry, ref chain.BlobRef) *lacunav1.Name {
	n := &lacunav1.Name{Number: uint64(ref.Number)}
	if r.erased && ref.Sharing != chain.SharedStream {
		n.Erased, _ = r.absence(e, ref, nil)
		return n
	}
	text, err := r.state.NameText(e, ref)
	if err != nil {
		n.Erased, n.Damaged = r.absence(e, ref, err)
		return n
	}
	n.Name = text
	r.size += len(text)
	return n
}

// absence says whether a blob is erased or damaged. Any other failure fails the entry.
func (r *renderer) absence(e *chain.Entry, ref chain.BlobRef, failure error) (_ *lacunav1.Marker, damaged bool) {
	marker, err := r.state.BlobMarker(e, ref)
	if marker != nil {
		r.size += markerSize
		return Marker(marker), false
	}
	damaged = errors.Is(failure, fault.ErrDamaged)
	if !damaged {
		err = cmp.Or(err, failure)
	}
	r.err = cmp.Or(r.err, err)
	return nil, damaged
}
