package console

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// maxTargetSize bounds what a session keeps of one target.
const maxTargetSize = 4096

// A target is what somebody searches for, holds or means to erase.
type target struct {
	ID                string
	Kind              targetKind
	Text              string
	Cascade, SkipHeld bool
	// Origin is the one that the numbers of byFacts came with.
	Origin string
}

type targetKind string

const (
	bySubject targetKind = "subject"
	byStream  targetKind = "stream"
	byFacts   targetKind = "facts"
	byText    targetKind = "text"
	byPolicy  targetKind = "policy"
)

// postedTarget trims what was typed or pasted. A button sends a ledger's own text, as "exact".
func (v *visit) postedTarget() (target, error) {
	t := target{
		Kind: targetKind(v.Field("kind")), Text: cmp.Or(v.r.PostFormValue("exact"), v.Field("text")),
		Cascade: v.Field("cascade") != "", SkipHeld: v.Field("skip_held") != "",
	}
	switch t.Kind {
	case bySubject, byStream, byFacts, byText, byPolicy:
	default:
		return t, badInput("choose what to look for")
	}
	if v.r.PostFormValue("exact") != "" && v.Field("text") != "" {
		return t, badInput("the form has two texts, so nothing was done")
	}
	if t.Kind == byFacts {
		t.Origin = strings.Clone(v.origin())
	}
	if len(t.Text) > maxTargetSize || len(t.Origin) > maxTargetSize {
		return t, badInput(fmt.Sprintf("that text is longer than the limit of %s bytes", number(maxTargetSize)))
	}
	if t.Text == "" {
		return t, badInput("the field is empty: type what to look for")
	}
	// A form's values are slices of its whole body, which a session should not keep alive.
	t.Kind, t.Text = targetKind(strings.Clone(string(t.Kind))), strings.Clone(t.Text)
	return t, nil
}

// of returns the text if the target is of a kind, to fill a request's field of that name.
func (t target) of(kind targetKind) string {
	if t.Kind != kind {
		return ""
	}
	return t.Text
}

// seqs reads entry numbers as people write them: "12, 15", "#12 #15".
func (t target) seqs() (seqs []uint64, _ error) {
	separates := func(r rune) bool { return r == ';' || r == '#' || unicode.IsSpace(r) }
	for word := range strings.FieldsFuncSeq(t.of(byFacts), separates) {
		word = strings.Trim(word, ",")
		// "1,234" is one number to some and two to others, and an erasure is no place to guess.
		if strings.Contains(word, ",") {
			return nil, badInput("write each number without a thousands separator, and put a space between numbers")
		}
		seq, err := strconv.ParseUint(word, 10, 64)
		if err == nil {
			seqs = append(seqs, seq)
		} else if word != "" {
			return nil, errNumbers
		}
	}
	if t.Kind == byFacts && len(seqs) == 0 {
		return nil, errNumbers
	}
	return seqs, nil
}

var errNumbers = badInput("entry numbers are whole numbers with spaces between them, such as 12 15 40")
