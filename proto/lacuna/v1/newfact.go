package lacunav1

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Permanent overwrites fact with the fields of f that go into its entry as
// they are. It returns a [*chain.FieldError] for whatever the daemon would
// refuse without looking at the ledger. f must have an id.
func (f *NewFact) Permanent(fact *chain.Fact) (err error) {
	*fact = chain.Fact{
		ID: f.GetId(), Stream: f.GetStream(), Type: f.GetType(), MediaType: f.GetMediaType(),
		EngineCommit: f.GetEngineCommit(), Supersedes: chain.Seq(f.GetSupersedes()),
		DerivedFrom: fact.DerivedFrom[:0], Labels: fact.Labels[:0], Subjects: fact.Subjects[:0],
	}
	fact.ValidFrom, err = OptionalTime("valid_from", f.GetValidFrom())
	if err != nil {
		return err
	}
	fact.ValidTo, err = OptionalTime("valid_to", f.GetValidTo())
	if err != nil {
		return err
	}
	for _, seq := range f.GetDerivedFrom() {
		fact.DerivedFrom = append(fact.DerivedFrom, chain.Seq(seq))
	}
	slices.Sort(fact.DerivedFrom)
	fact.DerivedFrom = slices.Compact(fact.DerivedFrom)
	for key, value := range f.GetLabels() {
		fact.Labels = append(fact.Labels, chain.Label{Key: key, Value: value})
	}
	slices.SortFunc(fact.Labels, func(a, b chain.Label) int { return strings.Compare(a.Key, b.Key) })
	if err := fact.ValidateNew(); err != nil {
		return err
	}
	return f.validateNames()
}

func (f *NewFact) validateNames() error {
	if n := len(f.GetSubjects()); n > chain.MaxSubjects {
		return chain.OverLimit("subjects", n, chain.MaxSubjects, "names")
	}
	for _, subject := range f.GetSubjects() {
		if subject == "" {
			return &chain.FieldError{Field: "subjects", Problem: "has an empty name"}
		}
		if err := chain.ValidateText("subjects", subject); err != nil {
			return err
		}
	}
	if err := f.validatePersonal(); err != nil {
		return err
	}
	if f.GetActor() != "" {
		return chain.ValidateText("actor", f.GetActor())
	}
	return nil
}

func (f *NewFact) validatePersonal() error {
	if len(f.GetPersonal()) == 0 {
		return nil
	}
	if n := len(f.GetPersonal()); n > MaxPersonalFields {
		return chain.OverLimit("personal", n, MaxPersonalFields, "fields")
	}
	if f.GetPayloadRef() != "" {
		return &chain.FieldError{Field: "personal", Problem: "needs the payload in the fact, and cannot be cut out of an upload or a digest"}
	}
	for i, field := range f.GetPersonal() {
		if err := chain.ValidateText("subject", field.GetSubject()); err != nil {
			return inPersonal(i, err)
		}
		if n := len(field.GetPointer()); n > MaxPointerSize {
			return inPersonal(i, chain.OverLimit("pointer", n, MaxPointerSize, "bytes"))
		}
	}
	if n := len(f.AllSubjects()); n > chain.MaxSubjects {
		return chain.OverLimit("subjects", n, chain.MaxSubjects, "names, with those of the personal fields")
	}
	return nil
}

func inPersonal(i int, err error) error {
	if invalid, ok := errors.AsType[*chain.FieldError](err); ok {
		invalid.Field = fmt.Sprintf("personal[%d].%s", i, invalid.Field)
	}
	return err
}

// AllSubjects returns the subjects that the fact's entry gets, each once: those listed, and then those of its personal fields.
func (f *NewFact) AllSubjects() []string {
	subjects := make([]string, 0, len(f.GetSubjects()))
	add := func(subject string) {
		if !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	for _, subject := range f.GetSubjects() {
		add(subject)
	}
	for _, field := range f.GetPersonal() {
		add(field.GetSubject())
	}
	return subjects
}

// OptionalTime converts a field that may be absent.
func OptionalTime(field string, stamp *timestamppb.Timestamp) (*time.Time, error) {
	if stamp == nil {
		return nil, nil
	}
	if !stamp.IsValid() {
		return nil, &chain.FieldError{Field: field, Problem: "is not a time in the years 1 to 9999"}
	}
	return new(stamp.AsTime()), nil
}
