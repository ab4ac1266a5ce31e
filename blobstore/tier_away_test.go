package blobstore

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestNothingMovesToATierThatLacksWhatMovedBefore(t *testing.T) {
	for _, small := range []int{0, 10} {
		r, tier, _ := tiered(t, small)
		r.fill(10)
		r.write(noise(2, 20_000), chain.Own)
		r.reopenAfterFlush(tier)
		mounted := tier.objects
		tier.objects = nil
		if err := r.offload(); !errors.Is(err, ErrUnreachable) || tier.size() > 0 {
			t.Errorf("%d bytes went into an empty mount point: %v", tier.size(), err)
		}
		tier.objects = mounted
		check(r.offload())
		r.verify()
	}
}

// A forgetfulTier says yes to every write, and keeps nothing.
type forgetfulTier struct{ *memoryTier }

func (forgetfulTier) Put(context.Context, string, io.Reader, int64) error { return nil }

func TestAFileStaysUntilTheTierGivesItBack(t *testing.T) {
	r := newRig(t)
	r.fill(10)
	r.write(noise(2, 20_000), chain.Own)
	r.reopenAfterFlush(forgetfulTier{new(memoryTier)})
	if r.offload() == nil {
		t.Error("the move succeeded")
	}
	r.verify()
}
