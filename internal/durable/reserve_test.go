package durable_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// roomTaken is what files take on a file system that compresses blocks, and stores equal ones once.
func roomTaken(t *testing.T, paths ...string) (taken, size int) {
	t.Helper()
	stored := map[string]bool{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		size += len(content)
		for block := range slices.Chunk(content, durable.BlockSize) {
			if !stored[string(block)] {
				stored[string(block)] = true
				taken += min(len(block), len(s2.Encode(nil, block)))
			}
		}
	}
	return taken, size
}

func hold(t *testing.T, path string) []byte {
	t.Helper()
	if err := durable.NewReserve(durable.Disk{}, path).Hold(); err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestTheReserveTakesRoomWhereFilesAreCompressedAndDeduplicated(t *testing.T) {
	dir := t.TempDir()
	fresh, zeros, empty := filepath.Join(dir, "fresh"), filepath.Join(dir, "zeros"), filepath.Join(dir, "empty")
	for path, size := range map[string]int{zeros: 16 << 20, empty: 0} {
		if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{fresh, zeros, empty} {
		first := hold(t, path)
		if len(first) < 1<<20 {
			t.Errorf("%s has %d bytes", path, len(first))
		}
		if !bytes.Equal(hold(t, path), first) {
			t.Errorf("%s was written again at the next start", path)
		}
	}
	if taken, size := roomTaken(t, fresh, zeros, empty); taken != size {
		t.Errorf("reserves of %d bytes take %d", size, taken)
	}
}
