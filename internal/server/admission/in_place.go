package admission

import (
	"google.golang.org/protobuf/proto"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// decodeInPlace leaves the facts of a batch pointing into encoded, which saves an allocation for each
// of their fields. encoded comes from no pool, so a string that outlives the call stays as it was.
// Gain: 5% on batch-1000.
func decodeInPlace(encoded []byte, message proto.Message) error {
	switch batch := message.(type) {
	case *lacunav1.AppendRequest:
		return batch.UnmarshalVTUnsafe(encoded)
	case *lacunav1.PipeRequest:
		return batch.UnmarshalVTUnsafe(encoded)
	}
	return proto.Unmarshal(encoded, message)
}
