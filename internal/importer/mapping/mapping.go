// Package mapping makes facts of rows, as the flags of `lacuna import` say. Its messages speak of those flags, and repeat no value of a row.
package mapping

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/importer/timetext"
)

// Options are the flags of the same names. Beside StreamFrom and TypeFrom, Stream and Type are for the rows that have none.
type Options struct {
	Stream, StreamFrom string
	Type, TypeFrom     string
	IDFrom             string
	SubjectFrom        []string
	Personal           []string // SUBJECT_FIELD=FIELD
	ActorFrom          string
	LabelFrom          []string // KEY=FIELD
	Optional           []string
	TimeFrom           string
	Times              timetext.Options
}

// No fact can do without what these give, so --optional does not apply to them.
var requiredFlags = []string{"--stream-from", "--type-from", "--id-from"}

// A Mapping is the parsed options. A nil field was not asked for.
type Mapping struct {
	fixedStream, fixedType            string
	stream, factType, id, actor, when *field
	subjects                          []*field
	labels                            []labelField
	fields                            []*field // all of the above
	personal                          []*personalField
	clock                             *timetext.Clock
}

type labelField struct {
	key  string
	from *field
}

// New fails only for options that are wrong whatever the rows hold.
func New(o Options) (*Mapping, error) {
	switch {
	case o.Stream == "" && o.StreamFrom == "":
		return nil, errors.New("give either --stream or --stream-from, or both")
	case o.Type == "" && o.TypeFrom == "":
		return nil, errors.New("give either --type or --type-from, or both")
	case o.TimeFrom == "" && o.Times != timetext.Options{}:
		return nil, errors.New("--time-format, --timezone and --dst say how to read --time-from, which is not given")
	}
	m := &Mapping{fixedStream: o.Stream, fixedType: o.Type}
	if err := cmp.Or(m.parseFields(o), m.parsePersonal(o.Personal), m.markOptional(o.Optional)); err != nil {
		return nil, err
	}
	if m.stream != nil {
		m.stream.constant = o.Stream
	}
	if m.factType != nil {
		m.factType.constant = o.Type
	}
	var err error
	m.clock, err = timetext.NewClock(o.Times)
	return m, err
}

func (m *Mapping) parseFields(o Options) (err error) {
	parse := func(flag, spec string) *field {
		f, parseErr := parseField(flag, spec)
		err = cmp.Or(err, parseErr)
		if parseErr == nil {
			f.isName = flag == "--subject-from" || flag == "--actor-from"
			m.fields = append(m.fields, f)
		}
		return f
	}
	ifGiven := func(flag, spec string) *field {
		if spec == "" {
			return nil
		}
		return parse(flag, spec)
	}
	m.stream = ifGiven("--stream-from", o.StreamFrom)
	m.factType = ifGiven("--type-from", o.TypeFrom)
	m.id = ifGiven("--id-from", o.IDFrom)
	m.actor = ifGiven("--actor-from", o.ActorFrom)
	m.when = ifGiven("--time-from", o.TimeFrom)
	for _, spec := range o.SubjectFrom {
		m.subjects = append(m.subjects, parse("--subject-from", spec))
	}
	for _, pair := range o.LabelFrom {
		key, spec, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return fmt.Errorf("--label-from %q is not KEY=FIELD", pair)
		}
		if slices.ContainsFunc(m.labels, func(l labelField) bool { return l.key == key }) {
			return fmt.Errorf("--label-from gives the key %q twice", key)
		}
		m.labels = append(m.labels, labelField{key, parse("--label-from", spec)})
	}
	return err
}

func (m *Mapping) parsePersonal(specs []string) error {
	for _, spec := range specs {
		p, err := parsePersonal(spec)
		if err != nil {
			return err
		}
		sameValue := func(other *personalField) bool { return other.value.spec == p.value.spec }
		if i := slices.IndexFunc(m.personal, sameValue); i >= 0 {
			return fmt.Errorf("%s overlaps %s, and a value can belong to only one", p, m.personal[i])
		}
		m.personal = append(m.personal, p)
		m.fields = append(m.fields, p.subject, p.value)
	}
	return nil
}

func (m *Mapping) markOptional(specs []string) error {
	for _, spec := range specs {
		used := false
		for _, f := range m.fields {
			if f.spec == spec && !slices.Contains(requiredFlags, f.flag) {
				f.optional = true
				used = true
			}
		}
		if !used {
			return fmt.Errorf("--optional %q is not the FIELD of a --subject-from, --actor-from, --label-from, --time-from, --personal or --rows", spec)
		}
	}
	return nil
}

// ColumnNames returns the names by which a CSV header can be recognised.
func (m *Mapping) ColumnNames() (names []string) {
	for _, f := range m.fields {
		names = append(names, f.spec)
		for _, p := range f.paths() {
			names = append(names, p.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// FlagOf names the flag that gave a field of the fact.
func (m *Mapping) FlagOf(factField string) string {
	from := map[string]*field{"stream": m.stream, "type": m.factType, "id": m.id, "actor": m.actor, "valid_from": m.when}
	switch {
	case from[factField] != nil:
		return from[factField].String()
	case factField == "payload":
		return "the row"
	case factField == "subjects" && m.personal != nil:
		return "--subject-from or " + personalFlag
	case factField == "subjects", factField == "labels":
		return "--" + strings.TrimSuffix(factField, "s") + "-from"
	}
	return "--" + factField
}

// Notices says what the user should know of the rows that have been checked, of which there must be some.
func (m *Mapping) Notices() (notices []string) {
	for _, f := range m.fields {
		if !f.seen && (f.flag != personalFlag || !f.isName) {
			notices = append(notices, fmt.Sprintf("no row has a value for %s", f))
		}
	}
	for _, personal := range m.personal {
		if personal.leavesName {
			return append(notices, fmt.Sprintf("%s: a row holds its subject's name outside her personal fields, so erasing her takes "+
				"that row whole; to keep the rest, give --personal for the field with the name too", personal))
		}
	}
	return notices
}
