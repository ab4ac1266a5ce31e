package names

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Words is a name as it may stand in an id or a stream's name: its words of letters and digits,
// in one case, without accents, and with a space between them.
type Words []byte

// AppendWords appends the Words of a name to room.
func AppendWords(room []byte, name string) Words {
	start := len(room)
	afterWord := false
	for _, r := range bare(name) {
		if !isWordRune(r) {
			afterWord = len(room) > start
			continue
		}
		if afterWord {
			room = append(room, ' ')
			afterWord = false
		}
		room = utf8.AppendRune(room, lower(r))
	}
	return room
}

// IsShort reports whether a name is so short that texts hold it by chance:
// under three letters, or under four digits. Two Chinese characters are a name.
func (w Words) IsShort() bool {
	first, _ := utf8.DecodeRune(w)
	count := utf8.RuneCount(w) - bytes.Count(w, []byte{' '})
	switch {
	case !bytes.ContainsFunc(w, unicode.IsLetter):
		return count < 4
	case IsUnspaced(first):
		return count < 2
	}
	return count < 3
}

// In reports whether a text holds the name as whole words, in any case and with any separators or none.
// So "Eve Hart" is in "user-eve_hart" and in "EVEHART", and "4711" is not in "loan-47110".
func (w Words) In(text string) bool { return w.in(text, false) }

// InCompound is In, but a word also ends where letters meet digits or a capital follows, as in "user4711" and "userEveHart".
func (w Words) InCompound(text string) bool { return w.in(text, true) }

func (w Words) in(text string, compound bool) bool {
	if len(w) == 0 {
		return false
	}
	text = bare(text)
	first, _ := utf8.DecodeRune(w)
	previous := ' '
	for i, r := range text {
		if lower(r) == first && !joined(previous, r, compound) && w.begins(text[i:], compound) {
			return true
		}
		previous = r
	}
	return false
}

// begins reports whether a text's first words are the name.
func (w Words) begins(text string, compound bool) bool {
	var previous rune
	for _, r := range text {
		if len(w) == 0 {
			return !joined(previous, r, compound)
		}
		previous = r
		if w[0] == ' ' {
			if !isWordRune(r) {
				continue
			}
			w = w[1:]
		}
		want, size := utf8.DecodeRune(w)
		if lower(r) != want {
			return false
		}
		w = w[size:]
	}
	return len(w) == 0
}

// joined reports whether two neighbours are of one word.
func joined(a, b rune, compound bool) bool {
	if !isWordRune(a) || !isWordRune(b) || IsUnspaced(a) || IsUnspaced(b) {
		return false
	}
	return !compound || unicode.IsDigit(a) == unicode.IsDigit(b) && (!unicode.IsLower(a) || !unicode.IsUpper(b))
}

// IsUnspaced reports whether a letter is of a script that writes no spaces between words, or none before endings.
func IsUnspaced(r rune) bool {
	return r >= 0x0e00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan)
}

func isWordRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && unicode.IsMark(r)
}

func lower(r rune) rune {
	if r < 'A' || 'a' <= r && r <= 'z' {
		return r
	}
	return unicode.ToLower(unicode.ToUpper(r))
}

// bare returns a text without the accents of European scripts, which ids often drop.
func bare(text string) string {
	if isASCII(text) {
		return text
	}
	unaccented := strings.Map(func(r rune) rune {
		if r >= 0x300 && r <= 0x36f {
			return -1
		}
		return r
	}, norm.NFD.String(text))
	return norm.NFC.String(strings.ReplaceAll(unaccented, "ß", "ss"))
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
