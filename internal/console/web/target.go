package web

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"unicode"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
)

// maxTargetSize bounds what a session keeps of one text.
const maxTargetSize = 4096

var (
	errNumbers   = BadInput("entry numbers are whole numbers with spaces between them, such as 12 15 40")
	errForgotten = &Stop{Code: http.StatusNotFound, Notice: session.Notice{
		Title: "No longer kept", Text: "A search or a plan lasts only as long as your session, and only the last 32 do. Start it again.",
		Links: []session.Link{{Text: "Search", Address: Path + "entries"}},
	}}
)

// PathTarget returns the target whose id is in the path.
func (r *Request) PathTarget() (session.Target, error) {
	t, kept := r.Recall(r.HTTP.PathValue("target"))
	switch {
	case !kept:
		return t, errForgotten
	case t.Gone != nil:
		return t, &Stop{Notice: *t.Gone, Code: http.StatusOK}
	}
	return t, nil
}

// PostedTarget trims what was typed or pasted. A button sends a ledger's own text, as "exact".
func (r *Request) PostedTarget() (t session.Target, err error) {
	// A form's values are slices of its whole body, which a session should not keep alive.
	t.Kind = session.Kind(strings.Clone(r.Field("kind")))
	text, err := r.PostedText()
	t.Texts = []string{text}
	switch t.Kind {
	case session.BySubject, session.ByStream, session.ByText, session.ByPolicy:
		return t, err
	case session.ByFacts, session.ByRest:
	default:
		return t, BadInput("choose what to look for")
	}
	if err != nil {
		return t, err
	}
	if len(r.Origin()) > maxTargetSize {
		return t, BadInput("the form is not well formed")
	}
	t.Origin = strings.Clone(r.Origin())
	t.Seqs, err = ParseSeqs(text)
	return t, err
}

// PostedText is the text of PostedTarget.
func (r *Request) PostedText() (string, error) {
	text := strings.Clone(cmp.Or(r.form.Get("exact"), r.Field("text")))
	switch {
	case r.form.Get("exact") != "" && r.Field("text") != "":
		return "", BadInput("the form has two texts, so nothing was done")
	case len(text) > maxTargetSize:
		return "", BadInput(fmt.Sprintf("that text is longer than the limit of %s bytes", words.Number(maxTargetSize)))
	case text == "":
		return "", BadInput("the field is empty: type what to look for")
	}
	return text, nil
}

// WithPosted returns a target with those of some fields that the form has.
func (r *Request) WithPosted(t session.Target, fields ...string) (session.Target, error) {
	for _, name := range fields {
		if len(r.Field(name)) > maxKept {
			return t, BadInput(fmt.Sprintf("the %s is longer than the limit of %s", name, words.Size(maxKept)))
		}
		if r.form.Has(name) {
			t = t.With(name, r.Field(name))
		}
	}
	return t, nil
}

// ParseSeqs reads entry numbers as people write them: "12, 15", "#12 #15".
func ParseSeqs(text string) (seqs []uint64, _ error) {
	separates := func(r rune) bool { return r == ';' || r == '#' || unicode.IsSpace(r) }
	for word := range strings.FieldsFuncSeq(text, separates) {
		word = strings.Trim(word, ",")
		// "1,234" is one number to some and two to others, and an erasure is no place to guess.
		if strings.Contains(word, ",") {
			return nil, BadInput("write each number without a thousands separator, and put a space between numbers")
		}
		seq, err := strconv.ParseUint(word, 10, 64)
		if err == nil {
			seqs = append(seqs, seq)
		} else if word != "" {
			return nil, errNumbers
		}
	}
	if len(seqs) == 0 {
		return nil, errNumbers
	}
	return seqs, nil
}
