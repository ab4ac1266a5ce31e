package httpport

import (
	"bytes"
	"encoding/json"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// protojson writes empty fields too, so a field that is added to either message fails this until Marshal has it.
func TestReceiptsAreWrittenAsProtojsonWritesThem(t *testing.T) {
	response := &lacunav1.AppendResponse{Origin: `a "b" é`, Receipts: []*lacunav1.Receipt{{}}}
	for _, nanos := range []int32{0, 120_000_000, 120_450_000, 120_450_700, 1} {
		response.Receipts = append(response.Receipts, &lacunav1.Receipt{RecordedAt: &timestamppb.Timestamp{Seconds: 1_800_000_000, Nanos: nanos}})
	}
	fields := new(lacunav1.Receipt).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		receipt := &lacunav1.Receipt{RecordedAt: new(timestamppb.Timestamp)}
		field := fields.Get(i)
		value, ok := map[protoreflect.Kind]protoreflect.Value{
			protoreflect.Uint64Kind: protoreflect.ValueOfUint64(1<<64 - 1),
			protoreflect.BoolKind:   protoreflect.ValueOfBool(true),
			protoreflect.StringKind: protoreflect.ValueOfString("<\\\n\"ü"),
			protoreflect.BytesKind:  protoreflect.ValueOfBytes([]byte{0xfb, 0xff, 0xfe, 1}),
		}[field.Kind()]
		if !ok {
			value = receipt.ProtoReflect().NewField(field)
		}
		receipt.ProtoReflect().Set(field, value)
		response.Receipts = append(response.Receipts, receipt)
	}
	compact := func(text []byte, err error) string {
		var short bytes.Buffer
		if err != nil || json.Compact(&short, text) != nil {
			t.Fatalf("%v: %s", err, text)
		}
		return short.String()
	}
	for _, r := range []*lacunav1.AppendResponse{response, {}} {
		if got, want := compact(apiJSON.Marshal(r)), compact(apiJSON.JSONPb.Marshal(r)); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
