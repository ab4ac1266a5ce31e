package admission

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// decodeRequest overwrites what it decoded from, as gRPC's pool would.
func decodeRequest(encoded []byte, message proto.Message) (inbound, error) {
	in, frames := inbound{message: message}, bytes.Clone(encoded)
	half := len(frames) / 2
	err := codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(frames[:half]), mem.SliceBuffer(frames[half:])}, &in)
	clear(frames)
	return in, errors.Join(err, in.err, in.decode())
}

func fullRequest() *lacunav1.AppendRequest {
	return &lacunav1.AppendRequest{Tenant: "t", Proofs: true, AfterId: "a", Facts: []*lacunav1.NewFact{{}, {
		Id: "i", Stream: "s", Type: "t", MediaType: "m", ExpectedRevision: new(uint64), Payload: []byte("p"),
		View: []byte{}, Projection: []byte("j"), PayloadRef: "1", ViewRef: "2", ProjectionRef: "3", EngineCommit: "e",
		Subjects: []string{"x", ""}, Actor: "a", Signature: &lacunav1.Signature{PublicKey: []byte("k"), Signature: []byte("s")},
		Labels: map[string]string{"k": "v", "empty": ""}, ValidFrom: &timestamppb.Timestamp{Seconds: -1, Nanos: 2},
		ValidTo: &timestamppb.Timestamp{}, DerivedFrom: []uint64{1, 1 << 40}, Supersedes: 3,
	}}}
}

func field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func inPipe(request []byte) []byte { return field(1, field(2, request)) }

func TestRequestsDecodeWhole(t *testing.T) {
	pipe := &lacunav1.PipeRequest{Calls: []*lacunav1.Call{
		{Tag: 1, Request: &lacunav1.Call_Append{Append: fullRequest()}},
		{Tag: 2, Request: &lacunav1.Call_Get{Get: &lacunav1.GetRequest{}}},
	}}
	for _, want := range []proto.Message{fullRequest(), pipe} {
		encoded, err := lacunav1.Codec{}.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		ours, stock := want.ProtoReflect().New().Interface(), want.ProtoReflect().New().Interface()
		_, err = decodeRequest(encoded.Materialize(), ours)
		if err = errors.Join(err, proto.Unmarshal(encoded.Materialize(), stock)); err != nil || !proto.Equal(ours, want) || !proto.Equal(stock, want) {
			t.Fatalf("%v came back as %v and %v: %v", want, ours, stock, err)
		}
	}
}

func TestRequestsThatWouldDecodeToMoreThanWasCountedAreRefused(t *testing.T) {
	padding := field(6, make([]byte, 100))
	for name, request := range map[string][]byte{
		"a field number that overflows into facts": append(protowire.AppendVarint(nil, (1<<32+2)<<3|2), 0),
		"a label that reaches past its end":        field(2, field(16, []byte{1<<3 | 2, 50}), padding),
		"a label whose length is a number field":   field(2, field(16, []byte{1 << 3, 50}), padding),
		"a cut-off fact":                           field(2, padding)[:50],
	} {
		_, alone := decodeRequest(request, new(lacunav1.AppendRequest))
		_, piped := decodeRequest(inPipe(request), new(lacunav1.PipeRequest))
		for _, err := range []error{alone, piped} {
			if _, refused := errors.AsType[*chain.FieldError](err); !refused {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

// The generated decoder must agree with protobuf's own wherever both accept.
func FuzzRequest(f *testing.F) {
	seed, _ := proto.Marshal(fullRequest())
	f.Add(seed)
	f.Fuzz(func(t *testing.T, request []byte) {
		ours, stock := new(lacunav1.PipeRequest), new(lacunav1.PipeRequest)
		in, err := decodeRequest(inPipe(request), ours)
		if err != nil {
			return
		}
		facts := ours.GetCalls()[0].GetAppend().GetFacts()
		if len(facts)*itemWeight > in.weight {
			t.Fatalf("%d facts weigh %d", len(facts), in.weight)
		}
		// The two keep unknown fields differently, and the daemon reads none.
		known := proto.UnmarshalOptions{DiscardUnknown: true}
		if known.Unmarshal(inPipe(request), stock) != nil {
			return
		}
		again, err := ours.MarshalVT()
		if err = errors.Join(err, known.Unmarshal(again, ours)); err != nil || !proto.Equal(ours, stock) {
			t.Fatalf("decoded %v, and protobuf decodes %v: %v", ours, stock, err)
		}
	})
}
