package names

import (
	"math/bits"
	"unicode"
)

// A Sketch says roughly which letters and digits the Words of a name have, so that a search can
// pass over most names without opening them. It would help a guess at the name, so it is never stored.
//
// Gain: with a million subjects, the pages of the row wide that list near spellings take milliseconds, and not seconds.
type Sketch struct {
	// letters has a bit for each letter, and digitPairs for each digit together with the digit before it.
	// Several may share a bit.
	letters, digitPairs uint32
}

// SketchOf returns the sketch of a name.
func SketchOf(name string) Sketch {
	var s Sketch
	var room [64]byte
	var lastDigit rune
	for _, r := range string(AppendWords(room[:0], name)) {
		switch {
		case r == ' ':
		case !unicode.IsDigit(r):
			s.letters |= 1 << (r % 32)
		case lastDigit == 0:
			lastDigit = r
		default:
			s.digitPairs |= 1 << ((10*lastDigit + r) % 32)
			lastDigit = r
		}
	}
	return s
}

// MayHold is false only if a name's letters and digits in a row do not hold those of a part.
func (s Sketch) MayHold(part Sketch) bool {
	return part.letters&^s.letters == 0 && part.digitPairs&^s.digitPairs == 0
}

// MayBeNear is false only if two names differ in their digits, or one has more than a count of letters that the other lacks.
func (s Sketch) MayBeNear(other Sketch, count int) bool {
	lacking := max(bits.OnesCount32(s.letters&^other.letters), bits.OnesCount32(other.letters&^s.letters))
	return s.digitPairs == other.digitPairs && lacking <= count
}
