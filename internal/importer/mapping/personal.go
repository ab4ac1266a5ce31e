package mapping

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/personal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const personalFlag = "--personal"

// A personalField is one --personal: the values of a field belong to the subject in another.
type personalField struct {
	spec           string
	subject, value *field
	// leavesName is set once a row would hold the subject's name outside her personal fields.
	leavesName bool
}

func (p *personalField) String() string { return fmt.Sprintf("%s %q", personalFlag, p.spec) }

// parsePersonal splits at the last "=", since the subject's field may be a template that holds one.
func parsePersonal(spec string) (*personalField, error) {
	p := &personalField{spec: spec}
	at := strings.LastIndex(spec, "=")
	if at < 0 {
		return nil, fmt.Errorf("%s is not SUBJECT_FIELD=FIELD", p)
	}
	var subjectErr, valueErr error
	p.subject, subjectErr = parseField(personalFlag, spec[:at])
	p.value, valueErr = parseField(personalFlag, spec[at+1:])
	if err := cmp.Or(subjectErr, valueErr); err != nil {
		return nil, err
	}
	if strings.Contains(p.value.spec, "{") {
		return nil, fmt.Errorf("%s: what follows the = is a value to cut out of the row, so it cannot be a template", p)
	}
	p.subject.isName = true
	p.subject.optional = true // only a row that has the value needs it
	return p, nil
}

// A location is where a path led to a value in a row.
type location struct {
	// steps are the path's, and keys what they stood for: an index in place of each "#".
	steps, keys []string
}

func (l location) pointer() jsontext.Pointer {
	var pointer jsontext.Pointer
	for _, key := range l.keys {
		pointer = pointer.AppendToken(key)
	}
	return pointer
}

// locate finds the values of every alternative, and not only of the first: one that was passed over would escape an erasure.
func (p *personalField) locate(r *row, h *rowfile.Header) (found []location) {
	if r.Cells != nil && p.value.whole >= 0 {
		return locateCell(r, h, p.value.whole)
	}
	paths := p.value.paths()
	for _, path := range paths {
		if r.Cells != nil {
			found = append(found, locateCell(r, h, path.column)...)
			continue
		}
		object := gjson.ParseBytes(r.Data)
		found = append(found, walk(object, location{steps: path.steps})...)
		if len(path.steps) > 1 {
			found = append(found, walk(object, location{steps: []string{path.name}})...)
		}
	}
	if len(paths) > 1 {
		return outermost(found)
	}
	return found
}

func locateCell(r *row, h *rowfile.Header, column int) []location {
	if cellValue(r, column) == nil {
		return nil
	}
	return []location{{keys: []string{h.Names[column]}}}
}

// walk takes the steps that remain from a value, which is at a location.
func walk(value gjson.Result, at location) (found []location) {
	if len(at.keys) == len(at.steps) {
		if isEmpty(value) {
			return nil
		}
		return []location{at}
	}
	if value.Type != gjson.JSON {
		return nil
	}
	step := at.steps[len(at.keys)]
	isList := value.IsArray()
	value.ForEach(func(key, member gjson.Result) bool {
		name := key.Str
		if isList {
			name = strconv.Itoa(int(key.Num))
		}
		if name == step || isList && step == rowfile.EachElement {
			found = append(found, walk(member, location{at.steps, append(slices.Clip(at.keys), name)})...)
		}
		return true
	})
	return found
}

func isEmpty(value gjson.Result) bool {
	if value.Type == gjson.JSON {
		return !rowfile.IsFilled(value.Raw[1 : len(value.Raw)-1])
	}
	return value.Type == gjson.Null || value.Type == gjson.String && !rowfile.IsFilled(value.Str)
}

// outermost drops the locations that repeat another, or lie inside one.
func outermost(found []location) (kept []location) {
	slices.SortStableFunc(found, func(a, b location) int { return slices.Compare(a.keys, b.keys) })
	for _, l := range found {
		if len(kept) == 0 || !kept[len(kept)-1].pointer().Contains(l.pointer()) {
			kept = append(kept, l)
		}
	}
	return kept
}

// owner returns whose value is at a location. Where the subject's field goes through the same list, it is that element's.
func (p *personalField) owner(r row, at location) (string, error) {
	r.within = at
	subjects, err := p.subject.values(&r)
	if err != nil {
		return "", err
	}
	subjects = distinctNames(subjects)
	switch {
	case len(subjects) == 0:
		return "", fmt.Errorf("%s: the row has a value at %s, but %q is missing or empty, so no erasure would find it; "+
			"give a second field to fall back on, as in %q", p, at.pointer(), p.subject.spec, p.subject.spec+"|other="+p.value.spec)
	case len(subjects) > 1:
		return "", fmt.Errorf(`%s: %q gives %d subjects for the value at %s, which can belong to only one; `+
			`to pair the elements of a list, write both fields through it, as in "parties.#.id=parties.#.phone"`,
			p, p.subject.spec, len(subjects), at.pointer())
	}
	return subjects[0], nil
}

// addPersonal gives a fact the personal fields of its row, and their subjects.
func (m *Mapper) addPersonal(f *lacunav1.NewFact, r *row) error {
	m.sources = m.sources[:0]
	for _, p := range m.personal {
		for _, at := range p.locate(r, m.header) {
			subject, err := p.owner(*r, at)
			if err != nil {
				return err
			}
			p.value.seen = true
			f.Subjects = append(f.Subjects, subject)
			f.Personal = append(f.Personal, &lacunav1.PersonalField{Subject: subject, Pointer: string(at.pointer())})
			m.sources = append(m.sources, p)
		}
	}
	return nil
}

// checkPersonal cuts the payload of the last fact as the daemon will.
func (m *Mapper) checkPersonal(f *lacunav1.NewFact) error {
	if len(f.GetPersonal()) == 0 {
		return nil
	}
	if len(f.GetPayload()) > lacunav1.MaxInline {
		return fmt.Errorf("%s: the row is over %d MiB, and personal fields cannot be cut out of an upload; "+
			"import such rows with --subject-from alone", m.sources[0], lacunav1.MaxInline>>20)
	}
	fields := make([]personal.Field, len(f.GetPersonal()))
	for i, given := range f.GetPersonal() {
		fields[i].Pointer = given.GetPointer()
	}
	remainder, _, err := personal.Cut(f.GetPayload(), fields)
	if err != nil {
		return m.explain(err)
	}
	for i, given := range f.GetPersonal() {
		source := m.sources[i]
		source.leavesName = source.leavesName || holdsName(remainder, given.GetSubject())
	}
	return nil
}

func holdsName(remainder []byte, name string) bool {
	if !bytes.Contains(remainder, []byte(name)) {
		return false
	}
	words := names.AppendWords(nil, name)
	return !words.IsShort() && words.In(string(remainder))
}

// sourceOf returns the flag that gave a field of the last fact such as "personal[2].pointer", or nil.
func (m *Mapper) sourceOf(factField string) *personalField {
	var i int
	if _, err := fmt.Sscanf(factField, "personal[%d]", &i); err != nil {
		return nil
	}
	return m.sources[i]
}
