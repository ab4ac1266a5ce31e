package mapping

import (
	"errors"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	"github.com/lacuna-ledger/lacuna/internal/importer/timetext"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A Checker makes the facts of one input for the first time. It refuses
// what the daemon would, and finds what only the whole input shows.
type Checker struct {
	Mapper
	times    *timetext.Judge
	wrappers wrapperWatch
}

// NewChecker begins an input. With rowsNamed, --rows has said which objects are the rows.
func (m *Mapping) NewChecker(rowsNamed bool) *Checker {
	times := m.clock.NewJudge()
	return &Checker{Mapper{Mapping: m, readTime: times.Read}, times, wrapperWatch{fields: m.fields, over: rowsNamed}}
}

// Check is [Mapper.Fact], and fills in the fact's permanent fields.
func (c *Checker) Check(r rowfile.Row, defaultID string, permanent *chain.Fact) (*lacunav1.NewFact, error) {
	c.wrappers.see(r)
	fact, err := c.Fact(r, defaultID)
	if err != nil {
		return nil, rowfile.AtLine(r.Line, c.wrappers.explain(err))
	}
	if err := c.validate(fact, permanent); err != nil {
		return nil, rowfile.AtLine(r.Line, err)
	}
	return fact, nil
}

// Finish returns the order of the input's dates, once every row is checked.
func (c *Checker) Finish() (timetext.Order, error) {
	order, problem := c.times.Verdict()
	if problem != nil {
		return 0, rowfile.Linef(problem.Line, "%s %w", c.when, problem.Err)
	}
	return order, c.wrappers.verdict()
}

// FirstTime returns the input's first time, in the order that Finish found. The input must have one.
func (c *Checker) FirstTime() time.Time { return c.times.First() }

// validate applies the daemon's own rules to the last fact, and fills in its permanent fields.
func (m *Mapper) validate(f *lacunav1.NewFact, permanent *chain.Fact) error {
	if err := f.Permanent(permanent); err != nil {
		return m.explain(err)
	}
	return m.checkPersonal(f)
}

// explain words the daemon's refusal of the last fact by the flags.
func (m *Mapper) explain(err error) error {
	bad, ok := errors.AsType[*chain.FieldError](err)
	if !ok {
		return err
	}
	if source := m.sourceOf(bad.Field); source != nil {
		return fmt.Errorf("%s: the pointer %s", source, bad.Problem)
	}
	return fmt.Errorf("%s %s", m.FlagOf(bad.Field), bad.Problem)
}
