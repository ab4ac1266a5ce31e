package chain

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

var (
	// ErrMalformed reports bytes that are not the canonical encoding of an entry.
	ErrMalformed = errors.New("not the canonical encoding of an entry")
	// ErrUnsupported reports data that a newer version of Lacuna wrote.
	ErrUnsupported = errors.New("unsupported version")
)

// Decode parses an entry, and refuses every encoding but the canonical one.
// It checks no limit or rule: see [Entry.Validate] and [Rules].
func Decode(b []byte) (*Entry, error) {
	e := new(Entry)
	return e, e.Decode(b)
}

// Decode is like the function [Decode], but overwrites e and reuses its slices.
func (e *Entry) Decode(b []byte) error { return e.DecodeAliased(bytes.Clone(b)) }

// DecodeAliased is [Entry.Decode] without the copy: the entry's strings
// share memory with b, which must not change while they are in use.
func (e *Entry) DecodeAliased(b []byte) error {
	d := decoder{rest: b}
	format := d.varint(1)
	if format > Format && !d.bad {
		return fmt.Errorf("%w: the entry has format %d, and this build reads formats up to %d", ErrUnsupported, format, Format)
	} else if format == 0 || len(b) > MaxEntrySize {
		return ErrMalformed
	}
	e.Format = uint32(format)
	e.Seq = Seq(d.varint(2))
	e.Previous = Hash{}
	if e.Seq != 0 {
		d.hash(3, (*[32]byte)(&e.Previous))
	}
	e.RecordedAt = int64(d.fixed(4))

	principal, ok := d.message(5)
	d.require(ok)
	e.Principal.Name = principal.string(1)
	e.Principal.Source = entryv1.Source(principal.atMost(2, uint64(entryv1.Source_SOURCE_STATED)))
	e.Principal.Issuer = principal.string(3)
	d.require(principal.done())

	e.Record = nil
	if fact, ok := d.message(6); ok {
		e.Fact.decode(&fact)
		d.require(fact.done())
	} else {
		record, ok := d.message(7)
		e.Fact = Fact{}
		e.Record = new(entryv1.Record)
		d.require(ok && decodeRecord(record.rest, e.Record))
	}
	if !d.done() {
		return ErrMalformed
	}
	return nil
}

func decodeRecord(b []byte, r *entryv1.Record) bool {
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(b, r) != nil {
		return false
	}
	again, err := recordEncoding.Marshal(r)
	return err == nil && bytes.Equal(again, b)
}

func (f *Fact) decode(d *decoder) {
	f.ID = d.string(1)
	f.Stream = d.string(2)
	f.Revision = d.varint(3)
	f.Type = d.string(4)
	f.MediaType = d.string(5)
	f.ValidFrom = d.time(6)
	f.ValidTo = d.time(7)
	f.DerivedFrom = f.DerivedFrom[:0]
	if list, ok := d.message(8); ok {
		d.require(len(list.rest) > 0)
		for len(list.rest) > 0 {
			f.DerivedFrom = append(f.DerivedFrom, Seq(list.number()))
		}
		d.require(list.done())
	}
	f.Supersedes = Seq(d.varint(9))
	f.Labels = f.Labels[:0]
	for label, ok := d.message(10); ok; label, ok = d.message(10) {
		f.Labels = append(f.Labels, Label{label.string(1), label.string(2)})
		d.require(label.done())
	}
	d.ref(11, &f.Payload)
	d.ref(12, &f.View)
	d.ref(13, &f.Projection)
	f.EngineCommit = d.string(14)
	f.Subjects = f.Subjects[:0]
	for subject := (BlobRef{}); d.ref(15, &subject); {
		f.Subjects = append(f.Subjects, subject)
	}
	d.ref(16, &f.Actor)
	d.ref(17, &f.Signature)
	d.ref(18, &f.StreamName)
	f.decodeParts(d)
}

