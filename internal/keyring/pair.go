package keyring

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// ErrMismatch reports keys and data that do not belong together.
var ErrMismatch = errors.New("the keys and the data are not a pair")

// A pair is the two small files by which keys and data know each other. Both
// carry the ledger's id and the lease number. A new lease is offered in the
// keys, taken in the data and confirmed in the keys, and only then used. So
// whatever a crash leaves is a pair, and no older copy of either half is.
type pair struct {
	keys, data *pairFile
	position   func() uint64
}

type pairState struct {
	Ledger       chain.LedgerID
	Write        uint64 // tells the newer of a file's two copies
	Lease, Offer uint64

	// In the keys only. Slots before Floor are owned or zero, slots from End on
	// were never leased, and those between were leased at position Since or later.
	Floor, End chain.BlobNumber
	Since      uint64
}

// A pairFile has three sectors, overwritten in place so that a full disk does
// not stop it. States go to the first two in turn. The third, never synced,
// has in Since the furthest position that the data is known to have reached.
type pairFile struct {
	*durable.File
	state pairState
	// mark is the third sector, as it was when the file was opened.
	mark pairState
	// synced is false while state may be only in the cache, where a run that was killed left it.
	synced bool
}

const (
	pairName   = "pair"
	sectorSize = 512
	markSector = 2
)

func (s pairState) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, s) // its size is fixed
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// Exists reports whether a folder may hold a keyring: it does unless its pair file is known to be absent.
func Exists(keysDir string) bool {
	_, err := os.Stat(filepath.Join(keysDir, pairName))
	return !errors.Is(err, fs.ErrNotExist)
}

// HasSlots reports whether a folder is known to have a file of secrets.
func HasSlots(keysDir string) bool {
	entries, _ := os.ReadDir(keysDir) // whatever comes next meets the same failure
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), "keyring") })
}

// OwnerOf returns the ledger that a folder of keys or of sealed blobs belongs to, if its half of the pair can be read.
func OwnerOf(dir string) (_ chain.LedgerID, known bool) {
	half, err := openPairFile(durable.Disk{}, filepath.Join(dir, pairName), true)
	if err != nil {
		return chain.LedgerID{}, false
	}
	defer half.Close()
	return half.state.Ledger, true
}

// Create makes an empty keyring. It refuses folders that belong to another ledger, or to one that has used them.
func Create(o Options) error {
	paths := []string{filepath.Join(o.KeysDir, pairName), filepath.Join(o.Dir, pairName)}
	for _, path := range paths {
		old, err := openPairFile(o.Disk, path, true)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := old.Close(); err != nil || old.state.Ledger != o.Ledger || old.state.Offer+old.state.Lease != 0 {
			return errors.Join(err, fmt.Errorf("%w: %s belongs to ledger %s, whose chain is not here",
				ErrMismatch, filepath.Dir(path), old.state.Ledger))
		}
	}
	fresh := make([]byte, (markSector+1)*sectorSize)
	copy(fresh, pairState{Ledger: o.Ledger, Floor: 1, End: 1}.encode())
	if err := errors.Join(o.Disk.WriteFile(paths[0], fresh), o.Disk.WriteFile(paths[1], fresh)); err != nil {
		return err
	}
	return createTable(context.Background(), o)
}

func openPairFile(disk durable.Disk, path string, readOnly bool) (*pairFile, error) {
	file, err := disk.Open(path, readOnly)
	if err != nil {
		return nil, err
	}
	f := &pairFile{File: file}
	var sectors [(markSector + 1) * sectorSize]byte
	if _, err := f.ReadAt(sectors[:], 0); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %s is damaged: %w", ErrMismatch, path, err), f.Close())
	}
	first, firstOK := decodePairState(sectors[:])
	second, secondOK := decodePairState(sectors[sectorSize:])
	f.mark, _ = decodePairState(sectors[markSector*sectorSize:]) // never synced, so it may be torn
	f.state = first
	if !firstOK || secondOK && second.Write > first.Write {
		f.state = second
	}
	if !firstOK && !secondOK {
		return nil, errors.Join(fmt.Errorf("%w: %s is damaged", ErrMismatch, path), f.Close())
	}
	return f, nil
}

func decodePairState(b []byte) (s pairState, ok bool) {
	if _, err := binary.Decode(b, binary.LittleEndian, &s); err != nil || !bytes.HasPrefix(b, s.encode()) {
		return pairState{}, false
	}
	return s, true
}

// write overwrites the older state, once the newer is sure to outlast a power cut that tears it.
func (f *pairFile) write(s pairState) error {
	if !f.synced {
		if err := f.put(f.state); err != nil {
			return err
		}
	}
	s.Write = f.state.Write + 1
	return f.put(s)
}

func (f *pairFile) put(s pairState) error {
	if _, err := f.WriteAt(s.encode(), int64(s.Write%2)*sectorSize); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	f.state = s
	f.synced = true
	return nil
}

func openPair(o Options) (*pair, error) {
	keys, err := openPairFile(o.Disk, filepath.Join(o.KeysDir, pairName), o.ReadOnly)
	if err != nil {
		return nil, err
	}
	data, err := openPairFile(o.Disk, filepath.Join(o.Dir, pairName), o.ReadOnly)
	if err != nil {
		return nil, errors.Join(err, keys.Close())
	}
	p := &pair{keys, data, o.Position}
	if problem := p.check(o.Ledger); problem != "" {
		err := fmt.Errorf("%w: %s (keys in %s, data in %s); nothing was changed", ErrMismatch, problem, o.KeysDir, o.Dir)
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *pair) check(ledger chain.LedgerID) (problem string) {
	keys := p.keys.state
	data := p.data.state
	switch {
	case keys.Ledger != ledger:
		return fmt.Sprintf("the keys belong to ledger %s, not to %s", keys.Ledger, ledger)
	case data.Ledger != ledger:
		return fmt.Sprintf("the blobs belong to ledger %s, not to %s", data.Ledger, ledger)
	case data.Lease < keys.Lease || p.position() < max(p.keys.mark.Since, keys.Since):
		return "the data is older than the keys"
	case data.Lease > keys.Offer:
		return "the keys are older than the data"
	}
	return ""
}

// advance moves both halves to the next lease. It may be tried again after a failure.
func (p *pair) advance(floor, end chain.BlobNumber, since uint64) error {
	next := p.keys.state
	next.Offer++
	next.Floor, next.End = floor, end
	next.Since = since
	if err := p.keys.write(next); err != nil {
		return err
	}
	if err := p.data.write(pairState{Ledger: next.Ledger, Lease: next.Offer}); err != nil {
		return err
	}
	next.Lease = next.Offer
	return p.keys.write(next)
}

// MarkPosition tells the keys how far the data has come, so that they also refuse an
// older copy of it that was taken during the same lease.
func (k *Keyring) MarkPosition() error {
	_, err := k.pair.keys.WriteAt(pairState{Since: k.pair.position()}.encode(), markSector*sectorSize)
	return err
}

func (p *pair) Close() error { return errors.Join(p.keys.Close(), p.data.Close()) }
