package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const mediaType = "application/json"

// No fact can do without what these give, so --optional does not apply to them.
var requiredFlags = []string{"--stream-from", "--type-from", "--id-from"}

// A mapping is the parsed options. A nil field was not asked for.
type mapping struct {
	fixedStream, fixedType            string
	stream, factType, id, actor, when *field
	subjects                          []*field
	labels                            []labelField
	fields                            []*field // all of the above
	personal                          []*personalField
	clock                             *clock
}

type labelField struct {
	key  string
	from *field
}

func newMapping(o Options) (*mapping, error) {
	if (o.Stream == "") == (o.StreamFrom == "") {
		return nil, usagef("give either --stream or --stream-from")
	}
	if (o.Type == "") == (o.TypeFrom == "") {
		return nil, usagef("give either --type or --type-from")
	}
	m := &mapping{fixedStream: o.Stream, fixedType: o.Type}
	var err error
	m.clock, err = newClock(o)
	return m, cmp.Or(m.parseFields(o), m.parsePersonal(o.Personal), m.markOptional(o.Optional), err)
}

func (m *mapping) parseFields(o Options) (err error) {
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
			return usagef("--label-from %q is not KEY=FIELD", pair)
		}
		if slices.ContainsFunc(m.labels, func(l labelField) bool { return l.key == key }) {
			return usagef("--label-from gives the key %q twice", key)
		}
		m.labels = append(m.labels, labelField{key, parse("--label-from", spec)})
	}
	return err
}

func (m *mapping) parsePersonal(specs []string) error {
	for _, spec := range specs {
		p, err := parsePersonal(spec)
		if err != nil {
			return err
		}
		sameValue := func(other *personalField) bool { return other.value.spec == p.value.spec }
		if i := slices.IndexFunc(m.personal, sameValue); i >= 0 {
			return usagef("%s overlaps %s, and a value can belong to only one", p, m.personal[i])
		}
		m.personal = append(m.personal, p)
		m.fields = append(m.fields, p.subject, p.value)
	}
	return nil
}

func (m *mapping) markOptional(specs []string) error {
	for _, spec := range specs {
		used := false
		for _, f := range m.fields {
			if f.spec == spec && !slices.Contains(requiredFlags, f.flag) {
				f.optional = true
				used = true
			}
		}
		if !used {
			return usagef("--optional %q is not the FIELD of a --subject-from, --actor-from, --label-from, --time-from or --personal", spec)
		}
	}
	return nil
}

// columnNames returns the names by which a CSV header can be recognised.
func (m *mapping) columnNames() (names []string) {
	for _, f := range m.fields {
		names = append(names, f.spec)
		for _, p := range f.paths() {
			names = append(names, p.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A mapper makes the facts of one input, in order.
type mapper struct {
	*mapping
	idPrefix string
	readTime func(text string, line int) (time.Time, error)
	header   *header
	rows     int64
	// sources are the flags that gave the personal fields of the last fact.
	sources []*personalField
}

func (m *mapper) bind(h *header) error {
	if h == m.header {
		return nil
	}
	m.header = h
	for _, f := range m.fields {
		if err := f.bind(h); err != nil {
			return err
		}
	}
	return nil
}

// fact returns the fact of the next row. Its payload is the row's own bytes.
func (m *mapper) fact(r *row) (*lacunav1.NewFact, error) {
	var err error // the first, after which value reads nothing
	value := func(from *field, otherwise string) string {
		if from != nil && err == nil {
			otherwise, err = from.one(r)
		}
		return otherwise
	}
	m.rows++
	f := &lacunav1.NewFact{
		Payload: r.data, MediaType: mediaType,
		Stream: value(m.stream, m.fixedStream), Type: value(m.factType, m.fixedType),
		Id: value(m.id, rowID(m.idPrefix, m.rows)), Actor: value(m.actor, ""),
	}
	if m.labels != nil {
		f.Labels = map[string]string{}
	}
	for _, label := range m.labels {
		if text := value(label.from, ""); text != "" {
			f.Labels[label.key] = text
		}
	}
	when := value(m.when, "")
	if err != nil {
		return nil, err
	}
	for _, from := range m.subjects {
		names, err := from.values(r)
		if err != nil {
			return nil, err
		}
		f.Subjects = append(f.Subjects, names...)
	}
	if err := m.addPersonal(f, r); err != nil {
		return nil, err
	}
	sortSubjects(f)
	if when != "" {
		t, err := m.readTime(when, r.line)
		if err != nil {
			return nil, fmt.Errorf("%s %w", m.when, err)
		}
		f.ValidFrom = timestamppb.New(t)
	}
	return f, nil
}

// sortSubjects makes a name that is given twice count once, and the order of the flags make no other fact.
func sortSubjects(f *lacunav1.NewFact) {
	f.Subjects = distinctNames(f.GetSubjects())
	for _, p := range f.GetPersonal() {
		if !slices.Contains(f.GetSubjects(), p.GetSubject()) {
			kept := slices.IndexFunc(f.GetSubjects(), func(name string) bool { return tidy(name) == tidy(p.GetSubject()) })
			p.Subject = f.GetSubjects()[kept]
		}
	}
}

// validate applies the daemon's own rules to the last fact, and fills in its permanent fields.
func (m *mapper) validate(f *lacunav1.NewFact, permanent *chain.Fact) error {
	if err := f.Permanent(permanent); err != nil {
		return m.explain(err)
	}
	return m.checkPersonal(f)
}

// explain words the daemon's refusal of the last fact by the flags.
func (m *mapper) explain(err error) error {
	bad, ok := errors.AsType[*chain.FieldError](err)
	if !ok {
		return err
	}
	if source := m.sourceOf(bad.Field); source != nil {
		return fmt.Errorf("%s: the pointer %s", source, bad.Problem)
	}
	return fmt.Errorf("%s %s", m.flagOf(bad.Field), bad.Problem)
}

// flagOf names the flag that gave a field of the fact.
func (m *mapping) flagOf(factField string) string {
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
