package mapping

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	"github.com/lacuna-ledger/lacuna/internal/importer/timetext"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// MediaType is that of every fact.
const MediaType = "application/json"

type row struct {
	rowfile.Row
	// within is set while a personal value's subject is read: a path through the same list then stays in that element.
	within location
}

// A Mapper makes the facts of one input, in order.
type Mapper struct {
	*Mapping
	readTime func(text string, line int) (time.Time, error)
	header   *rowfile.Header
	// sources are the flags that gave the personal fields of the last fact.
	sources []*personalField
}

// NewMapper begins an input that a [Checker] has passed, and found the order of the dates in.
func (m *Mapping) NewMapper(order timetext.Order) *Mapper {
	return &Mapper{Mapping: m, readTime: func(text string, _ int) (time.Time, error) { return m.clock.Read(text, order) }}
}

// Bind finds the columns of the rows that follow.
func (m *Mapper) Bind(h *rowfile.Header) error {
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

// Fact returns the fact of a row, which gets defaultID unless a flag gives another. Its payload is the row's own bytes.
func (m *Mapper) Fact(given rowfile.Row, defaultID string) (*lacunav1.NewFact, error) {
	r := &row{Row: given}
	var err error // the first, after which value reads nothing
	value := func(from *field, otherwise string) string {
		if from != nil && err == nil {
			otherwise, err = from.one(r)
		}
		return otherwise
	}
	f := &lacunav1.NewFact{
		Payload: r.Data, MediaType: MediaType,
		Stream: value(m.stream, m.fixedStream), Type: value(m.factType, m.fixedType),
		Id: value(m.id, defaultID), Actor: value(m.actor, ""),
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
		t, err := m.readTime(when, r.Line)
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
