package blobstore

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// pick returns about one in so many of refs.
func pick(refs []chain.BlobRef, oneIn int) (some []chain.BlobRef) {
	random := rand.New(rand.NewPCG(uint64(oneIn), 0))
	for _, ref := range refs {
		if random.IntN(oneIn) == 0 {
			some = append(some, ref)
		}
	}
	return some
}

// wantWiped shreds blobs, and compares each pack with what it should have become.
func (r *rig) wantWiped(refs []chain.BlobRef, spared ...chain.BlobRef) {
	r.t.Helper()
	want := map[packID][]byte{}
	for _, ref := range refs {
		at, _ := r.packs.locate(ref.Number)
		if want[at.pack] == nil {
			want[at.pack] = must(os.ReadFile(r.packs.path(at.pack)))
		}
		clear(want[at.pack][at.offset+headerSize : at.offset+at.length])
	}
	r.shred(append(refs, spared...)...)
	for id, pack := range want {
		if !bytes.Equal(must(os.ReadFile(r.packs.path(id))), pack) {
			r.t.Errorf("pack %d has other changes than zeros over the shredded envelopes", id)
		}
	}
	r.verify()
}

func TestWipingZeroesItsEnvelopesHoweverCloseTheyLie(t *testing.T) {
	for _, oneIn := range []int{1, 2, 10, 30, 200} {
		for _, pack := range []struct{ closed bool }{{}, {closed: true}} {
			t.Run(fmt.Sprintf("%d %+v", oneIn, pack), func(t *testing.T) {
				r := newRig(t)
				refs := r.fill(1500)
				if pack.closed {
					r.reopen()
				}
				r.wantWiped(pick(refs, oneIn))
				r.fill(10)
				r.reopen()
				r.verify()
			})
		}
	}
}

func TestAWrongLocationInAStretchCostsNoOtherBlobItsBytes(t *testing.T) {
	r := newRig(t)
	refs := r.fill(200)
	other, _ := r.packs.locate(refs[100].Number)
	short := other
	short.length = headerSize - 1
	check(r.packs.place([]placement{{refs[99].Number, other}, {refs[101].Number, short}}))
	r.wantWiped(refs[:99:99], refs[99], refs[101])
}

func TestFlushGoesOnWhileAClosedPackIsWiped(t *testing.T) {
	var armed atomic.Bool
	var r *rig
	var meanwhile sync.Once
	r = newRigIn(t, Options{Disk: durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		if armed.Load() && op.Action == durable.Write && strings.HasSuffix(op.Path, fmt.Sprintf(packName, 1)) {
			meanwhile.Do(func() { r.fill(10) })
		}
		return do()
	}}}, t.TempDir())
	refs := r.fill(100)
	r.reopen()
	armed.Store(true)
	r.wantWiped(refs[:50])
	if len(r.stored) != 60 {
		t.Errorf("%d blobs are stored", len(r.stored))
	}
}

func TestShredsAndReclaimsAtOnceLeaveNoSealedBytes(t *testing.T) {
	r := newRig(t)
	refs := r.fill(1200)
	r.reopen()
	var ids [3][]chain.BlobID
	var gone [][]byte
	for i, ref := range refs {
		if i%4 < len(ids) {
			ids[i%4], gone = append(ids[i%4], ref.BlobID), append(gone, must(r.envelopeInto(nil, ref.Number))[headerSize:])
			delete(r.stored, ref)
		}
	}
	var all sync.WaitGroup
	for _, some := range ids {
		all.Go(func() {
			check(r.Shred(some))
			check(r.Reclaim(t.Context()))
		})
	}
	all.Wait()
	for path, content := range filesUnder(r.options.Dir) {
		for _, sealed := range gone {
			if strings.Contains(content, string(sealed)) {
				t.Fatalf("%s holds a shredded envelope", path)
			}
		}
	}
	r.verify()
}
