package ledger

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/journal"
)

// The body of a group's journal record is:
//
//	4 bytes   the size of the next part, little-endian
//	          the sealed records of the group's blobs
//	          for each entry, its size in 2 bytes and then the entry

// joinGroup returns a frame for the journal. Each of entries is framed already.
func joinGroup(blobs [][]byte, entries []byte) []byte {
	size := 0
	for _, records := range blobs {
		size += len(records)
	}
	start := binary.LittleEndian.AppendUint32(make([]byte, journal.HeaderSize, journal.HeaderSize+4), uint32(size))
	return bytes.Join(slices.Concat([][]byte{start}, blobs, [][]byte{entries}), nil) // which alone does not clear the memory first
}

func splitGroup(r journal.Record) (entries [][]byte, blobs []byte, ok bool) {
	body := r.Body()
	if len(body) < 4 || int(binary.LittleEndian.Uint32(body)) > len(body)-4 {
		return nil, nil, false
	}
	end := 4 + int(binary.LittleEndian.Uint32(body))
	entries, ok = splitEntries(body[end:], int(min(uint64(r.Next-r.First), uint64(len(body)))))
	return entries, body[4:end], ok && len(entries) == int(r.Next-r.First)
}

func splitEntries(b []byte, expected int) (entries [][]byte, ok bool) {
	entries = make([][]byte, 0, expected)
	for len(b) >= 2 {
		end := 2 + int(binary.LittleEndian.Uint16(b))
		if end > len(b) {
			break
		}
		entries, b = append(entries, b[2:end:end]), b[end:]
	}
	return entries, len(b) == 0
}
