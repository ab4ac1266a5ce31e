package admission

import (
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// inbound is a request, and what weighing it showed. gRPC would report a
// codec's own error as the daemon's fault.
type inbound struct {
	message         any
	size, weight    int
	tenant, afterID string
	err             error
	// A request stays encoded while it waits for room, since that takes the least.
	encoded []byte
}

// outbound is a response whose encoding is watched until gRPC has written it.
type outbound struct {
	message any
	watch   func(mem.BufferSlice) mem.BufferSlice
}

type codec struct{ lacunav1.Codec }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	out, watched := v.(outbound)
	if !watched {
		return relayCodec{}.Marshal(v)
	}
	data, err := relayCodec{}.Marshal(out.message)
	return out.watch(data), err
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	in, _ := v.(*inbound)
	in.size = data.Len()
	in.weight = in.size
	// A part of an upload is no larger once it is decoded, so it needs no copy to wait in.
	if part, ok := in.message.(*lacunav1.UploadRequest); ok {
		in.err = malformed(c.Codec.Unmarshal(data, part))
		in.tenant = part.GetTenant()
		return nil
	}
	if passed, ok := in.message.(*opaque); ok {
		passed.encoded = data.Materialize()
		if passed.isBatch && in.size >= smallRequest {
			var count counts
			_ = count.add(passed.encoded, appendShape.path) // the leader refuses one that is malformed
			in.tenant = string(count.tenant)
			in.afterID = string(count.afterID)
		}
		return nil
	}
	in.encoded = data.Materialize()
	in.err = in.weigh()
	return nil
}

// decode fills in the message of a request that has been let in.
func (in *inbound) decode() error {
	if len(in.encoded) == 0 {
		return nil
	}
	return malformed(decodeInPlace(in.encoded, in.message.(proto.Message)))
}

func malformed(err error) error {
	if err == nil {
		return nil
	}
	return &chain.FieldError{Field: "request", Problem: fmt.Sprintf("is not the method's message (%v)", err)}
}
