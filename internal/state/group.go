package state

import "encoding/binary"

// Group is entries that are committed together, and the sealed blobs that they bring. A log stores it as:
//
//	4 bytes   the size of the next part, little-endian
//	          the sealed blobs
//	          for each entry, its size in 2 bytes and then the entry
type Group struct {
	Entries [][]byte
	Blobs   [][]byte
}

// Size returns the number of bytes in the group's entries and blobs.
func (g Group) Size() (size int) {
	for _, parts := range [...][][]byte{g.Entries, g.Blobs} {
		for _, part := range parts {
			size += len(part)
		}
	}
	return size
}

// EncodedSize returns how much Append adds.
func (g Group) EncodedSize() int { return 4 + g.Size() + 2*len(g.Entries) }

// Append appends the group as a log stores it.
func (g Group) Append(b []byte) []byte {
	start := len(b)
	b = append(b, 0, 0, 0, 0)
	for _, sealed := range g.Blobs {
		b = append(b, sealed...)
	}
	binary.LittleEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	for _, encoded := range g.Entries {
		b = binary.LittleEndian.AppendUint16(b, uint16(len(encoded)))
		b = append(b, encoded...)
	}
	return b
}

// DecodeGroupAliased returns a group that shares the memory of encoded, and reports whether that holds one.
func DecodeGroupAliased(encoded []byte) (Group, bool) {
	if len(encoded) < 4 || int(binary.LittleEndian.Uint32(encoded)) > len(encoded)-4 {
		return Group{}, false
	}
	split := 4 + int(binary.LittleEndian.Uint32(encoded))
	g := Group{Blobs: [][]byte{encoded[4:split]}}
	for rest := encoded[split:]; len(rest) > 0; {
		if len(rest) < 2 || int(binary.LittleEndian.Uint16(rest)) > len(rest)-2 {
			return Group{}, false
		}
		end := 2 + int(binary.LittleEndian.Uint16(rest))
		g.Entries = append(g.Entries, rest[2:end:end])
		rest = rest[end:]
	}
	return g, len(g.Entries) > 0
}
