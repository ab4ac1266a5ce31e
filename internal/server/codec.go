package server

import (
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
	whole := data.MaterializeToBuffer(lacunav1.Buffers{})
	defer whole.Free()
	in.size = whole.Len()
	if in.weight, in.err = weigh(in.message, whole.ReadOnlyData()); in.err != nil {
		return nil
	}
	if err := c.Codec.Unmarshal(mem.BufferSlice{whole}, in.message); err != nil {
		in.err = &chain.FieldError{Field: "request", Problem: fmt.Sprintf("is not the method's message (%v)", err)}
	}
	return nil
}

// The field numbers that lead from a request down to its facts.
var (
	pathInAppend = []protowire.Number{2}
	pathInPipe   = []protowire.Number{1, 2, 2}
)

// weigh estimates the memory of a request once decoded.
func weigh(message any, encoded []byte) (int, error) {
	var count census
	switch message.(type) {
	case *lacunav1.AppendRequest:
		if count.walk(encoded, pathInAppend); count.items > lacunav1.MaxBatchFacts {
			return 0, chain.OverLimit("facts", count.items, lacunav1.MaxBatchFacts, "facts")
		}
	case *lacunav1.PipeRequest:
		if count.walk(encoded, pathInPipe); count.items > maxPipeItems {
			return 0, chain.OverLimit("calls", count.items, maxPipeItems, "calls and facts")
		}
	}
	if count.fields > maxFields {
		return 0, chain.OverLimit("request", count.fields, maxFields, "fields")
	}
	return len(encoded) + count.items*itemWeight + count.fields*fieldWeight, nil
}

type census struct{ items, fields int }

// walk stops at a malformed field, which decoding then reports.
func (c *census) walk(encoded []byte, path []protowire.Number) {
	for len(encoded) > 0 {
		number, kind, n := protowire.ConsumeField(encoded)
		if n < 0 {
			return
		}
		if c.fields++; len(path) > 0 && number == path[0] && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(encoded)
			inner, _ := protowire.ConsumeBytes(encoded[tag:])
			c.items++
			c.walk(inner, path[1:])
		}
		encoded = encoded[n:]
	}
}
