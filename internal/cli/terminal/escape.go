package terminal

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// steers reports whether a terminal would act on r, or let it reorder the text around it.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Safe escapes whatever in users' text could steer a terminal or forge a line.
func Safe(text string) string { return escape(text, steers) }

// SafeLines is [Safe] for text of several lines: it keeps line feeds and tabs.
func SafeLines(text string) string {
	return escape(text, func(r rune) bool { return r != '\n' && r != '\t' && steers(r) })
}

func escape(text string, unsafe func(rune) bool) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; unsafe(r) || !utf8.ValidString(char) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(char), `"`))
		} else {
			b.WriteString(char)
		}
		text = text[size:]
	}
	return b.String()
}

// safeText is [SafeLines] for a stream.
type safeText struct{ transform.NopResetter }

func (safeText) Transform(dst, src []byte, atEOF bool) (written, read int, _ error) {
	for read < len(src) {
		if !atEOF && (!utf8.FullRune(src[read:]) || string(src[read:]) == "\r") {
			return written, read, transform.ErrShortSrc
		}
		_, size := utf8.DecodeRune(src[read:])
		text := SafeLines(string(src[read : read+size]))
		if bytes.HasPrefix(src[read:], []byte("\r\n")) {
			text = "\r"
		}
		if written+len(text) > len(dst) {
			return written, read, transform.ErrShortDst
		}
		written += copy(dst[written:], text)
		read += size
	}
	return written, read, nil
}
