package export

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxRemembered bounds what an export remembers of streams, and of the names in one.
const maxRemembered = 1 << 14

// marks are what points to someone else in an id, a label, a key or the name of a stream.
type marks []names.Words

// marksOf returns another person's name, and each of its words that is neither very short nor in one of her own names.
// So "user-bob" points to Bob Ross, and "customer-17" does not point to customer:4711 if she is customer:17.
func (p *person) marksOf(name string) marks {
	m := marks{names.AppendWords(nil, name)}
	for _, word := range wordsOf(name) {
		if !names.Words(word).IsShort() && !slices.Contains(p.words, word) {
			m = append(m, names.Words(word))
		}
	}
	return m
}

func (m marks) in(text string) bool {
	return slices.ContainsFunc(m, func(words names.Words) bool { return words.In(text) || !words.IsShort() && words.InCompound(text) })
}

func wordsOf(name string) (words []string) {
	separates := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) }
	for word := range strings.FieldsFuncSeq(name, separates) {
		words = append(words, string(names.AppendWords(nil, word)))
	}
	return words
}

// othersIn yields the subjects and the actor of a fact that are not she.
func (p *person) othersIn(e *chain.Entry) iter.Seq[chain.BlobRef] {
	return func(yield func(chain.BlobRef) bool) {
		for name := range e.Blobs() {
			if name.Sharing == chain.SharedName && !p.is(name) && !yield(name) {
				return
			}
		}
	}
}

// text returns a name while any fact retains it, though the one at hand be erased.
func (p *person) text(name chain.BlobRef) (string, error) {
	return p.state.NameText(new(chain.Entry), name)
}

// checkStream takes the name of its stream out of an entry, unless it is known to name nobody else.
func (p *person) checkStream(ctx context.Context, e *chain.Entry, entry *lacunav1.Entry) (err error) {
	if entry.GetStream() == "" {
		return nil
	}
	stream := e.Fact.StreamID()
	plain, known := p.plainStreams[stream]
	if !known {
		plain, err = p.namesNobodyElse(ctx, stream, entry.GetStream())
		if len(p.plainStreams) == maxRemembered {
			clear(p.plainStreams)
		}
		p.plainStreams[stream] = plain
	}
	if !plain {
		entry.Stream = ""
	}
	return err
}

// namesNobodyElse holds the name of a stream against everyone who is a subject or an actor in that stream.
// It says no if one of them cannot be read: the stream may be named after someone who was erased.
func (p *person) namesNobodyElse(ctx context.Context, stream chain.StreamID, text string) (bool, error) {
	checked := map[chain.BlobNumber]bool{}
	for e, err := range p.state.Scan(ctx, state.Selection{To: p.state.Size(), Streams: []chain.StreamID{stream}}) {
		if err != nil {
			return false, unlessUnreadable(err)
		}
		for ref := range p.othersIn(&e.Entry) {
			if checked[ref.Number] {
				continue
			}
			name, err := p.text(ref)
			if err != nil || p.marksOf(name).in(text) {
				return false, unlessUnreadable(err)
			}
			if len(checked) == maxRemembered {
				clear(checked)
			}
			checked[ref.Number] = true
		}
	}
	return true, nil
}

// unlessUnreadable drops the error of something that is erased or damaged, for a caller that then takes the safe side.
func unlessUnreadable(err error) error {
	if fault.IsErased(err) || errors.Is(err, fault.ErrDamaged) {
		return nil
	}
	return err
}
