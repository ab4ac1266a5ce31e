package blobstore

import (
	"os"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/pagekeys"
)

func TestEveryStoredBlobWithoutItsSecretIsListed(t *testing.T) {
	const page = pagekeys.PageSlots
	r := newRig(t)
	refs := r.fill(5*page + 10)
	r.shred(refs[3], refs[3*page+3])
	if got := r.WithoutSecret(); len(got) != 0 {
		t.Fatalf("a sound store lacks the secrets of %v", got)
	}

	// Both ends of the keyring and of a page are lost, and one page stays whole.
	lost := []chain.BlobNumber{refs[0].Number, page - 1, page, 4*page - 1}
	check(r.keys.Destroy(lost))
	r.close()
	const cut = 5*page - 2
	check(os.Truncate(r.keyringPath(), int64(cut*SecretSize+SecretSize/2)))
	for number := chain.BlobNumber(cut); number <= refs[len(refs)-1].Number; number++ {
		lost = append(lost, number)
	}
	r.Store = must(Open(r.options))
	if got := r.WithoutSecret(); !slices.Equal(got, lost) {
		t.Errorf("the blobs without a secret are %v, want %v", got, lost)
	}
}
