package blobstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
)

// A memoryTier calls before, if set, ahead of each request, and fails with its error.
type memoryTier struct {
	before func() error

	mu      sync.Mutex
	objects map[string][]byte
	fetched int
}

func (m *memoryTier) do(request func() error) error {
	if m.before != nil {
		if err := m.before(); err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects == nil {
		m.objects = map[string][]byte{}
	}
	return request()
}

func (m *memoryTier) Put(_ context.Context, name string, content io.Reader, _ int64) error {
	return m.do(func() (err error) {
		m.objects[name], err = io.ReadAll(content)
		return err
	})
}

func (m *memoryTier) ReadAt(_ context.Context, name string, p []byte, offset int64) error {
	return m.do(func() error {
		if m.objects[name] == nil {
			return fs.ErrNotExist
		}
		m.fetched += copy(p, m.objects[name][offset:])
		return nil
	})
}

func (m *memoryTier) Remove(_ context.Context, name string) error {
	return m.do(func() error { delete(m.objects, name); return nil })
}

func (m *memoryTier) size() (size int) {
	for _, object := range m.objects {
		size += len(object)
	}
	return size
}

func (r *rig) useTier(tier Tier) { check(r.UseTier(tier, r.t.TempDir(), 0)) }
func (r *rig) offload() error    { return r.Offload(context.Background(), time.Now().Add(time.Hour)) }

// tiered returns a store whose blobs have all moved, but for a name.
func tiered(t *testing.T, count int) (*rig, *memoryTier, []chain.BlobRef) {
	r, tier := newRig(t), new(memoryTier)
	r.seal([]byte("ada"), chain.SharedName)
	large := r.write(noise(1, 3*chunkSize), chain.Own)
	refs := append(r.fill(count), large)
	r.reopen()
	r.useTier(tier)
	if check(r.Offload(t.Context(), time.Now().Add(-time.Hour))); tier.size() > 0 {
		t.Error("fresh files moved")
	}
	if check(r.offload()); r.bytesIn("*.pack")+r.bytesIn("large/*/*") > 200 {
		t.Error("content is still on the disk")
	}
	tier.fetched = 0
	return r, tier, refs
}

func TestTieredBlobsAreReadInRangesThroughABoundedCache(t *testing.T) {
	r, tier, refs := tiered(t, 2000)
	if _, _ = r.Check(refs[700]), r.Check(refs[701]); tier.fetched != cacheBlock {
		t.Errorf("two neighbours cost %d bytes", tier.fetched)
	}
	r.write(noise(2, MinCacheSize+chunkSize), chain.Own)
	check(errors.Join(r.Flush(), r.offload()))
	if r.verify(); must(r.tier.cache.Load().file.Stat()).Size() > MinCacheSize {
		t.Error("the cache has outgrown its size")
	}

	r.reopen()
	if _, named := r.Lookup(chain.SharedName, chain.DigestOf([]byte("ada"))); !named || !errors.Is(r.Check(refs[0]), ErrUnreachable) {
		t.Errorf("with no tier: %v", r.Check(refs[0]))
	}
	r.useTier(tier)
	if clear(tier.objects); !errors.Is(r.Check(refs[0]), ErrMissing) {
		t.Errorf("with the object gone: %v", r.Check(refs[0]))
	}
}

func TestShreddingNeedsNoTierAndMostlyDeadPacksAreRewritten(t *testing.T) {
	r, tier, refs := tiered(t, 100)
	tier.before = func() error { return errors.New("down") }
	r.shred(refs[30:]...)
	if check(r.Reclaim(t.Context())); !errors.Is(r.Check(refs[30]), ErrNoSecret) || !errors.Is(r.Check(refs[0]), ErrUnreachable) || r.offload() == nil {
		t.Errorf("while the tier is down: %v", r.Check(refs[0]))
	}
	if err := r.Shred([]chain.BlobID{{Number: refs[0].Number}}); err == nil || !r.HasSecret(refs[0].Number) {
		t.Error("a secret went that could not be shown to be damaged")
	}
	tier.before = nil
	if check(r.offload()); tier.size() > 0 || r.bytesIn("*.tiered")+r.bytesIn("large/*/*") > 0 {
		t.Errorf("the tier keeps %d bytes", tier.size())
	}
	r.verify()
}

func TestNothingWaitsForAStalledTier(t *testing.T) {
	r, tier, refs := tiered(t, 100)
	r.fill(10)
	r.write(noise(2, 20_000), chain.Own)
	r.reopenAfterFlush(tier)
	r.shred(refs[30:]...)
	// Each request waits for a round of everything else.
	tier.before = func() error {
		r.shred(r.fill(2)[0])
		return r.Reclaim(t.Context())
	}
	check(r.offload())
	tier.before = nil
	r.verify()
}

func (r *rig) reopenAfterFlush(tier Tier) {
	check(r.Flush())
	r.reopen()
	r.useTier(tier)
}

func TestReadsGoOnWhileBlobsMove(t *testing.T) {
	r, tier, _ := tiered(t, 1)
	for range 5 {
		refs := r.fill(100)
		r.reopenAfterFlush(tier)
		var readers sync.WaitGroup
		moving, done := context.WithCancel(t.Context())
		readers.Go(func() {
			for i := 0; moving.Err() == nil; i++ {
				if err := r.Check(refs[i%10]); err != nil {
					t.Error(err)
				}
			}
		})
		check(r.offload())
		r.shred(refs[10:]...)
		check(r.offload())
		done()
		readers.Wait()
	}
	r.verify()
}

func TestLostLocationsCostTheTierNothing(t *testing.T) {
	r, tier, _ := tiered(t, 10)
	r.close()
	check(os.Remove(r.path("locations.000000")))
	r.open()
	r.useTier(tier)
	if err := r.offload(); err == nil {
		t.Error("the loss goes unseen")
	}
	must(r.Relocate())
	r.verify()
}
