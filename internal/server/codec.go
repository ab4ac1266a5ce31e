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

	itemWeight  = 512
	fieldWeight = 32
)

// inbound is a request, and what decoding it showed. gRPC would report a
// codec's own error as the daemon's fault.
type inbound struct {
	message      any
	size, weight int
	err          error
}

// outbound is a response of a stream, which may have to wait for its client.
type outbound struct {
	message any
	call    *call
}

type codec struct{ lacunav1.Codec }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	out, streamed := v.(outbound)
	if !streamed {
		return c.Codec.Marshal(v)
	}
	data, err := c.Codec.Marshal(out.message)
	out.call.s.bounds.sending(out.call, data.Len())
	return data, err
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	in, _ := v.(*inbound)
	in.size, in.weight = data.Len(), data.Len()
	switch request := in.message.(type) {
	case *lacunav1.AppendRequest:
		in.err = in.decodeFacts(data, request.UnmarshalVTUnsafe, appendShape)
	case *lacunav1.PipeRequest:
		in.err = in.decodeFacts(data, request.UnmarshalVTUnsafe, pipeShape)
	default:
		in.err = malformed(c.Codec.Unmarshal(data, request))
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

// decodeFacts leaves the message pointing into one copy of the request. That copy
// comes from no pool, so a string that outlives the call stays as it was.
func (in *inbound) decodeFacts(data mem.BufferSlice, decode func([]byte) error, s shape) error {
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
	in.weight += count.items*itemWeight + count.fields*fieldWeight
	return malformed(decode(whole))
}

type census struct{ items, fields int }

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
		if len(path) > 0 && number == path[0] && kind == protowire.BytesType {
			if len(path) > 1 {
				c.items++
			}
			inner, _ := protowire.ConsumeBytes(encoded[tag:])
			if err := c.walk(inner, path[1:]); err != nil {
				return err
			}
		}
		encoded = encoded[tag+size:]
	}
	return nil
}
