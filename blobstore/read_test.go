package blobstore

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestBlobsOpenInPairsAsTheyDoAlone(t *testing.T) {
	r := newRig(t)
	var refs []chain.BlobRef
	for i, size := range []int{0, 64, 700, 1024, 1500, 9000} {
		refs = append(refs, r.seal(noise(i, size), chain.Own), r.seal(bytes.Repeat([]byte{byte(i)}, size), chain.Own))
	}
	refs = append(refs, r.write(noise(9, 300_000), chain.Own))
	check(r.Flush())
	gone, otherClaim, otherCheck := r.seal(noise(10, 900), chain.Own), refs[4], refs[4]
	r.shred(gone)
	otherClaim.Claim[0]++
	otherCheck.KeyCheck++
	refs = append(refs, r.seal(noise(11, 900), chain.Own), gone, otherClaim, otherCheck)

	for _, a := range refs {
		for _, b := range refs {
			pair := [2]chain.BlobRef{a, b}
			blobs, errs := r.GetTwo(pair)
			for i, ref := range pair {
				if want, err := r.Get(ref); !errors.Is(errs[i], err) || !reflect.DeepEqual(blobs[i], want) {
					t.Fatalf("blob %d of the pair %d, %d: %v, and alone %v", ref.Number, a.Number, b.Number, errs[i], err)
				}
			}
			checked, row := 0, []chain.BlobRef{a, b, b, a, b}
			for i, got := range r.CheckEach(row) {
				if want := r.Check(row[i]); i != checked || !errors.Is(got, want) {
					t.Fatalf("check %d of blobs %d, %d: %v, and alone %v", i, a.Number, b.Number, got, want)
				}
				checked++
			}
			if checked != len(row) {
				t.Fatalf("%d of %d blobs were checked", checked, len(row))
			}
		}
	}
	for _, ref := range []chain.BlobRef{gone, otherClaim, otherCheck} {
		if r.Check(ref) == nil {
			t.Fatalf("%v passes", ref)
		}
	}
}
