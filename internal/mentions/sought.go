// Package mentions finds where a person's name, a value of her parts, or a text, stands outside what is filed under it:
// in other facts, remainders, permanent fields, the names of streams and the words of records. It changes nothing.
package mentions

import (
	"slices"

	"github.com/google/uuid"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/search"
)

// Sought is the names of one person, or a text. It belongs to one goroutine.
type Sought struct {
	Text *search.Text
	// Least is the weakest match that counts.
	Least search.Match
	// words has the names as identifiers write them, and short those that these may hold by chance.
	words, short []names.Words
}

// Names returns a person's names, which match as whole words.
func Names(given []string) *Sought {
	s := &Sought{Least: search.WholeWords}
	var texts []*search.Text
	for _, name := range given {
		texts = append(texts, search.Name(name))
		s.addWords(name)
	}
	s.Text = search.Any(texts...)
	return s
}

// Containing returns the text of a request's field of that name, or why it cannot be looked for.
func Containing(text string, substring bool) (*Sought, error) {
	found, err := search.NewText("containing", text)
	s := &Sought{Text: found, Least: search.WholeWords}
	if substring {
		s.Least = search.InsideWord
	}
	s.addWords(text)
	return s, err
}

func (s *Sought) addWords(name string) {
	words := names.AppendWords(nil, name)
	if words.IsShort() {
		s.short = append(s.short, words)
	} else {
		s.words = append(s.words, words)
	}
}

// In reports whether prose holds it.
func (s *Sought) In(text string) bool { return s.Text.Match([]byte(text)) >= s.Least }

// InIdentifier reports whether an id or a stream's name holds it as whole words, with any separators or none.
// A name that is so short that this may be chance counts only in InIdentifierOfHers.
func (s *Sought) InIdentifier(text string) bool {
	return anyIn(s.words, text) || s.Least == search.InsideWord && s.In(text)
}

// InIdentifierOfHers is InIdentifier for something that is known to concern the person.
func (s *Sought) InIdentifierOfHers(text string) bool {
	return s.InIdentifier(text) || anyIn(s.short, text)
}

func anyIn(all []names.Words, text string) bool {
	return slices.ContainsFunc(all, func(words names.Words) bool { return words.InCompound(text) })
}

// PermanentFields returns the names of a fact's fields that hold it, even inside a word, and that no erasure reaches.
// A stream is among them only if an entry of format 1 named it. The id and the labels' values also count for one of her values.
func (s *Sought) PermanentFields(e *chain.Entry, values *Values) (fields []string) {
	f := &e.Fact
	if s.inID(f.ID) || values.In(f.ID) {
		fields = append(fields, "id")
	}
	for _, field := range [...]struct{ name, value string }{
		{"stream", f.Stream}, {"type", f.Type}, {"media_type", f.MediaType},
		{"engine_commit", f.EngineCommit}, {"principal", e.Principal.Name},
	} {
		if s.inField(field.value) {
			fields = append(fields, field.name)
		}
	}
	holds := func(l chain.Label) bool {
		return s.inField(l.Key) || s.inField(l.Value) || values.In(l.Value)
	}
	if slices.ContainsFunc(f.Labels, holds) {
		fields = append(fields, "labels")
	}
	return fields
}

// inID looks only at the whole groups of a UUID, whose digits spell a name such as "Ada" by chance.
func (s *Sought) inID(id string) bool {
	if uuid.Validate(id) != nil {
		return s.inField(id)
	}
	return slices.ContainsFunc(s.words, func(words names.Words) bool { return words.In(id) })
}

func (s *Sought) inField(text string) bool {
	return text != "" && (s.Text.In([]byte(text)) || anyIn(s.words, text))
}
