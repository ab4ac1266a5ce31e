package blobstore

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"
)

type countedFile struct {
	*bytes.Reader
	reads int
}

func (f *countedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.reads++
	return f.Reader.ReadAt(p, offset)
}

func noiseFile(seed byte) *countedFile {
	content, _ := io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{seed}), 3*scanSize))
	return &countedFile{Reader: bytes.NewReader(content)}
}

func TestReadingAheadGivesWhatTheFileHolds(t *testing.T) {
	files := []*countedFile{noiseFile(1), noiseFile(2)}
	rapid.Check(t, func(t *rapid.T) {
		var with scans
		var next [2]int64
		for range 300 {
			i := rapid.SampledFrom([]int{0, 0, 0, 0, 0, 1}).Draw(t, "file")
			offset := max(0, next[i]+rapid.SampledFrom([]int64{0, 0, 0, 0, 0, 0, 700, 50_000, -3000}).Draw(t, "skip"))
			size := rapid.SampledFrom([]int{92, 92, 1000, 1000, 40_000}).Draw(t, "size")
			got, want := make([]byte, size), make([]byte, size)
			n, err := scanned{files[i], &with}.ReadAt(got, offset)
			if wantN, wantErr := files[i].Reader.ReadAt(want, offset); n != wantN || (err == nil) != (wantErr == nil) || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at %d gave %d, %v", size, offset, n, err)
			}
			next[i] = (offset + int64(n)) % files[i].Size()
		}
	})
}
