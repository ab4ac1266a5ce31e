package server

import (
	"bytes"
	"errors"
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Two bytes on the wire can be an empty fact, which takes hundreds in memory.
// So what a request holds is counted before it is decoded.
const (
	// maxPipeItems is the most calls and facts in one PipeRequest.
	maxPipeItems = 1 << 16
	// maxFields is more than a full batch has with all its subjects and labels.
	maxFields = 128 * lacunav1.MaxBatchFacts

	// A byte of content weighs 1, and is in memory up to four times on its way
	// to the disk. The other weights are to the same scale.
	itemWeight  = 512
	fieldWeight = 32
	// nameWeight is that of a new name, since nothing says yet which are new.
	nameWeight = 256
	linkWeight = 32
)

// inbound is a request, and what decoding it showed. gRPC would report a
// codec's own error as the daemon's fault.
type inbound struct {
	message      any
	size, weight int
	// What admission needs to know of it.
	tenant, afterID string
	err             error

	// Facts stay encoded while they wait for room, since that takes the least.
	encoded []byte
	decode  func([]byte) error
}

// finishDecoding leaves facts pointing into one copy of the request. That copy
// comes from no pool, so a string that outlives the call stays as it was.
func (in *inbound) finishDecoding() error {
	if in.decode == nil {
		return nil
	}
	return malformed(in.decode(in.encoded))
}

// outbound is a response of a stream, which may have to wait for its client.
type outbound struct {
	message any
	call    *call
	size    int64 // set once it is encoded, and counted as unsent
}

type codec struct{ lacunav1.Codec }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	switch out := v.(type) {
	case *outbound:
		data, err := c.Codec.Marshal(out.message)
		out.size = int64(data.Len())
		out.call.s.bounds.addUnsent(out.call, out.size)
		return out.call.queue(data), err
	case parcelled:
		data, err := c.Codec.Marshal(out.message)
		// The message is left out, or it would stay in memory beside its encoding.
		return whenFreed(data, parcelled{parcels: out.parcels}.release), err
	}
	return c.Codec.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	in, _ := v.(*inbound)
	in.size, in.weight = data.Len(), data.Len()
	switch request := in.message.(type) {
	case *lacunav1.AppendRequest:
		in.err = in.weighFacts(data, request.UnmarshalVTUnsafe, appendShape)
	case *lacunav1.PipeRequest:
		in.err = in.weighFacts(data, request.UnmarshalVTUnsafe, pipeShape)
	default:
		in.err = malformed(c.Codec.Unmarshal(data, request))
		if named, ok := request.(interface{ GetTenant() string }); ok {
			in.tenant = named.GetTenant()
		}
	}
	return nil
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return &chain.FieldError{Field: "request", Problem: fmt.Sprintf("is not the method's message (%v)", err)}
}

// A shape says where a request has its facts, and how many it may have.
type shape struct {
	// path is the field numbers that lead down to the facts, and on to their labels.
	path        []protowire.Number
	maxItems    int
	field, unit string
}

var (
	appendShape = shape{[]protowire.Number{2, 16}, lacunav1.MaxBatchFacts, "facts", "facts"}
	pipeShape   = shape{[]protowire.Number{1, 2, 2, 16}, maxPipeItems, "calls", "calls and facts"}
)

// weighFacts counts what a request holds, and leaves it to finishDecoding.
func (in *inbound) weighFacts(data mem.BufferSlice, decode func([]byte) error, s shape) error {
	parts := make([][]byte, len(data))
	for i, part := range data {
		parts[i] = part.ReadOnlyData()
	}
	whole := bytes.Join(parts, nil)
	var count census
	if err := count.walk(whole, s.path); err != nil {
		return malformed(err)
	}
	if count.items > s.maxItems {
		return chain.OverLimit(s.field, count.items, s.maxItems, s.unit)
	}
	if count.fields > maxFields {
		return chain.OverLimit("request", count.fields, maxFields, "fields")
	}
	in.weight += count.items*itemWeight + count.fields*fieldWeight + count.names*nameWeight + count.links*linkWeight
	in.encoded, in.decode = whole, decode
	in.tenant = string(count.tenant)
	if _, alone := in.message.(*lacunav1.AppendRequest); alone { // a pipe refuses it
		in.afterID = string(count.afterID)
	}
	return nil
}

type census struct {
	items, fields, names, links int
	tenant, afterID             []byte
}

// How far a message is from the end of a shape's path, and the fields of it that a census reads.
const (
	inRequest    = 2
	tenantField  = 1
	afterIDField = 4

	inFact           = 1
	subjectsField    = 13
	actorField       = 14
	derivedFromField = 19
)

// note takes in a field that has a length.
func (c *census) note(level int, number protowire.Number, value []byte) {
	switch {
	case level == inRequest && number == tenantField:
		c.tenant = value
	case level == inRequest && number == afterIDField:
		c.afterID = value
	case level == inFact && (number == subjectsField || number == actorField):
		c.names++
	case level == inFact && number == derivedFromField:
		for _, b := range value {
			if b < 0x80 { // the last byte of a number
				c.links++
			}
		}
	}
}

// enter counts a call, a request, a fact or a label, and what it holds.
func (c *census) enter(encoded []byte, path []protowire.Number) error {
	if len(path) > 0 {
		c.items++
	}
	return c.walk(encoded, path)
}

// walk is stricter than the generated decoder, which would let a field number
// overflow, or a label reach past its end, and so decode more than was counted.
func (c *census) walk(encoded []byte, path []protowire.Number) error {
	for len(encoded) > 0 {
		number, kind, tag := protowire.ConsumeTag(encoded)
		if tag < 0 {
			return protowire.ParseError(tag)
		}
		size := protowire.ConsumeFieldValue(number, kind, encoded[tag:])
		if size < 0 {
			return protowire.ParseError(size)
		}
		switch {
		case len(path) == 0 && number <= 2 && kind != protowire.BytesType:
			return errors.New("a label is not text")
		case len(path) > 0:
			c.fields++
		}
		if len(path) > 0 && kind == protowire.BytesType {
			inner, _ := protowire.ConsumeBytes(encoded[tag:])
			if number != path[0] {
				c.note(len(path), number, inner)
			} else if err := c.enter(inner, path[1:]); err != nil {
				return err
			}
		}
		encoded = encoded[tag+size:]
	}
	return nil
}
