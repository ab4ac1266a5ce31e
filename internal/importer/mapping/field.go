package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
)

// A field is a FIELD of the command line: `a.b`, `a|b`, `Patient/{id}` or a mix.
type field struct {
	flag, spec string
	optional   bool
	// constant is what a row without a value gets, for a stream or a type.
	constant string
	// isName is set for a subject or an actor, which is stored as it is written.
	isName  bool
	choices []choice
	// whole is the column whose name is the entire spec, bars and braces included, or -1.
	whole int
	seen  bool
}

// A choice is one side of a bar. A plain path is a template of one segment.
type choice []segment

// A segment is literal text, or the first of some paths that has a value.
type segment struct {
	text  string
	paths []*path
}

type path struct {
	name  string
	steps []string
	// The queries are for {"a":{"b":1}} and then, if the name has a dot, for {"a.b":1}.
	queries []string
	column  int // in the CSV file being read, or -1
}

func (f *field) String() string { return fmt.Sprintf("%s %q", f.flag, f.spec) }

func parseField(flag, spec string) (*field, error) {
	f := &field{flag: flag, spec: spec}
	var c choice
	for rest := spec + "|"; rest != ""; {
		at := strings.IndexAny(rest, "|{}")
		text := rest[:at]
		mark := rest[at]
		rest = rest[at+1:]
		if mark == '|' {
			last := segment{text: text}
			if c == nil {
				last = segment{paths: parsePaths(text)}
			}
			f.choices = append(f.choices, append(c, last))
			c = nil
			continue
		}
		inside, after, closed := strings.Cut(rest, "}")
		if mark == '}' || !closed || strings.Contains(inside, "{") {
			return nil, fmt.Errorf("%s: the braces do not pair up", f)
		}
		c = append(c, segment{text: text}, segment{paths: parsePaths(inside)})
		rest = after
	}
	if slices.ContainsFunc(f.paths(), func(p *path) bool { return p.name == "" }) {
		return nil, fmt.Errorf("%s: a field name is empty", f)
	}
	return f, nil
}

func parsePaths(names string) (paths []*path) {
	for name := range strings.SplitSeq(names, "|") {
		name = strings.TrimSpace(name)
		steps := strings.Split(name, ".")
		paths = append(paths, &path{name: name, steps: steps, queries: slices.Compact([]string{queryOf(steps), gjson.Escape(name)})})
	}
	return paths
}

func queryOf(steps []string) string {
	escaped := slices.Clone(steps)
	for i, step := range steps {
		// Of gjson's own syntax only "each element" is let through. At the end it would mean a count.
		if step != rowfile.EachElement || i == len(steps)-1 {
			escaped[i] = gjson.Escape(step)
		}
	}
	return strings.Join(escaped, ".")
}

// queriesWithin returns the path's queries, kept to the elements of those lists that it shares with a location.
func (p *path) queriesWithin(at location) []string {
	shared := 0
	for shared < min(len(p.steps), len(at.steps)) && p.steps[shared] == at.steps[shared] {
		shared++
	}
	if !slices.Contains(p.steps[:shared], rowfile.EachElement) {
		return p.queries
	}
	return []string{queryOf(slices.Concat(at.keys[:shared], p.steps[shared:]))}
}

func (f *field) paths() (all []*path) {
	for _, c := range f.choices {
		for _, p := range c {
			all = append(all, p.paths...)
		}
	}
	return all
}

// tidy makes one text of what differs only in outer spaces or in how its accents are encoded.
func tidy(s string) string { return norm.NFC.String(strings.TrimSpace(s)) }

// asWritten leaves a name as it is, unless the ledger would refuse it so, as for a tab at its end.
func asWritten(name string) string {
	if chain.ValidateText("name", name) != nil {
		return tidy(name)
	}
	return name
}

// distinctNames sorts names, and keeps one of those that differ only in what tidy removes.
func distinctNames(names []string) []string {
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(strings.Compare(tidy(a), tidy(b)), strings.Compare(a, b)) })
	return slices.CompactFunc(names, func(a, b string) bool { return tidy(a) == tidy(b) })
}

// bind finds the field's columns.
func (f *field) bind(h *rowfile.Header) (err error) {
	f.whole, err = h.Column(f.spec)
	found := f.whole >= 0
	for _, p := range f.paths() {
		if err == nil {
			p.column, err = h.Column(p.name)
			found = found || p.column >= 0
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f, err)
	}
	if !found && !f.optional {
		return fmt.Errorf("%s: %s has no such column; spell it as it stands there, or %s", f, h, h.Advice())
	}
	return nil
}

