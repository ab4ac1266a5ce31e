package export

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/mentions"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/recurrence"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// othersFacts is how many facts of another subject are read for his values. Who he is comes early, and a bank has millions.
	othersFacts = 1000
	// maxOthers bounds the subjects whose values an export remembers.
	maxOthers = 16
)

// separate gives a shared fact its remainder with her values, or sets it apart.
func (f *fact) separate(ctx context.Context) error {
	f.entry.Remainder = nil
	f.isSetApart = true
	if !f.stored.Fact.HasParts() {
		return nil
	}
	pieces, err := f.herPieces()
	if err != nil {
		return err
	}
	bare, gaps, err := state.Pieces{Remainder: pieces.Remainder, Parts: make([]blobstore.Blob, len(pieces.Parts))}.Join()
	if err != nil {
		return err
	}
	remainder, err := query.Remainder(&f.stored.Fact, pieces)
	if err != nil {
		return err
	}
	var marks marks
	f.isSetApart = false
	for _, other := range f.others {
		name, err := f.her.text(f.stored.Fact.Subjects[other])
		marks = append(marks, f.her.marksOf(name)...)
		theirs := true
		if err == nil {
			theirs, err = f.isTheirs(ctx, bare, other, name)
		}
		f.isSetApart = f.isSetApart || theirs
		if err := unlessUnreadable(err); err != nil {
			return err
		}
	}
	if !f.isSetApart {
		f.entry.Remainder = remainder
		return nil
	}
	values, err := onlyValues(bare, gaps, pieces, marks)
	if values != nil {
		f.entry.Remainder = &lacunav1.Remainder{Data: values}
	}
	return err
}

// herPieces opens the remainder and her parts, so that damage to another's part does not keep hers from her.
func (f *fact) herPieces() (pieces state.Pieces, err error) {
	stored := &f.stored.Fact
	pieces.Parts = make([]blobstore.Blob, len(stored.Parts))
	for i, part := range stored.Parts {
		if !f.her.is(stored.Subjects[part.Subject]) {
			continue
		}
		pieces.Parts[i], err = f.her.state.Content(f.stored, part.Blob)
		if err != nil && !fault.IsErased(err) {
			return pieces, err
		}
	}
	pieces.Remainder, err = f.her.state.Content(f.stored, stored.StoredPayload())
	return pieces, err
}

// isTheirs reports whether a remainder must be taken for another subject's. It must if he has no part, since nobody
// said which values are his; and if his name, or a text of this or another part of his that could identify him, recurs in it.
func (f *fact) isTheirs(ctx context.Context, remainder []byte, subject int, name string) (bool, error) {
	ref, has := f.partOf(subject)
	if !has || search.Name(name).WordIn(remainder) {
		return true, nil
	}
	part, err := f.her.state.Content(f.stored, ref)
	if err != nil {
		return true, err
	}
	texts, err := recurrence.Identifying(part.Data)
	if err != nil {
		return true, err
	}
	var values []*search.Text
	for _, text := range texts {
		values = append(values, search.Name(text))
	}
	if search.Any(values...).WordIn(remainder) {
		return true, nil
	}
	elsewhere, err := f.her.valuesOf(ctx, f.stored.Fact.Subjects[subject].Number)
	return err != nil || elsewhere.WordIn(remainder), err
}

// valuesOf returns the values of another subject's parts.
func (p *person) valuesOf(ctx context.Context, other chain.BlobNumber) (search.Set, error) {
	if values, known := p.othersValues[other]; known {
		return values, nil
	}
	values, err := mentions.FirstValues(ctx, p.state, other, othersFacts)
	if err != nil {
		return values, err
	}
	if len(p.othersValues) == maxOthers {
		clear(p.othersValues)
	}
	p.othersValues[other] = values
	return values, nil
}

// onlyValues returns JSON that has the values of the opened parts under the keys that lead to them, or nil if there is none.
// It takes the payload with a gap for every personal value. A key that points to someone else is replaced.
func onlyValues(bare []byte, gaps []chain.Gap, pieces state.Pieces, others marks) ([]byte, error) {
	p := pruner{decoder: jsontext.NewDecoder(bytes.NewBuffer(bare)), values: map[int64][]byte{}, others: others}
	unused := slices.Clone(pieces.Parts)
	for _, gap := range gaps {
		if part := &unused[gap.Part]; part.Data != nil {
			p.values[int64(gap.Offset+len("null"))], part.Data, _ = bytes.Cut(part.Data, []byte{chain.CutMark})
		}
	}
	values, err := p.value()
	if err != nil {
		return nil, fmt.Errorf("the remainder is %w: it is not JSON", fault.ErrDamaged) // the library's words would quote it
	}
	return values, nil
}

type pruner struct {
	decoder *jsontext.Decoder
	// values are found by the offset at which their gap ends.
	values map[int64][]byte
	others marks
}

// value reads the next value, and returns what is kept of it.
func (p *pruner) value() ([]byte, error) {
	token, err := p.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	opening := token.Kind()
	if opening != '{' && opening != '[' {
		return p.values[p.decoder.InputOffset()], nil
	}
	var kept [][]byte
	for p.decoder.PeekKind() != '}' && p.decoder.PeekKind() != ']' {
		member, err := p.member(opening, len(kept))
		if err != nil {
			return nil, err
		}
		if member != nil {
			kept = append(kept, member)
		}
	}
	closing, err := p.decoder.ReadToken()
	if err != nil || kept == nil {
		return nil, err
	}
	return slices.Concat([]byte{byte(opening)}, bytes.Join(kept, []byte(",")), []byte{byte(closing.Kind())}), nil
}

// member is value for an item of an array, or for a key with its value.
func (p *pruner) member(opening jsontext.Kind, index int) ([]byte, error) {
	if opening == '[' {
		return p.value()
	}
	token, err := p.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	key := token.String()
	value, err := p.value()
	if value == nil {
		return nil, err
	}
	if p.others.in(key) {
		key = fmt.Sprintf("(name %d left out)", index+1)
	}
	quoted, err := jsontext.AppendQuote(nil, key)
	return slices.Concat(quoted, []byte(":"), value), err
}
