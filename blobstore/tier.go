package blobstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// Tier is object storage that no other store writes to.
type Tier interface {
	// Put stores an object whole or not at all.
	Put(ctx context.Context, name string, content io.Reader, size int64) error
	// ReadAt fills p or fails, with fs.ErrNotExist if there is no such object.
	ReadAt(ctx context.Context, name string, p []byte, offset int64) error
	// Remove succeeds if there is no such object.
	Remove(ctx context.Context, name string) error
}

// ErrUnreachable reports sealed bytes that are in the tier, and cannot be had just now.
var ErrUnreachable = errors.New("the content is in object storage, which is out of reach")

var errNoTier = fmt.Errorf("%w: no tiering is configured", ErrUnreachable)

// A stub sits where a file was, and holds its size. It is written before the
// object and removed after it, so no object is ever forgotten. While the file
// is there too, the file counts.
const stubSuffix = ".tiered"

func encodeStub(size int64) []byte {
	b := binary.LittleEndian.AppendUint64(nil, uint64(size))
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func readStub(file string) (size int64, _ error) {
	b, err := os.ReadFile(file + stubSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, ErrMissing
	} else if err != nil {
		return 0, err
	}
	if _, err := binary.Decode(b, binary.LittleEndian, &size); err != nil || !slices.Equal(b, encodeStub(size)) {
		return 0, ErrDamaged
	}
	return size, nil
}

func largeObject(number chain.BlobNumber) string { return fmt.Sprintf("%s/%d", largeName, number) }

// Offload moves to the tier the closed packs and the large blobs that have not
// changed since a time, rewrites the packs there that are mostly dead, and
// removes what is no longer needed. Packs of shared blobs stay, since every
// start reads them. No other call waits for the tier meanwhile.
func (s *Store) Offload(ctx context.Context, unchangedSince time.Time) error {
	s.tier.moving.Lock()
	defer s.tier.moving.Unlock()
	c := s.tier.cache.Load()
	if c == nil {
		return errNoTier
	}
	o := offload{Store: s, remote: c.remote, disk: s.packs.disk, before: unchangedSince}
	o.checkTier = sync.OnceValue(func() error { return o.probe(ctx) })
	ids, err := s.packs.list()
	if err != nil {
		return err
	}
	// Damage to one pack must not keep the rest on the disk.
	var damage error
	for _, id := range ids {
		if err := o.pack(ctx, id); IsLoss(err) {
			damage = fmt.Errorf("tier %s: %w", s.packs.path(id), err)
		} else if err != nil {
			return errors.Join(damage, err)
		}
	}
	err = s.large.each(func(number chain.BlobNumber, local bool) error { return o.largeBlob(ctx, number, local) })
	return errors.Join(damage, err)
}

type offload struct {
	*Store
	remote Tier
	disk   durable.Disk
	before time.Time
	// checkTier probes once a round, and only if there is something to change.
	checkTier func() error
}

func (o offload) pack(ctx context.Context, id packID) error {
	p := o.packs
	name := fmt.Sprintf(packName, id)
	o.writing.Lock()
	_, away := p.away[id]
	var u usage
	kept := p.usage[id] != nil
	if kept {
		u = *p.usage[id]
	}
	open := p.own.id == id || p.shared.id == id
	o.writing.Unlock()

	switch {
	case !kept:
		return o.drop(ctx, p.path(id), name)
	case open || u.shared || away && u.live > u.size/2:
		return nil
	case away:
		if err := o.recall(ctx, id, u); err != nil {
			return err
		}
		fallthrough
	case u.live <= u.size/2:
		if err := o.reclaim(id, true); err != nil {
			return err
		}
		return o.drop(ctx, p.path(id), name)
	}
	size, sent, err := o.send(ctx, p.path(id), name)
	if !sent {
		return err
	}
	o.writing.Lock()
	defer o.writing.Unlock()
	if p.usage[id] == nil {
		return nil // reclaimed meanwhile, so the next round drops the object
	}
	p.mu.Lock()
	p.away[id] = size
	err = p.closeFile(id)
	p.mu.Unlock()
	return errors.Join(err, o.disk.Remove(p.path(id)))
}

// recall brings a pack back, even one that seems all dead: only its envelopes can
// show that it was not their locations that were lost.
func (o offload) recall(ctx context.Context, id packID, u usage) error {
	p := o.packs
	err := o.disk.Replace(p.path(id), func(f *durable.File) error {
		buffer := make([]byte, min(u.size, readAhead*cacheBlock))
		for offset := int64(0); offset < u.size; offset += int64(len(buffer)) {
			part := buffer[:min(int64(len(buffer)), u.size-offset)]
			err := o.remote.ReadAt(ctx, fmt.Sprintf(packName, id), part, offset)
			if errors.Is(err, fs.ErrNotExist) && u.live == 0 {
				return nil // a crash came between dropping the object and its stub
			} else if err != nil {
				return remoteError(err)
			}
			if _, err := f.WriteAt(part, offset); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	o.writing.Lock()
	defer o.writing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.away, id)
	return nil
}

func remoteError(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return ErrMissing
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// send copies a file to the tier, if it is there and old enough.
func (o offload) send(ctx context.Context, path, name string) (size int64, sent bool, _ error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.ModTime().After(o.before) {
		return 0, false, err
	}
	if err := o.checkTier(); err != nil {
		return 0, false, err
	}
	if err := o.disk.WriteFile(path+stubSuffix, encodeStub(info.Size())); err != nil {
		return 0, false, err
	}
	if err := o.remote.Put(ctx, name, f, info.Size()); err != nil {
		return 0, false, err
	}
	err = o.readBack(ctx, f, name, info.Size())
	return info.Size(), err == nil, err
}

// drop removes an object, if its stub says that there may be one.
func (o offload) drop(ctx context.Context, path, name string) error {
	if _, err := readStub(path); errors.Is(err, ErrMissing) {
		return nil
	}
	if err := o.checkTier(); err != nil {
		return err
	}
	if err := o.remote.Remove(ctx, name); err != nil {
		return err
	}
	return o.disk.Remove(path + stubSuffix)
}

// each calls use, until it fails, with each large blob that has a local file, a stub, or both.
func (l largeFiles) each(use func(number chain.BlobNumber, local bool) error) error {
	shards, err := os.ReadDir(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, shard := range shards {
		files, err := os.ReadDir(filepath.Join(l.dir, shard.Name()))
		if err != nil {
			return err
		}
		local := map[chain.BlobNumber]bool{}
		for _, file := range files {
			name, stub := strings.CutSuffix(file.Name(), stubSuffix)
			if n, err := strconv.ParseUint(name, 10, 64); err == nil {
				local[chain.BlobNumber(n)] = local[chain.BlobNumber(n)] || !stub
			}
		}
		for _, number := range slices.Sorted(maps.Keys(local)) {
			if err := use(number, local[number]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o offload) largeBlob(ctx context.Context, number chain.BlobNumber, local bool) error {
	path := o.large.path(number)
	// A blob with no location is still being written, or has been shredded.
	if _, located := o.packs.locate(number); !located && !o.HasSecret(number) {
		return o.drop(ctx, path, largeObject(number))
	} else if !located || !local {
		return nil
	}
	if _, sent, err := o.send(ctx, path, largeObject(number)); !sent {
		return err
	}
	return o.disk.Remove(path)
}
