// Package view makes a stored view safe to show in a frame, and says what that leaves out. It does no I/O.
package view

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

const (
	// MaxSize is the largest view that is shown.
	MaxSize = 16 << 20
	// Policy holds wherever a view is opened. Its sandbox forbids scripts, forms, pop-ups and refreshes. The view
	// keeps the console's origin, so that the page around it can measure it; with no script, it can do nothing with that.
	Policy = "sandbox allow-same-origin; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; " +
		"form-action 'none'; base-uri 'none'; frame-ancestors 'self'"

	plainText = "text/plain; charset=utf-8"
)

// Kind is how a view is shown.
type Kind string

// A view that is none of the others has the kind Unknown, and is not shown.
const (
	Page    Kind = "page"
	Picture Kind = "picture"
	Text    Kind = "text"
	Unknown Kind = "unknown"
)

// Shown is a view as a browser is to get it.
type Shown struct {
	Kind      Kind
	MediaType string
	Data      []byte
	// Encoding is the name of the one that the text was read in, unless that is UTF-8.
	Encoding string
	LeftOut  LeftOut
}

// LeftOut counts what a page has and its frame does not.
type LeftOut struct {
	Scripts uint64
	// Frames counts embedded pages, documents and players.
	Frames uint64
	// Pictures and Styles are those that the page would load from elsewhere.
	Pictures, Styles uint64
}

// Show goes by the bytes, since a view has no media type of its own.
func Show(data []byte) Shown {
	sniffed := http.DetectContentType(data)
	switch {
	case strings.HasPrefix(sniffed, "image/"):
		return Shown{Kind: Picture, MediaType: sniffed, Data: data}
	case !strings.HasPrefix(sniffed, "text/"):
		return Shown{Kind: Unknown, MediaType: plainText, Data: []byte("This view is not a web page, a picture or text. Download it to see it.")}
	}
	shown := Source(data)
	if isMarkup(shown.Data) {
		shown.Kind = Page
		shown.MediaType = "text/html; charset=utf-8"
		shown.Data = disarm(shown.Data, &shown.LeftOut, 0)
	}
	return shown
}

// Source shows a view as plain text, whatever it holds.
func Source(data []byte) Shown {
	shown := Shown{Kind: Text, MediaType: plainText, Data: data}
	if !utf8.Valid(data) {
		// This goes by a byte order mark, then by what the page declares, and otherwise takes windows-1252, as browsers do.
		encoding, name, _ := charset.DetermineEncoding(data, "")
		shown.Data, _ = encoding.NewDecoder().Bytes(data) // a decoder replaces what it cannot read
		if name != "utf-8" {
			shown.Encoding = name
		}
	}
	shown.Data = bytes.TrimPrefix(shown.Data, []byte("\uFEFF"))
	return shown
}

func isMarkup(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")) }

var extensions = map[string]string{
	"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp", "image/bmp": "bmp",
	"application/pdf": "pdf", "application/zip": "zip", "application/x-gzip": "gz",
}

// Extension names the kind of a file by its first bytes. It is one of a few, so no writer can have a program downloaded as one.
func Extension(start []byte) string {
	sniffed := http.DetectContentType(start)
	if known := extensions[sniffed]; known != "" {
		return known
	}
	if !strings.HasPrefix(sniffed, "text/") {
		return "bin"
	}
	text := bytes.TrimSpace(Source(start).Data)
	opening := bytes.ToLower(text[:min(len(text), 1024)])
	switch {
	case !isMarkup(text) && beginsAsJSON(text):
		return "json"
	case !isMarkup(text):
		return "txt"
	case bytes.Contains(opening, []byte("<html")) || bytes.Contains(opening, []byte("<!doctype html")):
		return "html"
	case bytes.HasPrefix(opening, []byte("<svg")) || bytes.HasPrefix(opening, []byte("<?xml")) && bytes.Contains(opening, []byte("<svg")):
		return "svg"
	case bytes.HasPrefix(opening, []byte("<?xml")):
		return "xml"
	}
	return "html"
}

// beginsAsJSON looks at the first two tokens, since the text may be only the start of a file.
func beginsAsJSON(text []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	first, _ := tokens.Token()
	_, isNested := first.(json.Delim)
	_, err := tokens.Token()
	return isNested && err == nil
}
