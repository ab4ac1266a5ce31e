package search

import (
	"encoding/binary"
	"slices"
	"unicode"
	"unicode/utf8"
)

// fold returns content in one letter case, with one kind of space, apostrophe and dash, and without the
// characters that nobody sees. It takes the room of an earlier result. What is not UTF-8 stays as it is.
func fold(room, content []byte) []byte {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	out := slices.Grow(room[:0], len(content))
	for len(content) > 0 {
		for len(content) >= 8 {
			eight := binary.LittleEndian.Uint64(content)
			if eight&highBits != 0 {
				break
			}
			capitals := (eight + (0x80-'A')*ones) &^ (eight + (0x7f-'Z')*ones) & highBits
			out = binary.LittleEndian.AppendUint64(out, eight|capitals>>2)
			content = content[8:]
		}
		for len(content) > 0 && content[0] < utf8.RuneSelf {
			out = append(out, byte(unicode.ToLower(rune(content[0]))))
			content = content[1:]
		}
		r, size := utf8.DecodeRune(content)
		if r == utf8.RuneError {
			out = append(out, content[:size]...)
		} else {
			out = appendFolded(out, r)
		}
		content = content[size:]
	}
	return out
}

// appendFolded takes a character beyond ASCII.
func appendFolded(out []byte, r rune) []byte {
	switch r {
	case 'ß', 'ẞ':
		return append(out, "ss"...)
	case '‘', '’', '‛', 'ʻ', 'ʼ', '´', '′':
		return append(out, '\'')
	case '“', '”', '„':
		return append(out, '"')
	case '‐', '‑', '‒', '–', '—', '―', '−', '־':
		return append(out, '-')
	case '\u00ad', '\u034f', '\u061c', '\u200b', '\u200c', '\u200d', '\u200e', '\u200f', '\u202a', '\u202b', '\u202c',
		'\u202d', '\u202e', '\u2060', '\u2066', '\u2067', '\u2068', '\u2069', '\ufe0e', '\ufe0f', '\ufeff':
		return out // the soft hyphen, the characters of no width, and the marks of direction
	}
	if r >= '！' && r <= '～' {
		r -= '！' - '!' // East Asian keyboards write ASCII in full width
	}
	if unicode.IsSpace(r) {
		return append(out, ' ')
	}
	return utf8.AppendRune(out, unicode.ToLower(unicode.ToUpper(r))) // by way of the capital, ς meets σ and ı meets i
}
