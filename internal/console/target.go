package console

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxTargetSize bounds what a session keeps of one target.
const maxTargetSize = 4096

// A target is what somebody searches for, holds or means to erase.
type target struct {
	ID                string
	Kind              targetKind
	Text              string
	Cascade, SkipHeld bool
	// Spellings and Others are the answers to the questions of a plan.
	Spellings, Others lacunav1.Answer
	// Seqs are the numbers in the text of byFacts, and Origin is the one that they came with.
	Seqs   []uint64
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

var answers = map[string]lacunav1.Answer{"take": lacunav1.Answer_ANSWER_TAKE, "leave": lacunav1.Answer_ANSWER_LEAVE}

// Choices returns the fields that carry the target's choices into a form, but for the one that the form makes anew.
func (t target) Choices(except string) map[string]string {
	choices := map[string]string{}
	if t.Cascade {
		choices["cascade"] = "on"
	}
	if t.SkipHeld {
		choices["skip_held"] = "on"
	}
	for word, answer := range answers {
		if t.Spellings == answer {
			choices["spellings"] = word
		}
		if t.Others == answer {
			choices["others"] = word
		}
	}
	delete(choices, except)
	return choices
}

// postedTarget trims what was typed or pasted. A button sends a ledger's own text, as "exact".
func (r *pageRequest) postedTarget() (target, error) {
	t := target{
		Kind: targetKind(r.Field("kind")), Text: cmp.Or(r.request.PostFormValue("exact"), r.Field("text")),
		Cascade: r.Field("cascade") != "", SkipHeld: r.Field("skip_held") != "",
		Spellings: answers[r.Field("spellings")], Others: answers[r.Field("others")],
	}
	switch t.Kind {
	case bySubject, byStream, byFacts, byText, byPolicy:
	default:
		return t, badInput("choose what to look for")
	}
	if r.request.PostFormValue("exact") != "" && r.Field("text") != "" {
		return t, badInput("the form has two texts, so nothing was done")
	}
	if t.Kind == byFacts {
		t.Origin = strings.Clone(r.origin())
	}
	if len(t.Text) > maxTargetSize || len(t.Origin) > maxTargetSize {
		return t, badInput(fmt.Sprintf("that text is longer than the limit of %s bytes", number(maxTargetSize)))
	}
	if t.Text == "" {
		return t, badInput("the field is empty: type what to look for")
	}
	// A form's values are slices of its whole body, which a session should not keep alive.
	t.Kind = targetKind(strings.Clone(string(t.Kind)))
	t.Text = strings.Clone(t.Text)
	var err error
	t.Seqs, err = t.parseSeqs()
	return t, err
}

// of returns the text if the target is of a kind, to fill a request's field of that name.
func (t target) of(kind targetKind) string {
	if t.Kind != kind {
		return ""
	}
	return t.Text
}

// parseSeqs reads entry numbers as people write them: "12, 15", "#12 #15".
func (t target) parseSeqs() (seqs []uint64, _ error) {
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
