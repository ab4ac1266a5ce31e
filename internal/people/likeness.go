package people

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/lacuna-ledger/lacuna/internal/names"
)

// A likeness says how close a name is to a text, the closest first.
type likeness int

const (
	sameSpelling likeness = iota
	sameWords
	oneSlip
	holdsText
	unlike
)

// A shape is a name without its letter case, accents and separators.
type shape struct {
	spelling string
	// joined is its words in a row, and sorted the same in the order of the alphabet.
	joined, sorted string
	digits         string
}

func shapeOf(name string) shape {
	words := strings.Fields(string(names.AppendWords(nil, name)))
	s := shape{spelling: names.Spelling(name), joined: strings.Join(words, "")}
	slices.Sort(words)
	s.sorted = strings.Join(words, "")
	s.digits = strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return r
		}
		return -1
	}, s.joined)
	return s
}

type sought struct {
	texts      []shape
	sketches   []names.Sketch
	containing bool
}

func newSought(texts []string, containing bool) sought {
	s := sought{containing: containing}
	for _, text := range texts {
		s.texts = append(s.texts, shapeOf(text))
		s.sketches = append(s.sketches, names.SketchOf(text))
	}
	return s
}

// mayBeLike is false only for a name that is unlike every text.
func (s sought) mayBeLike(name names.Sketch) bool {
	for _, text := range s.sketches {
		if name.MayBeNear(text, maxSlips) || s.containing && name.MayHold(text) {
			return true
		}
	}
	return false
}

func (s sought) likeness(name string) likeness {
	closest := unlike
	shape := shapeOf(name)
	for _, text := range s.texts {
		closest = min(closest, s.between(text, shape))
	}
	return closest
}

func (s sought) between(text, name shape) likeness {
	// Customer 4711 is not a misspelt customer 4712.
	sameDigits := text.digits == name.digits
	switch {
	case text.spelling == name.spelling:
		return sameSpelling
	case text.joined == "":
		return unlike
	case sameDigits && (text.joined == name.joined || text.sorted == name.sorted):
		return sameWords
	case sameDigits && isSlip(text.joined, name.joined):
		return oneSlip
	case s.containing && strings.Contains(name.joined, text.joined):
		return holdsText
	}
	return unlike
}

const maxSlips = 2

// isSlip allows one wrong letter in a name of four, and two in one of six. Two letters that have changed places count as two.
func isSlip(a, b string) bool {
	lengthA, lengthB := utf8.RuneCountInString(a), utf8.RuneCountInString(b)
	allowed := min(max(lengthA, lengthB)/2-1, maxSlips)
	return max(lengthA-lengthB, lengthB-lengthA) <= allowed && levenshtein.ComputeDistance(a, b) <= allowed
}
