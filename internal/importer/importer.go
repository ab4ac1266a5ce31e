// Package importer turns the rows of JSON Lines, JSON array and CSV files into facts.
//
// Entries are permanent, so an import has two passes. Plan.Check reads every input
// to its end and refuses whatever the daemon would refuse. Plan.Append then
// reads the same bytes again and appends them in order. Memory depends on the
// largest row, not on the number of rows.
package importer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// MaxRowSize is the most bytes in a row, which is held in memory whole.
const MaxRowSize = 64 << 20

// Options says how rows become facts. Each field is the flag of the same name,
// and messages speak of the flags.
type Options struct {
	Stream, StreamFrom string
	Type, TypeFrom     string
	IDFrom, Source     string
	SubjectFrom        []string
	Personal           []string // SUBJECT_FIELD=FIELD
	ActorFrom          string
	LabelFrom          []string // KEY=FIELD
	Optional           []string
	SkipErased         bool

	TimeFrom, TimeFormat, Timezone, DST string

	Format, Separator string
	HeaderLine        int

	// Stdin is read for the path "-".
	Stdin io.Reader
}

// Progress is told how many more bytes of input a pass has finished.
type Progress func(bytes int64)

// A UsageError reports options that are wrong whatever the inputs hold.
type UsageError string

func (e UsageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return UsageError(fmt.Sprintf(format, args...)) }

// A lineError is a problem with one line of the input being read. It never repeats content.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

func linef(line int, format string, args ...any) error {
	return &lineError{line, fmt.Errorf(format, args...)}
}

// A Plan is one import: its inputs, and what Check learnt of them. It must be closed.
type Plan struct {
	// Bytes is the size of the inputs. With a pipe among them it is -1 until they are checked.
	Bytes int64
	Rows  int64
	// First is the fact of the first row, without its payload. It is nil if there are no rows.
	First *lacunav1.NewFact
	// Notices is what the user should know before the facts are appended.
	Notices []string

	options Options
	mapping *mapping
	inputs  []*input
	scratch scratch
}

// NewPlan checks the options and that the inputs exist. It reads nothing.
func NewPlan(paths []string, o Options) (*Plan, error) {
	m, err := newMapping(o)
	if err := cmp.Or(err, checkReadingOptions(paths, o)); err != nil {
		return nil, err
	}
	p := &Plan{options: o, mapping: m}
	for _, path := range paths {
		in, err := newInput(path, o, m.columnNames(), &p.scratch)
		if err != nil {
			return nil, err
		}
		p.inputs = append(p.inputs, in)
		if in.info == nil || p.Bytes < 0 {
			p.Bytes = -1
		} else {
			p.Bytes += in.info.Size()
		}
	}
	return p, nil
}

// Reads reports whether the file at path is one of the inputs.
func (p *Plan) Reads(path string) bool {
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(p.inputs, func(in *input) bool { return os.SameFile(info, in.info) })
}

// Close releases the temporary file, if there is one.
func (p *Plan) Close() error { return p.scratch.close() }

// Check reads the inputs to their ends, and reports the first problem. One that depends on the ledger is left to [Plan.Exposure].
func (p *Plan) Check(ctx context.Context, progress Progress) error {
	ids := newIDSet(&p.scratch)
	p.Bytes = 0
	for i, in := range p.inputs {
		if err := p.checkInput(ctx, i, ids, progress); err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		p.Rows += in.rows
		p.Bytes += in.size
	}
	p.gatherNotices()
	if p.mapping.id != nil {
		return ids.check(p.inputs)
	}
	return checkDefaultIDs(p.inputs)
}

func (p *Plan) checkInput(ctx context.Context, index int, ids *idSet, progress Progress) error {
	in := p.inputs[index]
	times := &timeJudge{clock: p.mapping.clock, field: p.mapping.when, open: p.mapping.clock.orders}
	m := mapper{mapping: p.mapping, idPrefix: in.idPrefix, readTime: times.read}
	namer := p.newNamer(in)
	var permanent chain.Fact
	err := scan(ctx, in.firstPass, func(c *chunk) error {
		if err := m.bind(c.header); err != nil {
			return err
		}
		for i := range c.rows {
			r := &c.rows[i]
			fact, err := m.fact(r)
			if err == nil {
				err = m.validate(fact, &permanent)
			}
			if err != nil {
				return &lineError{r.line, err}
			}
			if m.id != nil {
				if err := ids.add(fact.Id, r.data, place{index, r.line}); err != nil {
					return err
				}
			}
			if exposure := p.exposure(fact, &permanent); exposure != nil && in.exposure == nil {
				in.exposure = &lineError{r.line, exposure}
			}
			namer.add(fact)
			if p.First == nil {
				fact.Payload = nil
				p.First = fact
			}
		}
		progress(c.consumed)
		return nil
	})
	if err != nil {
		return err
	}
	in.rows = m.rows
	namer.finish()
	if in.isKnownByRows() && p.Rows == 0 && p.First != nil {
		p.First.Id = rowID(in.idPrefix, 1)
	}
	in.order, err = times.verdict()
	if err != nil {
		return err
	}
	if p.Rows == 0 && p.First.GetValidFrom() != nil {
		p.First.ValidFrom = times.firsts[in.order]
	}
	return nil
}

func (p *Plan) gatherNotices() {
	notef := func(format string, args ...any) { p.Notices = append(p.Notices, fmt.Sprintf(format, args...)) }
	for _, in := range p.inputs {
		if in.header != nil && in.header.belowTitle {
			notef("%s: the header is line %d, and what stands above it is left out; --header-line names another",
				in.name, in.header.line)
		}
		if in.rows == 0 {
			notef("%s holds no rows", in.name)
		}
	}
	for _, f := range p.mapping.fields {
		if p.Rows > 0 && !f.seen && (f.flag != personalFlag || !f.isName) {
			notef("no row has a value for %s", f)
		}
	}
	for _, personal := range p.mapping.personal {
		if personal.leavesName {
			notef("%s: a row holds its subject's name outside her personal fields, so erasing her takes that row whole; "+
				"to keep the rest, give --personal for the field with the name too", personal)
			return
		}
	}
}
