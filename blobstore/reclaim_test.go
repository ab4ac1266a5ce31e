package blobstore

import (
	"os"
	"slices"
	"testing"
)

func TestReclaimKeepsWhatLiesBehindADamagedHeader(t *testing.T) {
	r := newRig(t)
	r.fill(100)
	r.close()
	path := r.path("00000001.pack")
	pack, locations := must(os.ReadFile(path)), must(os.ReadFile(r.path("locations.000000")))
	damaged := slices.Clone(pack)
	damaged[headerSize-1] = 0xff // the first envelope's length
	check(os.WriteFile(path, damaged, 0o600))
	check(os.Remove(r.path("locations.000000")))

	r.open()
	if err := r.Reclaim(t.Context()); err == nil {
		t.Error("a pack that could not be read was taken for dead")
	}
	r.close()
	if !slices.Equal(must(os.ReadFile(path)), damaged) {
		t.Fatal("the pack has changed")
	}

	// A tail that a crash tore hides nothing.
	check(os.WriteFile(path, append(pack, pack[:100]...), 0o600))
	check(os.WriteFile(r.path("locations.000000"), locations, 0o600))
	r.open()
	for ref := range r.stored {
		r.shred(ref)
	}
	check(r.Reclaim(t.Context()))
	if left := r.bytesIn("*.pack"); left != 0 {
		t.Errorf("%d bytes are left", left)
	}
}
