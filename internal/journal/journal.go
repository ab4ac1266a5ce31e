// Package journal makes a group of entries durable with one write and one sync.
//
// It fills two files in turn. They are overwritten rather than appended to,
// since that spares the sync a change of metadata, and one is reused once
// everything in it has been released. Each frame starts on a 512-byte boundary:
//
//	first   8 bytes   the seq of its first entry
//	next    8 bytes   the seq after its last
//	length  4 bytes   of the body
//	crc     4 bytes   CRC-32C of the body
//	check   4 bytes   CRC-32C of the ledger's id, the frame's offset and the above
//	body
package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

const (
	// HeaderSize is the room that a frame leaves before its body.
	HeaderSize = 28
	// RestingSize is the size of a file of an idle journal.
	RestingSize = 256 << 10

	alignment = 512
	turnSize  = 8 << 20 // a file is left for the other once it holds this much
	growStep  = 1 << 20
)

var (
	fileNames  = [2]string{"journal.0", "journal.1"}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Frame is one write of the journal. It holds the entries from First up to Next.
type Frame struct {
	First, Next chain.Seq
	// Bytes are HeaderSize bytes that belong to the journal, and then the body.
	Bytes []byte
}

// Body returns what the frame holds.
func (r Frame) Body() []byte { return r.Bytes[HeaderSize:] }

// Journal belongs to one goroutine at a time, but for Release.
type Journal struct {
	ledger   chain.LedgerID
	files    [2]file
	current  int
	released atomic.Uint64
}

type file struct {
	*durable.File
	size int64     // how much is allocated
	end  int64     // where the next frame goes
	next chain.Seq // the seq after the last entry that it holds
}

// Create makes an empty journal in dir.
func Create(disk durable.Disk, dir string) error {
	for _, name := range fileNames {
		if err := disk.WriteFile(filepath.Join(dir, name), nil); err != nil {
			return err
		}
	}
	return nil
}

// Turn moves on to the other file if it is time to. Call it between frames.
func (j *Journal) Turn() {
	other := &j.files[1-j.current]
	if j.files[j.current].end >= turnSize && other.next <= chain.Seq(j.released.Load()) {
		j.current = 1 - j.current
		other.end = 0
	}
}

// Reserve allocates room for a frame of up to size bytes, so that a full disk
// is met while the entries can still be refused.
func (j *Journal) Reserve(size int) error {
	f := &j.files[j.current]
	need := f.end + align(int64(size))
	if need <= f.size {
		return nil
	}
	grown := need + min(need, growStep)
	if err := f.Zero(f.size, grown-f.size); err != nil {
		return errors.Join(err, f.Truncate(f.size))
	}
	f.size = grown
	return nil
}

// Append writes a frame and syncs it. After a failure the frame may or may
// not be on disk, and nothing else may be appended before it is appended again.
func (j *Journal) Append(r Frame) error {
	f := &j.files[j.current]
	binary.LittleEndian.PutUint64(r.Bytes, uint64(r.First))
	binary.LittleEndian.PutUint64(r.Bytes[8:], uint64(r.Next))
	binary.LittleEndian.PutUint32(r.Bytes[16:], uint32(len(r.Body())))
	binary.LittleEndian.PutUint32(r.Bytes[20:], crc32.Checksum(r.Body(), castagnoli))
	binary.LittleEndian.PutUint32(r.Bytes[24:], j.check(r.Bytes, f.end))
	if _, err := f.WriteAt(r.Bytes, f.end); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	f.end += align(int64(len(r.Bytes)))
	f.size = max(f.size, f.end)
	f.next = r.Next
	return nil
}

func (j *Journal) check(header []byte, offset int64) uint32 {
	var b [16 + 8 + 24]byte
	copy(b[:], j.ledger[:])
	binary.LittleEndian.PutUint64(b[16:], uint64(offset))
	copy(b[24:], header)
	return crc32.Checksum(b[:], castagnoli)
}

// Release says that the entries before next are durable elsewhere.
func (j *Journal) Release(next chain.Seq) { j.released.Store(uint64(next)) }

// Rest gives back the room of a journal that holds nothing unreleased, and
// wipes the sealed bytes of the frames that it held.
func (j *Journal) Rest() error {
	if max(j.files[0].next, j.files[1].next) > chain.Seq(j.released.Load()) {
		return nil
	}
	j.current = 0
	for i, keep := range []int64{RestingSize, 0} {
		f := &j.files[i]
		f.size = min(f.size, keep)
		f.end = 0
		if err := errors.Join(f.Truncate(f.size), f.Zero(0, f.size)); err != nil {
			return err
		}
	}
	return nil
}

// Close does not sync: every frame already is.
func (j *Journal) Close() (err error) {
	for _, f := range j.files {
		if f.File != nil {
			err = errors.Join(err, f.Close())
		}
	}
	return err
}

func align(n int64) int64 { return (n + alignment - 1) / alignment * alignment }
