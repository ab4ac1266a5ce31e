package chain

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Append appends the canonical encoding of e to b: fields in ascending order,
// shortest varints, lists of numbers packed, and no field at its default value.
func (e *Entry) Append(b []byte) ([]byte, error) {
	start := len(b)
	b = appendVarint(b, 1, uint64(e.format()))
	b = appendVarint(b, 2, uint64(e.Seq))
	if e.Seq != 0 {
		b = appendBytes(b, 3, e.Previous[:])
	}
	b = appendFixed(b, 4, uint64(e.RecordedAt))
	b, principal := beginMessage(b, 5)
	b = appendString(b, 1, e.Principal.Name)
	b = appendVarint(b, 2, uint64(e.Principal.Source))
	b = appendString(b, 3, e.Principal.Issuer)
	b = endMessage(b, principal)

	var body int
	if e.IsFact() {
		b, body = beginMessage(b, 6)
		b = e.Fact.append(b)
	} else {
		b, body = beginMessage(b, 7)
		var err error
		b, err = recordEncoding.MarshalAppend(b, e.Record)
		if err != nil {
			return nil, fmt.Errorf("encode entry %d: %w", e.Seq, err)
		}
	}
	b = endMessage(b, body)
	if size := len(b) - start; size > MaxEntrySize {
		return nil, &FieldError{Field: "entry", Problem: fmt.Sprintf("takes %d bytes, and the limit is %d", size, MaxEntrySize)}
	}
	return b, nil
}

// MaxSize returns at least the size of e's encoding, whatever place it is given.
func (e *Entry) MaxSize() int {
	const fixed, perRef, perLink, perLabel = 192, 64, 10, 10
	f := &e.Fact
	size := fixed + len(e.Principal.Name) + len(e.Principal.Issuer)
	if !e.IsFact() {
		return size + proto.Size(e.Record)
	}
	for _, label := range f.Labels {
		size += perLabel + len(label.Key) + len(label.Value)
	}
	return size + len(f.ID) + len(f.Stream) + len(f.Type) + len(f.MediaType) + len(f.EngineCommit) +
		perRef*(6+len(f.Subjects)+2*len(f.Parts)) + perLink*len(f.DerivedFrom)
}

// The library promises a stable order only within one build. It writes fields
// in ascending order with a oneof last, which is canonical for every record,
// and the tests and published vectors hold it to that.
var recordEncoding = proto.MarshalOptions{Deterministic: true}

func (f *Fact) append(b []byte) []byte {
	b = appendString(b, 1, f.ID)
	b = appendString(b, 2, f.Stream)
	b = appendVarint(b, 3, f.Revision)
	b = appendString(b, 4, f.Type)
	b = appendString(b, 5, f.MediaType)
	b = appendTime(b, 6, f.ValidFrom)
	b = appendTime(b, 7, f.ValidTo)
	var start int
	if len(f.DerivedFrom) > 0 {
		b, start = beginMessage(b, 8)
		for _, seq := range f.DerivedFrom {
			b = protowire.AppendVarint(b, uint64(seq))
		}
		b = endMessage(b, start)
	}
	b = appendVarint(b, 9, uint64(f.Supersedes))
	for _, label := range f.Labels {
		b, start = beginMessage(b, 10)
		b = appendString(b, 1, label.Key)
		b = appendString(b, 2, label.Value)
		b = endMessage(b, start)
	}
	b = appendRef(b, 11, &f.Payload)
	b = appendRef(b, 12, &f.View)
	b = appendRef(b, 13, &f.Projection)
	b = appendString(b, 14, f.EngineCommit)
	for i := range f.Subjects {
		b = appendRef(b, 15, &f.Subjects[i])
	}
	b = appendRef(b, 16, &f.Actor)
	b = appendRef(b, 17, &f.Signature)
	b = appendRef(b, 18, &f.StreamName)
	if f.HasParts() {
		b = appendBytes(b, 19, f.Remainder[:])
	}
	for i := range f.Parts {
		b, start = beginMessage(b, 20)
		b = appendVarint(b, 1, uint64(f.Parts[i].Subject))
		b = appendRef(b, 2, &f.Parts[i].Blob)
		b = endMessage(b, start)
	}
	return b
}

func appendRef(b []byte, field protowire.Number, r *BlobRef) []byte {
	if r.IsZero() {
		return b
	}
	b, start := beginMessage(b, field)
	b = appendBytes(b, 1, r.Claim[:])
	b = appendVarint(b, 2, uint64(r.Number))
	b = appendFixed(b, 3, r.KeyCheck)
	b = appendVarint(b, 4, uint64(r.Sharing))
	b = appendVarint(b, 5, protowire.EncodeBool(r.DigestOnly))
	return endMessage(b, start)
}

func appendTime(b []byte, field protowire.Number, t *time.Time) []byte {
	if t == nil {
		return b
	}
	b, start := beginMessage(b, field)
	b = appendVarint(b, 1, uint64(t.Unix()))
	b = appendVarint(b, 2, uint64(t.Nanosecond()))
	return endMessage(b, start)
}

func appendVarint(b []byte, field protowire.Number, v uint64) []byte {
	if v == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), v)
}

func appendFixed(b []byte, field protowire.Number, v uint64) []byte {
	if v == 0 {
		return b
	}
	return protowire.AppendFixed64(protowire.AppendTag(b, field, protowire.Fixed64Type), v)
}

func appendString(b []byte, field protowire.Number, s string) []byte {
	if s == "" {
		return b
	}
	return protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), s)
}

func appendBytes(b []byte, field protowire.Number, v []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), v)
}

// beginMessage leaves one byte for a length that endMessage fills in.
func beginMessage(b []byte, field protowire.Number) (_ []byte, start int) {
	b = append(protowire.AppendTag(b, field, protowire.BytesType), 0)
	return b, len(b)
}

func endMessage(b []byte, start int) []byte {
	size := len(b) - start
	if extra := protowire.SizeVarint(uint64(size)) - 1; extra > 0 {
		b = append(b, make([]byte, extra)...)
		copy(b[start+extra:], b[start:start+size])
	}
	protowire.AppendVarint(b[:start-1], uint64(size))
	return b
}
