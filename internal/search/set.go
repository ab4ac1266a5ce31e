package search

import (
	"io"
	"iter"
	"slices"
	"unicode"
	"unicode/utf8"
)

// A Set is many texts that are looked for together, and only as whole words.
// Its work follows the content, and hardly the number of texts. It belongs to one goroutine.
type Set struct{ *Text }

// NewSet returns the set of some texts, which are valid already. One without a letter or a digit is never found.
func NewSet(texts []string) Set {
	t := Any()
	t.byWord = map[string][]int{}
	for place, text := range texts {
		one := Name(text)
		t.size = max(t.size, one.size)
		for _, p := range one.phrases {
			p.place = place
			key := string(p.longestRun())
			t.byWord[key] = append(t.byWord[key], len(t.phrases))
			t.phrases = append(t.phrases, p)
		}
	}
	return Set{t}
}

// Which returns the places of the texts that content holds, ascending.
func (s Set) Which(content []byte) []int {
	return s.collect(func() { s.Match(content) })
}

// WhichInStream is Which for content of any size. With an error, it says what came before that.
func (s Set) WhichInStream(r io.Reader) (places []int, err error) {
	places = s.collect(func() { _, err = s.InStream(r) })
	return places, err
}

func (s Set) collect(search func()) (places []int) {
	s.found = func(place int) {
		if i, known := slices.BinarySearch(places, place); !known {
			places = slices.Insert(places, i, place)
		}
	}
	search()
	s.found = nil
	return places
}

// matchSet tries each phrase whose longest run the folded content has. While matches are collected, it never ends a search.
func (t *Text) matchSet(unsure margins) Match {
	t.tried = t.tried[:0]
	for run := range runsOf(t.folded) {
		candidates := t.byWord[string(run)]
		if len(candidates) == 0 || slices.Contains(t.tried, candidates[0]) {
			continue
		}
		t.tried = append(t.tried, candidates[0])
		for _, i := range candidates {
			if t.phrases[i].in(t.folded, unsure) != WholeWords {
				continue
			}
			if t.found == nil {
				return WholeWords
			}
			t.found(t.phrases[i].place)
		}
	}
	return NoMatch
}

func (p *phrase) longestRun() (longest []byte) {
	for _, word := range p.words {
		for run := range runsOf(word) {
			if len(run) > len(longest) {
				longest = run
			}
		}
	}
	return longest
}

// runsOf yields the stretches of letters, and of digits, that [joined] holds together.
// So content that has a phrase as whole words has each run of that phrase.
func runsOf(folded []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for at := 0; at < len(folded); {
			first, size := utf8.DecodeRune(folded[at:])
			start := at
			at += size
			if !unicode.IsLetter(first) && !unicode.IsDigit(first) && !unicode.IsMark(first) {
				continue
			}
			for at < len(folded) {
				next, size := utf8.DecodeRune(folded[at:])
				if !joined(first, next) {
					break
				}
				at += size
			}
			if !yield(folded[start:at]) {
				return
			}
		}
	}
}
