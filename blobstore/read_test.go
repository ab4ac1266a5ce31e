package blobstore

import (
	"bytes"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestCheckPassesOnlyWhatItsReferenceDescribes(t *testing.T) {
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
	r.verify()
	for _, ref := range []chain.BlobRef{gone, otherClaim, otherCheck} {
		if r.Check(ref) == nil {
			t.Fatalf("%v passes", ref)
		}
	}
}
