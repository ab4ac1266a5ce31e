// Package importer turns the rows of JSON and CSV files into facts. Package rowfile reads
// the rows and package mapping makes a fact of each; this one gives them ids, and appends them.
//
// Entries are permanent, so an import has two passes. Plan.Check reads every input
// to its end and refuses whatever the daemon would refuse. Plan.Append then
// reads the same bytes again and appends them in order. Memory depends on the
// largest row, not on the number of rows.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/importer/mapping"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Options are the flags of `lacuna import`, which messages speak of.
type Options struct {
	Reading    rowfile.Options
	Mapping    mapping.Options
	Source     string
	SkipErased bool
	// Stdin is read for the path "-".
	Stdin io.Reader
}

// Progress is told how many more bytes of input a pass has finished.
type Progress func(bytes int64)

// A UsageError reports options that are wrong whatever the inputs hold.
type UsageError string

func (e UsageError) Error() string { return string(e) }

func checkSources(paths []string, o Options) error {
	stdin := slices.Index(paths, stdinPath)
	switch {
	case stdin >= 0 && slices.Contains(paths[stdin+1:], stdinPath):
		return errors.New("standard input can be read only once")
	case o.Source != "" && o.Mapping.IDFrom != "":
		return errors.New("give --source or --id-from, not both")
	case o.Source != "" && len(paths) > 1:
		return fmt.Errorf("--source names one input, and there are %d", len(paths))
	}
	return nil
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
	mapping *mapping.Mapping
	inputs  []*input
	scratch scratch
}

// NewPlan checks the options and that the inputs exist. It reads nothing.
func NewPlan(paths []string, o Options) (*Plan, error) {
	if i := slices.Index(o.Mapping.Optional, o.Reading.Rows); i >= 0 && o.Reading.Rows != "" {
		o.Reading.RowsOptional = true
		o.Mapping.Optional = slices.Concat(o.Mapping.Optional[:i], o.Mapping.Optional[i+1:])
	}
	m, err := mapping.New(o.Mapping)
	if err := cmp.Or(err, o.Reading.Validate(), checkSources(paths, o)); err != nil {
		return nil, UsageError(err.Error())
	}
	p := &Plan{options: o, mapping: m}
	for _, path := range paths {
		in, err := newInput(path, o, m.ColumnNames(), &p.scratch)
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
	if p.options.Mapping.IDFrom != "" {
		return ids.check(p.inputs)
	}
	return checkDefaultIDs(p.inputs)
}

func (p *Plan) checkInput(ctx context.Context, index int, ids *idSet, progress Progress) error {
	in := p.inputs[index]
	checker := p.mapping.NewChecker(p.options.Reading.Rows != "")
	namer := p.newNamer(in)
	var permanent chain.Fact
	err := rowfile.Scan(ctx, in.firstPass, func(c *rowfile.Chunk) error {
		if err := checker.Bind(c.Header); err != nil {
			return err
		}
		for _, r := range c.Rows {
			in.rows++
			fact, err := checker.Check(r, rowID(in.idPrefix, in.rows), &permanent)
			if err != nil {
				return err
			}
			if p.options.Mapping.IDFrom != "" {
				if err := ids.add(fact.Id, r.Data, place{index, r.Line}); err != nil {
					return err
				}
			}
			if exposure := p.exposure(fact, &permanent); exposure != nil && in.exposure == nil {
				in.exposure = rowfile.AtLine(r.Line, exposure)
			}
			namer.add(fact)
			if p.First == nil {
				fact.Payload = nil
				p.First = fact
			}
		}
		progress(c.Consumed)
		return nil
	})
	if err != nil {
		return err
	}
	namer.finish()
	if in.isKnownByRows() && p.Rows == 0 && p.First != nil {
		p.First.Id = rowID(in.idPrefix, 1)
	}
	in.order, err = checker.Finish()
	if err != nil {
		return err
	}
	if p.Rows == 0 && p.First.GetValidFrom() != nil {
		p.First.ValidFrom = timestamppb.New(checker.FirstTime())
	}
	return nil
}

func (p *Plan) gatherNotices() {
	notef := func(format string, args ...any) { p.Notices = append(p.Notices, fmt.Sprintf(format, args...)) }
	for _, in := range p.inputs {
		if h := in.file.Header; h != nil && h.BelowTitle {
			notef("%s: the header is line %d, and what stands above it is left out; --header-line names another", in.name, h.Line)
		}
		if in.rows == 0 {
			notef("%s holds no rows", in.name)
		}
	}
	if p.Rows > 0 {
		p.Notices = append(p.Notices, p.mapping.Notices()...)
	}
}
