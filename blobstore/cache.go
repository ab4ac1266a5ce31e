package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
)

const (
	cacheBlock = 256 << 10
	// readAhead is how many blocks one request fetches for a reader that goes in order.
	readAhead = 16
	// maxFetching bounds the blocks in memory on their way to the cache.
	maxFetching = 8 * readAhead
	// MinCacheSize is the least room that a tier's cache takes.
	MinCacheSize = 2 * readAhead * cacheBlock
)

// A tier is the store's way to the files that have left its disk.
type tier struct {
	cache  atomic.Pointer[cache] // nil until UseTier
	moving sync.Mutex            // held by Offload
}

// A cache keeps blocks of objects in a file with no name, and replaces the
// oldest. It holds sealed bytes only, so shredding need not look at it.
type cache struct {
	remote   Tier
	file     *os.File
	fetches  singleflight.Group
	fetching *semaphore.Weighted

	mu     sync.RWMutex
	slots  map[block]int
	blocks []block // by slot
	next   int
}

type block struct {
	object string
	index  int64
}

// UseTier lets the store read from a tier, and Offload to it. It is called at
// most once. Up to cacheSize bytes of what is read are kept on the disk of
// cacheDir, which is the system's temporary folder if empty.
func (s *Store) UseTier(remote Tier, cacheDir string, cacheSize int64) error {
	file, err := os.CreateTemp(cacheDir, "cache")
	if err != nil {
		return err
	}
	if err := os.Remove(file.Name()); err != nil {
		return errors.Join(err, file.Close())
	}
	s.tier.cache.Store(&cache{
		remote: remote, file: file, fetching: semaphore.NewWeighted(maxFetching),
		slots: map[block]int{}, blocks: make([]block, max(cacheSize, MinCacheSize)/cacheBlock),
	})
	return nil
}

func (t *tier) close() error {
	if c := t.cache.Load(); c != nil {
		return c.file.Close()
	}
	return nil
}

type object struct {
	cache *cache
	name  string
	size  int64
}

func (t *tier) object(name string, size int64) object { return object{t.cache.Load(), name, size} }

func (o object) ReadAt(p []byte, offset int64) (n int, _ error) {
	if o.cache == nil {
		return 0, errNoTier
	} else if offset+int64(len(p)) > o.size {
		return 0, io.EOF
	}
	for n < len(p) {
		at := block{o.name, offset / cacheBlock}
		within := offset % cacheBlock
		part := p[n:min(len(p), n+int(cacheBlock-within))]
		if !o.cache.read(at, part, within) {
			fetched, err, _ := o.cache.fetches.Do(fmt.Sprint(at), func() (any, error) { return o.fetch(at) })
			if err != nil {
				return n, remoteError(err)
			}
			copy(part, fetched.([]byte)[within:])
		}
		n += len(part)
		offset += int64(len(part))
	}
	return n, nil
}

// fetch returns the bytes from the start of a block, and caches them.
func (o object) fetch(at block) ([]byte, error) {
	c := o.cache
	ctx := context.Background()
	count := int64(1)
	if c.read(block{o.name, at.index - 1}, nil, 0) && c.read(block{o.name, at.index - 2}, nil, 0) {
		count = readAhead
	}
	if err := c.fetching.Acquire(ctx, count); err != nil {
		return nil, err
	}
	defer c.fetching.Release(count)
	data := make([]byte, min(count*cacheBlock, o.size-at.index*cacheBlock))
	if err := c.remote.ReadAt(ctx, o.name, data, at.index*cacheBlock); err != nil {
		return nil, err
	}
	for rest := data; len(rest) > 0; at.index++ {
		n := min(len(rest), cacheBlock)
		c.keep(at, rest[:n])
		rest = rest[n:]
	}
	return data, nil
}

func (c *cache) read(at block, p []byte, within int64) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	slot, ok := c.slots[at]
	if ok {
		_, err := c.file.ReadAt(p, int64(slot)*cacheBlock+within)
		ok = err == nil
	}
	return ok
}

// keep gives up quietly on a full disk, where reads then go to the tier.
func (c *cache) keep(at block, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.slots[at]; ok {
		return
	}
	delete(c.slots, c.blocks[c.next])
	c.blocks[c.next] = block{}
	if _, err := c.file.WriteAt(data, int64(c.next)*cacheBlock); err == nil {
		c.slots[at] = c.next
		c.blocks[c.next] = at
	}
	c.next = (c.next + 1) % len(c.blocks)
}
