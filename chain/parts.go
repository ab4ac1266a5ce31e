package chain

import (
	"bytes"
	"errors"
	"slices"

	"github.com/zeebo/blake3"
)

// A payload with personal fields is stored in pieces, each a blob of its own:
//
//	remainder   the payload, with a CutMark and the index of a part in place of each personal value
//	part        one subject's values in the order that they stood, with a CutMark between them
//
// So the remainder shows where a value was and whose, and nothing of its length.

// CutMark is a byte that no JSON text holds.
const CutMark = 0

// ErrPieces reports a remainder and parts that do not fit together.
var ErrPieces = errors.New("the parts do not fit the remainder")

// PersonalPart is the values that were cut out of a payload for one subject.
type PersonalPart struct {
	// Subject is her index among the fact's subjects.
	Subject int
	Blob    BlobRef
}

// HasParts reports whether the payload is stored in pieces.
func (f *Fact) HasParts() bool { return len(f.Parts) > 0 }

// StoredPayload returns the blob that holds the payload, or its remainder if it has parts.
func (f *Fact) StoredPayload() BlobRef {
	stored := f.Payload
	if f.HasParts() {
		stored.Claim = f.Remainder
	}
	return stored
}

// WholeSalt returns the salt of a payload's claim from those of its remainder and its parts, in that order.
// It is lost with any one of them.
func WholeSalt(pieces []Salt) Salt {
	var room [4 * len(Salt{})]byte
	copy(room[:], "lacuna/2 whole")
	text := room[:len(Salt{})]
	for _, salt := range pieces {
		text = append(text, salt[:]...)
	}
	return blake3.Sum256(text)
}

// Gap is a value that [Join] left out.
type Gap struct {
	// Offset is where the `null` that stands for it begins.
	Offset int
	// Part is the index of the part that had it.
	Part int
}

// Join puts a payload together. It writes `null` for each value of a part that is nil.
func Join(remainder []byte, parts [][]byte) (payload []byte, gaps []Gap, _ error) {
	size := len(remainder)
	for _, part := range parts {
		size += len(part)
	}
	payload = make([]byte, 0, size)
	unused := slices.Clone(parts)
	for {
		before, after, marked := bytes.Cut(remainder, []byte{CutMark})
		payload = append(payload, before...)
		if !marked {
			break
		}
		if len(after) == 0 || int(after[0]) >= len(parts) {
			return nil, nil, ErrPieces
		}
		i := int(after[0])
		remainder = after[1:]
		if parts[i] == nil {
			gaps = append(gaps, Gap{Offset: len(payload), Part: i})
			payload = append(payload, "null"...)
			continue
		}
		var value []byte
		value, unused[i], _ = bytes.Cut(unused[i], []byte{CutMark})
		if len(value) == 0 {
			return nil, nil, ErrPieces
		}
		payload = append(payload, value...)
	}
	// Cut leaves nil only after a part's last value.
	if slices.ContainsFunc(unused, func(rest []byte) bool { return rest != nil }) {
		return nil, nil, ErrPieces
	}
	return payload, gaps, nil
}
