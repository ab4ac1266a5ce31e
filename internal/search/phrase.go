package search

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lacuna-ledger/lacuna/internal/names"
)

// Match says how content holds a text. A greater one is a better one.
type Match uint8

// The kinds of match.
const (
	NoMatch Match = iota
	// InsideWord is a text that only occurs as a piece of a longer word or number, as "Ann Lee" does in "Joann Leeds".
	InsideWord
	// WholeWords is any other. In a script that writes no spaces, every match is one.
	WholeWords
)

// A phrase is a folded text, cut at its white space. If it begins or ends with white space, that word is empty.
type phrase struct {
	words [][]byte
	// anchor is the index of the word that is looked for first.
	anchor int
	// first and last are the characters at its ends.
	first, last rune
	// place is that of its text in a [Set].
	place int
}

func newPhrase(folded []byte) phrase {
	p := phrase{words: bytes.Fields(folded)}
	p.first, _ = utf8.DecodeRune(folded)
	p.last, _ = utf8.DecodeLastRune(folded)
	if isSpace(folded[0]) {
		p.words = slices.Insert(p.words, 0, nil)
	}
	if isSpace(folded[len(folded)-1]) {
		p.words = append(p.words, nil)
	}
	for i, word := range p.words {
		if rarity(word) > rarity(p.words[p.anchor]) {
			p.anchor = i
		}
	}
	return p
}

// rarity ranks a word by its first byte, at each of which bytes.Index stops, and then by its length.
// Gain: 25% on BenchmarkNoMatch for "Zoë Müller", against taking the longest word.
func rarity(word []byte) int {
	const commonFirst = `"etaionsr0:,12lcd-u3m4p5h6789.fgbyvwkxjqz`
	if len(word) == 0 {
		return 0
	}
	rank := strings.IndexByte(commonFirst, word[0])
	if rank < 0 {
		rank = len(commonFirst)
	}
	return rank<<16 + len(word)
}

// margins are the bytes at the ends of some content in which a word may go on unseen, since the content was cut there.
type margins struct{ start, end int }

// in looks for the phrase in folded content.
func (p *phrase) in(content []byte, unsure margins) Match {
	best := NoMatch
	anchor := p.words[p.anchor]
	for at := 0; at < len(content); at++ {
		i := bytes.Index(content[at:], anchor)
		if i < 0 {
			break
		}
		at += i
		before, preceded := cutWordsFromEnd(content[:at], p.words[:p.anchor])
		after, followed := cutWords(content[at+len(anchor):], p.words[p.anchor+1:])
		if !preceded || !followed {
			continue
		}
		previous, _ := utf8.DecodeLastRune(before)
		next, _ := utf8.DecodeRune(after)
		if len(before) >= unsure.start && len(after) >= unsure.end && !joined(previous, p.first) && !joined(p.last, next) {
			return WholeWords
		}
		best = InsideWord
	}
	return best
}

// cutWords returns what follows, if content begins with the words and has a gap before each.
func cutWords(content []byte, words [][]byte) (rest []byte, ok bool) {
	for _, word := range words {
		for found := false; !found; {
			if len(content) == 0 || !isGap(content[0]) {
				return nil, false
			}
			content, found = bytes.CutPrefix(content[1:], word)
		}
	}
	return content, true
}

// cutWordsFromEnd returns what precedes, if content ends with the words and has a gap after each.
func cutWordsFromEnd(content []byte, words [][]byte) (rest []byte, ok bool) {
	for i := len(words) - 1; i >= 0; i-- {
		for found := false; !found; {
			last := len(content) - 1
			if last < 0 || !isGap(content[last]) {
				return nil, false
			}
			content, found = bytes.CutSuffix(content[:last], words[i])
		}
	}
	return content, true
}

// isGap reports whether a byte may stand for a space. Forms and query strings write a plus.
func isGap(b byte) bool { return isSpace(b) || b == '+' }

func isSpace(b byte) bool { return b == ' ' || b >= '\t' && b <= '\r' }

// joined reports whether two neighbours are of one word or number.
func joined(a, b rune) bool {
	return isInWord(a) && isInWord(b) || unicode.IsDigit(a) && unicode.IsDigit(b)
}

func isInWord(r rune) bool { return (unicode.IsLetter(r) || unicode.IsMark(r)) && !names.IsUnspaced(r) }