var (
	errNotOneValue   = errors.New("holds an object or a list; name one value inside it, as in a.b or a.0")
	errLoneSurrogate = errors.New(`holds half of a surrogate pair, such as \ud83d, which is no character; correct the row`)
)

// one returns the field's value, or "" if the field is optional and has none.
func (f *field) one(r *row) (string, error) {
	values, err := f.values(r)
	if len(values) == 0 {
		return "", err
	}
	if len(values) > 1 {
		return "", fmt.Errorf("%s %w", f, errNotOneValue)
	}
	return values[0], nil
}

// values returns the field's value, or each one in a list.
func (f *field) values(r *row) (values []string, err error) {
	if r.Cells != nil && f.whole >= 0 {
		values = f.clean(cellValue(r, f.whole))
	} else {
		values, err = f.firstChoice(r)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %w", f, err)
	case len(values) > 0:
		f.seen = true
	case f.constant != "":
		return []string{f.constant}, nil
	case !f.optional:
		return nil, fmt.Errorf("%s is missing or empty; %s", f, f.wayOut())
	}
	return values, nil
}

// wayOut says how to import rows that lack the field.
func (f *field) wayOut() string {
	second := fmt.Sprintf("give a second field to fall back on, as in %q", f.spec+"|other")
	switch f.flag {
	case "--id-from":
		return second
	case "--stream-from", "--type-from":
		return fmt.Sprintf("%s, or a constant for such rows: %s other", second, strings.TrimSuffix(f.flag, "-from"))
	}
	return fmt.Sprintf("%s, or import such rows without it: --optional %q", second, f.spec)
}

// clean changes, in place, the texts of a row into what the fact gets.
func (f *field) clean(texts []string) []string {
	for i, text := range texts {
		if f.isName {
			texts[i] = asWritten(text)
		} else {
			texts[i] = tidy(text)
		}
	}
	return texts
}

// firstChoice returns the values of the first choice that has any.
func (f *field) firstChoice(r *row) ([]string, error) {
	for _, c := range f.choices {
		values, err := f.valuesOf(c, r)
		if err != nil || len(values) > 0 {
			return values, err
		}
	}
	return nil, nil
}

// firstValues returns the values of the first path that has any.
func firstValues(paths []*path, r *row) ([]string, error) {
	for _, p := range paths {
		values, err := p.values(r)
		if err != nil || len(values) > 0 {
			return values, err
		}
	}
	return nil, nil
}

func (f *field) valuesOf(c choice, r *row) ([]string, error) {
	if len(c) == 1 {
		values, err := firstValues(c[0].paths, r)
		return f.clean(values), err
	}
	text := ""
	for _, p := range c {
		if p.paths == nil {
			text += p.text
			continue
		}
		values, err := firstValues(p.paths, r)
		if len(values) > 1 {
			err = errNotOneValue
		}
		if len(values) != 1 {
			return nil, err
		}
		text += strings.TrimSpace(f.clean(values)[0])
	}
	return []string{text}, nil
}

func (p *path) values(r *row) ([]string, error) {
	if r.Cells != nil {
		return cellValue(r, p.column), nil
	}
	for _, query := range p.queriesWithin(r.within) {
		switch value := gjson.GetBytes(r.Data, query); {
		case value.IsArray():
			return jsonValues(value.Array()...)
		case value.Exists():
			return jsonValues(value)
		}
	}
	return nil, nil
}

func cellValue(r *row, column int) []string {
	if column < 0 || column >= len(r.Cells) {
		return nil
	}
	return appendText(nil, r.Cells[column])
}

func jsonValues(values ...gjson.Result) (texts []string, _ error) {
	for _, value := range values {
		switch value.Type {
		case gjson.JSON:
			return nil, errNotOneValue
		case gjson.String:
			// gjson puts U+FFFD in its place, which would make one name of several.
			if strings.ContainsRune(value.Str, utf8.RuneError) && !jsontext.Value(value.Raw).IsValid() {
				return nil, errLoneSurrogate
			}
			texts = appendText(texts, value.Str)
		case gjson.Number, gjson.True, gjson.False:
			texts = append(texts, value.Raw)
		case gjson.Null:
		}
	}
	return texts, nil
}

func appendText(dst []string, text string) []string {
	if rowfile.IsFilled(text) {
		dst = append(dst, text)
	}
	return dst
}
