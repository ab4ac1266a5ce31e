package blobstore

import (
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/names"
)

func TestNamesAreListedByTheirSketchUntilTheyAreShredded(t *testing.T) {
	r := newRig(t)
	ada := r.seal([]byte("Ada"), chain.SharedName)
	flushed := r.seal([]byte("Adam"), chain.SharedName)
	damaged := r.seal([]byte("Adair"), chain.SharedName)
	r.seal([]byte("Bob"), chain.SharedName)
	r.seal([]byte("Ada's loans"), chain.SharedStream)
	check(r.Flush())
	r.reopen()
	staged := r.seal([]byte("Adaline"), chain.SharedName)
	holdsAda := func(name names.Sketch) bool { return name.MayHold(names.SketchOf("ada")) }
	want := []chain.BlobNumber{ada.Number, flushed.Number, damaged.Number, staged.Number}
	if got := r.PeopleNames(holdsAda); !slices.Equal(got, want) {
		t.Fatalf("the names are %v, want %v", got, want)
	}

	flip(r.keyringPath(), int64(damaged.Number)*int64(SecretSize))
	erased := []chain.BlobRef{staged, damaged, flushed}
	for _, ref := range erased {
		r.Unshare(ref.Number)
	}
	if got := r.PeopleNames(holdsAda); !slices.Equal(got, want[:1]) {
		t.Errorf("once three are hidden, the names are %v, want %v", got, want[:1])
	}
	r.shred(erased...)
	if left := r.shared.people; len(left) != 2 {
		t.Errorf("memory has the sketches %v, want only those of Ada and Bob", left)
	}
}
