package lacunav1

import (
	"bytes"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

func TestCodecSendsNothingOfAnEarlierMessage(t *testing.T) {
	var sizes []int
	for size := 1 << 21; size > 0; size /= 2 {
		sizes = append(sizes, size+1, size, size-3, size-4, size-5)
	}
	for i, size := range sizes {
		message := &UploadRequest{Data: bytes.Repeat([]byte{byte(i + 1)}, max(size, 0))}
		want, _ := proto.Marshal(message)
		encoded, err := Codec{}.Marshal(message)
		if err != nil || !bytes.Equal(encoded.Materialize(), want) {
			t.Fatalf("%d bytes of data encode differently: %v", size, err)
		}
		encoded.Free()
		back, half := new(UploadRequest), len(want)/2
		err = Codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(want[:half]), mem.SliceBuffer(want[half:])}, back)
		if err != nil || !proto.Equal(back, message) {
			t.Fatalf("%d bytes of data decode differently: %v", size, err)
		}
	}
}
