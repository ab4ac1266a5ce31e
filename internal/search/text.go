// Package search finds a text in the content and names of retained facts. It
// opens every blob, since an index of clear text would outlive an erasure.
package search

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	windowSize = 1 << 20
	// maxGrowth is how many bytes of content one byte of a text can become, escapes within escapes included.
	maxGrowth = 64
)

// Text is a text to look for. It matches in any letter case, with its accents
// composed or apart, and where JSON, HTML or a URL escapes it.
// It belongs to one goroutine.
type Text struct {
	forms [][]byte
	// large says of the large shared blobs that it or any clone has read whether they hold it.
	large *state.Cache[chain.BlobNumber, bool]

	folded, window []byte
	unescaped      [len(unescapers)][]byte
}

// NewText returns the text of a request's field, or why it cannot be looked for.
func NewText(field, text string) (*Text, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return nil, fault.Invalid(field, "is empty or blank")
	case len(text) > lacunav1.MaxSearchSize:
		return nil, chain.OverLimit(field, len(text), lacunav1.MaxSearchSize, "bytes")
	case !utf8.ValidString(text):
		return nil, fault.Invalid(field, "is not valid UTF-8")
	}
	return Name(text), nil
}

// Name returns the Text of a name, which is valid already.
func Name(name string) *Text {
	forms := [][]byte{fold(nil, norm.NFC.Bytes([]byte(name))), fold(nil, norm.NFD.Bytes([]byte(name))), fold(nil, []byte(name))}
	slices.SortFunc(forms, bytes.Compare)
	return &Text{forms: slices.CompactFunc(forms, bytes.Equal), large: &state.Cache[chain.BlobNumber, bool]{Limit: maxRemembered}}
}

func (t *Text) clone() *Text { return &Text{forms: t.forms, large: t.large} }

// In reports whether content holds the text.
func (t *Text) In(content []byte) bool { return t.inSpellingsFrom(0, content, bytes.Contains) }

// WordIn is In, but for a text that is only a piece of a longer word or number, as "al" is of "legal".
func (t *Text) WordIn(content []byte) bool { return t.inSpellingsFrom(0, content, containsWord) }

// inSpellingsFrom looks before and after each unescaping, since the text itself may look like an escape.
func (t *Text) inSpellingsFrom(first int, content []byte, contains func(content, form []byte) bool) bool {
	t.folded = fold(t.folded, content)
	if slices.ContainsFunc(t.forms, func(form []byte) bool { return contains(t.folded, form) }) {
		return true
	}
	for i := first; i < len(unescapers); i++ {
		u := unescapers[i]
		if tried := i > first && u.mark == unescapers[i-1].mark; tried || bytes.IndexByte(content, u.mark) < 0 {
			continue
		}
		t.unescaped[i] = u.unescape(t.unescaped[i][:0], content)
		if !bytes.Equal(t.unescaped[i], content) && t.inSpellingsFrom(i+1, t.unescaped[i], contains) {
			return true
		}
	}
	return false
}

// InStream is In for content of any size, in flat memory.
func (t *Text) InStream(r io.Reader) (bool, error) {
	overlap := maxGrowth * len(slices.MaxFunc(t.forms, func(a, b []byte) int { return len(a) - len(b) }))
	if t.window == nil {
		t.window = make([]byte, overlap+windowSize)
	}
	for kept := 0; ; kept = copy(t.window, t.window[windowSize:]) {
		n := kept
		var err error
		for n < len(t.window) && err == nil { // io.ReadFull would pass a cut-off blob as ended
			var read int
			read, err = r.Read(t.window[n:])
			n += read
		}
		if t.In(t.window[:n]) {
			return true, nil
		}
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
}

// fold returns content in one letter case, in the room of an earlier result.
// What is not UTF-8 stays as it is.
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
		r, size := utf8.DecodeRune(content)
		switch r {
		case utf8.RuneError:
			out = append(out, content[:size]...)
		case 'ß', 'ẞ':
			out = append(out, "ss"...)
		default:
			out = utf8.AppendRune(out, unicode.ToLower(unicode.ToUpper(r))) // by way of the capital, ς meets σ and ı meets i
		}
		content = content[size:]
	}
	return out
}

func containsWord(content, word []byte) bool {
	first, _ := utf8.DecodeRune(word)
	last, _ := utf8.DecodeLastRune(word)
	for at := 0; ; at++ {
		i := bytes.Index(content[at:], word)
		if i < 0 {
			return false
		}
		at += i
		before, _ := utf8.DecodeLastRune(content[:at])
		after, _ := utf8.DecodeRune(content[at+len(word):])
		if !joined(before, first) && !joined(last, after) {
			return true
		}
	}
}

// joined reports whether two neighbours are of one word or number. Scripts without letter case may write no spaces.
func joined(a, b rune) bool {
	return unicode.IsLower(a) && unicode.IsLower(b) || unicode.IsDigit(a) && unicode.IsDigit(b)
}
