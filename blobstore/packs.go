package blobstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

const (
	packName     = "%08d.pack"
	packSize     = 64 << 20 // a pack is closed once it holds this much
	maxOpenPacks = 256
)

type packID uint32

// packs holds envelopes in files that are only appended to, but for shredding.
// An envelope is synced before its location is written, so a location never points
// at a torn write. The store's writing lock covers everything but get and locate.
type packs struct {
	disk      durable.Disk
	dir       string
	locations *slots.Array
	tier      *tier
	// A scan of facts turns aside to their names, which are in other packs and may be in order too.
	ownScans, sharedScans scans

	last   packID
	own    packWriter
	shared packWriter // kept together, since every start reads them
	usage  map[packID]*usage
	torn   []chain.BlobNumber // the slots that Open found half written

	// mu is held for reading while a file is read, and for writing to close
	// one or to move an envelope.
	mu    sync.RWMutex
	files map[packID]*durable.File
	// away has the size of each pack that only the tier holds. Changing it takes the writing lock too.
	away map[packID]int64
}

type usage struct {
	size, live int64
	shared     bool
}

func openPacks(o Options, tier *tier) (*packs, error) {
	p := &packs{
		disk: o.Disk, dir: o.Dir, tier: tier,
		usage: map[packID]*usage{}, files: map[packID]*durable.File{}, away: map[packID]int64{},
	}
	ids, err := p.list()
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		size, err := p.sizeOf(id)
		if err != nil {
			return nil, err
		}
		p.usage[id] = &usage{size: size}
		p.last = id
	}
	p.locations, err = slots.Open(o.Disk, o.Dir, "locations", locationSize, o.ReadOnly)
	if err != nil {
		return nil, err
	}
	if !o.ReadOnly {
		p.torn = p.each(func(_ chain.BlobNumber, at location) { p.count(at, 1) })
	}
	return p, nil
}

// sizeOf finds a pack's size in its file, or else in its stub, and then notes that the pack is away.
func (p *packs) sizeOf(id packID) (int64, error) {
	info, err := os.Stat(p.path(id))
	if err == nil {
		return info.Size(), nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	size, err := readStub(p.path(id))
	if IsLoss(err) {
		return 0, nil // each read of the pack reports the loss
	} else if err != nil {
		return 0, err
	}
	p.away[id] = size
	return size, nil
}

// list returns the packs that have a file or a stub, in order.
func (p *packs) list() (ids []packID, _ error) {
	entries, err := os.ReadDir(p.dir)
	for _, entry := range entries {
		var id packID
		name := strings.TrimSuffix(entry.Name(), stubSuffix)
		if _, err := fmt.Sscanf(name, packName, &id); err == nil && filepath.Base(p.path(id)) == name {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

func (p *packs) path(id packID) string { return filepath.Join(p.dir, fmt.Sprintf(packName, id)) }

func (p *packs) count(at location, sign int64) {
	if u := p.usage[at.pack]; u != nil {
		u.live += sign * int64(at.length)
		u.shared = u.shared || at.flags.sharing() != chain.Own
	} else if at.pack > p.last && at.pack-p.last < 1<<16 {
		p.last = at.pack // a pack that has gone missing may be put back, so its name stays free
	}
}

// get reads an envelope, into room if it fits, and checks only that it is the one asked for.
func (p *packs) get(room []byte, number chain.BlobNumber) (envelope, error) {
	for {
		p.mu.RLock()
		at, located := p.locate(number)
		f := p.files[at.pack]
		if f != nil {
			defer p.mu.RUnlock()
			return readEnvelope(room, scanned{f, p.scansFor(at)}, number, at)
		}
		size, away := p.away[at.pack]
		p.mu.RUnlock()
		var r envelope
		var err error
		switch {
		case !located && isTorn(p.locations.Get(number)):
			return nil, ErrMislaid
		case !located:
			return nil, ErrMissing
		case away:
			r, err = readEnvelope(room, p.tier.object(fmt.Sprintf(packName, at.pack), size), number, at)
		default:
			err = p.openFile(at.pack)
		}
		// After a failure, the envelope may just have moved.
		if now, _ := p.locate(number); r != nil || err != nil && now == at {
			return r, err
		}
	}
}

func (p *packs) scansFor(at location) *scans {
	if at.flags.sharing() == chain.Own {
		return &p.ownScans
	}
	return &p.sharedScans
}

func readEnvelope(room []byte, f io.ReaderAt, number chain.BlobNumber, at location) (envelope, error) {
	if at.length > maxEnvelopeSize {
		return nil, ErrDamaged
	}
	b := slices.Grow(room[:0], int(at.length))[:at.length]
	if _, err := f.ReadAt(b, int64(at.offset)); errors.Is(err, io.EOF) {
		return nil, ErrMissing
	} else if err != nil {
		return nil, err
	}
	r, ok := nextEnvelope(b)
	if !ok || len(r) != len(b) || r.number() != number || r.flags() != at.flags {
		return nil, ErrDamaged
	}
	return r, nil
}

func (p *packs) openFile(id packID) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, away := p.away[id]; away || p.files[id] != nil {
		return nil
	}
	f, err := p.disk.Open(p.path(id), true)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrMissing
	} else if err != nil {
		return err
	}
	for other := range p.files {
		if len(p.files) < maxOpenPacks {
			break
		}
		err = errors.Join(err, p.closeFile(other))
	}
	p.files[id] = f
	return err
}

// closeFile is called with mu held.
func (p *packs) closeFile(id packID) error {
	f := p.files[id]
	if f == nil {
		return nil
	}
	delete(p.files, id)
	return f.Close()
}

func (p *packs) close() error {
	err := errors.Join(p.own.close(), p.shared.close(), p.locations.Close())
	for id := range p.files {
		err = errors.Join(err, p.closeFile(id))
	}
	return err
}