func (f *Fact) decodeParts(d *decoder) {
	f.Remainder = Claim{}
	f.Parts = f.Parts[:0]
	if len(d.rest) == 0 {
		return
	}
	d.hash(19, (*[32]byte)(&f.Remainder))
	for m, ok := d.message(20); ok; m, ok = d.message(20) {
		part := PersonalPart{Subject: int(m.atMost(1, MaxSubjects-1))}
		d.require(m.ref(2, &part.Blob) && m.done())
		f.Parts = append(f.Parts, part)
	}
	d.require(f.HasParts())
}

// A decoder takes fields in the one order that is canonical, so a field that
// is unknown, repeated or out of order is left over at the end.
type decoder struct {
	rest []byte
	bad  bool
}

func (d *decoder) done() bool { return !d.bad && len(d.rest) == 0 }

func (d *decoder) require(ok bool) {
	if !ok {
		d.rest = nil
		d.bad = true
	}
}

// tag consumes the field's tag if it comes next.
func (d *decoder) tag(field protowire.Number, wire protowire.Type) bool {
	tag := uint(field)<<3 | uint(wire)
	b := d.rest
	switch {
	case tag < 0x80 && len(b) > 0 && b[0] == byte(tag):
		d.rest = b[1:]
	case tag >= 0x80 && len(b) > 1 && b[0] == byte(tag)|0x80 && b[1] == byte(tag>>7):
		d.rest = b[2:]
	default:
		return false
	}
	return true
}

func (d *decoder) number() uint64 {
	if b := d.rest; len(b) > 0 && b[0] < 0x80 {
		d.rest = b[1:]
		return uint64(b[0])
	}
	v, n := protowire.ConsumeVarint(d.rest)
	if n != protowire.SizeVarint(v) {
		d.require(false)
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.require(false)
		return nil
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) varint(field protowire.Number) uint64 {
	if !d.tag(field, protowire.VarintType) {
		return 0
	}
	v := d.number()
	d.require(v != 0)
	return v
}

func (d *decoder) atMost(field protowire.Number, limit uint64) uint64 {
	v := d.varint(field)
	d.require(v <= limit)
	return v
}

func (d *decoder) fixed(field protowire.Number) (v uint64) {
	if d.tag(field, protowire.Fixed64Type) {
		if b := d.take(8); b != nil {
			v = binary.LittleEndian.Uint64(b)
		}
		d.require(v != 0)
	}
	return v
}

func (d *decoder) message(field protowire.Number) (decoder, bool) {
	if !d.tag(field, protowire.BytesType) {
		return decoder{}, false
	}
	return decoder{rest: d.take(d.number())}, true
}

func (d *decoder) string(field protowire.Number) string {
	s, ok := d.message(field)
	d.require(!ok || len(s.rest) > 0)
	return unsafe.String(unsafe.SliceData(s.rest), len(s.rest))
}

func (d *decoder) hash(field protowire.Number, h *[32]byte) {
	b, _ := d.message(field)
	d.require(len(b.rest) == len(h))
	copy(h[:], b.rest)
}

func (d *decoder) time(field protowire.Number) *time.Time {
	m, ok := d.message(field)
	if !ok {
		return nil
	}
	t := time.Unix(int64(m.varint(1)), int64(m.atMost(2, uint64(time.Second-1)))).UTC()
	d.require(m.done())
	return &t
}

func (d *decoder) ref(field protowire.Number, r *BlobRef) bool {
	m, ok := d.message(field)
	if !ok {
		*r = BlobRef{}
		return false
	}
	m.hash(1, (*[32]byte)(&r.Claim))
	r.Number = BlobNumber(m.varint(2))
	r.KeyCheck = m.fixed(3)
	r.Sharing = Sharing(m.atMost(4, uint64(SharedStream)))
	r.DigestOnly = m.atMost(5, 1) == 1
	d.require(m.done() && r.Number != 0)
	return true
}
