package search

import (
	"bytes"
	"encoding/hex"
	"html"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The unescapers run in this order, each on the result of any before. Each comes
// twice, for a document or a link that is inside another. Unlike a parser, each
// leaves what it cannot read and goes on, since content may be anything.
var unescapers = [...]struct {
	mark     byte
	unescape func(out, content []byte) []byte
}{{'\\', unescapeJSON}, {'\\', unescapeJSON}, {'&', unescapeHTML}, {'&', unescapeHTML}, {'%', unescapeURL}, {'%', unescapeURL}}

func unescapeJSON(out, content []byte) []byte {
	return replace(out, content, '\\', func(out, rest []byte) ([]byte, int) {
		if len(rest) < 2 {
			return out, 0
		}
		if i := strings.IndexByte(`"\/bfnrt`, rest[1]); i >= 0 {
			return append(out, "\"\\/\b\f\n\r\t"[i]), 2
		}
		unit, ok := codeUnit(rest)
		if !ok {
			return out, 0
		}
		if low, ok := codeUnit(rest[6:]); ok && utf16.DecodeRune(unit, low) != utf8.RuneError {
			return utf8.AppendRune(out, utf16.DecodeRune(unit, low)), 12
		}
		return utf8.AppendRune(out, unit), 6
	})
}

func codeUnit(text []byte) (rune, bool) {
	var b [2]byte
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	_, err := hex.Decode(b[:], text[2:6])
	return rune(b[0])<<8 | rune(b[1]), err == nil
}

func unescapeHTML(out, content []byte) []byte {
	return append(out, html.UnescapeString(string(content))...)
}

func unescapeURL(out, content []byte) []byte {
	return replace(out, content, '%', func(out, rest []byte) ([]byte, int) {
		if len(rest) >= 3 {
			if decoded, err := hex.AppendDecode(out, rest[1:3]); err == nil {
				return decoded, 3
			}
		}
		return out, 0
	})
}

// replace copies content to out. At each mark it lets escape append a
// replacement, and say how many bytes that stands for.
func replace(out, content []byte, mark byte, escape func(out, rest []byte) ([]byte, int)) []byte {
	for {
		i := bytes.IndexByte(content, mark)
		if i < 0 {
			return append(out, content...)
		}
		var size int
		out, size = escape(append(out, content[:i]...), content[i:])
		if size == 0 {
			out = append(out, mark)
			size = 1
		}
		content = content[i+size:]
	}
}
