// Package search finds a text in the content and names of retained facts. It
// opens every blob, since an index of clear text would outlive an erasure.
package search

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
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

// Text is a text to look for, or any of several. It matches in any letter case, with its accents composed or apart,
// with any white space between its words, with any kind of apostrophe or dash, and where JSON, HTML or a URL escapes it.
// It belongs to one goroutine.
type Text struct {
	phrases []phrase
	// size is that of the longest phrase.
	size int
	// large says of the large shared blobs that it or any clone has read how they hold it.
	large *state.Cache[chain.BlobNumber, Match]
	// byWord is set for a [Set], and has the phrases by their longest run. found, if set, is told of each that matches.
	byWord map[string][]int
	found  func(place int)
	tried  []int

	folded, window []byte
	unescaped      [len(unescapers)][]byte
}

// NewText returns the text of a request's field, or why it cannot be looked for.
func NewText(field, text string) (*Text, error) {
	switch {
	case len(text) > lacunav1.MaxSearchSize:
		return nil, chain.OverLimit(field, len(text), lacunav1.MaxSearchSize, "bytes")
	case !utf8.ValidString(text):
		return nil, fault.Invalid(field, "is not valid UTF-8")
	case len(bytes.TrimSpace(fold(nil, []byte(text)))) == 0:
		return nil, fault.Invalid(field, "is empty or blank")
	}
	return newText(text), nil
}

// Name returns the Text of a name, which is valid already. White space at its ends is no part of it.
func Name(name string) *Text { return newText(cmp.Or(strings.TrimSpace(name), name)) }

func newText(text string) *Text {
	forms := [][]byte{fold(nil, []byte(text))}
	for _, form := range [...]norm.Form{norm.NFC, norm.NFD} {
		if other := form.String(text); other != text {
			forms = append(forms, fold(nil, []byte(other)))
		}
	}
	slices.SortFunc(forms, bytes.Compare)
	t := Any()
	for _, form := range slices.CompactFunc(forms, bytes.Equal) {
		if len(form) > 0 {
			t.phrases = append(t.phrases, newPhrase(form))
			t.size = max(t.size, len(form))
		}
	}
	return t
}

// Any returns a Text that matches as the best of some texts does, such as all the names of one person.
func Any(texts ...*Text) *Text {
	t := &Text{large: &state.Cache[chain.BlobNumber, Match]{Limit: maxRemembered}}
	for _, text := range texts {
		t.phrases = append(t.phrases, text.phrases...)
		t.size = max(t.size, text.size)
	}
	return t
}

func (t *Text) clone() *Text {
	return &Text{phrases: t.phrases, size: t.size, large: t.large, byWord: t.byWord}
}

// In reports whether content holds the text, even inside a word.
func (t *Text) In(content []byte) bool { return t.Match(content) != NoMatch }

// WordIn reports whether content holds the text as whole words.
func (t *Text) WordIn(content []byte) bool { return t.Match(content) == WholeWords }

// Match says how content holds the text.
func (t *Text) Match(content []byte) Match { return t.matchFrom(0, content, margins{}) }

// matchFrom looks before and after each unescaping, since the text itself may look like an escape.
// What is unescaped furthest decides: "Ren" is no word of `Ren\u00e9e`, though a backslash follows it.
func (t *Text) matchFrom(first int, content []byte, unsure margins) Match {
	for i := first; i < len(unescapers); i++ {
		u := unescapers[i]
		tried := i > first && u.mark == unescapers[i-1].mark
		if tried || bytes.IndexByte(content, u.mark) < 0 {
			continue
		}
		t.unescaped[i] = u.unescape(t.unescaped[i][:0], content)
		if bytes.Equal(t.unescaped[i], content) {
			continue
		}
		if match := t.matchFrom(i+1, t.unescaped[i], unsure); match != NoMatch {
			return match
		}
	}
	t.folded = fold(t.folded, content)
	if t.byWord != nil {
		return t.matchSet(unsure)
	}
	best := NoMatch
	for i := 0; i < len(t.phrases) && best != WholeWords; i++ {
		best = max(best, t.phrases[i].in(t.folded, unsure))
	}
	return best
}

// InStream is Match for content of any size, in flat memory. With an error, it says what came before that.
//
// A match near a window's edge does not count as whole words. The windows overlap so far that one of them has it clear of both edges.
func (t *Text) InStream(r io.Reader) (Match, error) {
	overlap := maxGrowth * (t.size + 2*maxGrowth)
	if t.window == nil {
		t.window = make([]byte, overlap+windowSize)
	}
	best := NoMatch
	unsure := margins{end: maxGrowth}
	for n := 0; ; {
		var err error
		for n < len(t.window) && err == nil { // io.ReadFull would pass a cut-off blob as ended
			var read int
			read, err = r.Read(t.window[n:])
			n += read
		}
		ended := errors.Is(err, io.EOF)
		if ended {
			unsure.end = 0
		}
		best = max(best, t.matchFrom(0, t.window[:n], unsure))
		if best == WholeWords || ended {
			return best, nil
		}
		if err != nil {
			return best, err
		}
		n = keepEnd(t.window, overlap)
		if n == overlap {
			unsure.start = maxGrowth
		}
	}
}

// keepEnd moves up to so many bytes from a window's end to its start, and returns how many.
// It keeps one byte of each run of white space, since no run is too long to stand between two words.
func keepEnd(window []byte, limit int) int {
	start := len(window) - 1
	for i := start - 1; i >= 0 && len(window)-start < limit; i-- {
		if !isSpace(window[i]) || !isSpace(window[start]) {
			start--
			window[start] = window[i]
		}
	}
	return copy(window, window[start:])
}
