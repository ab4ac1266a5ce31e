package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// batchBytes ends a batch well inside the daemon's limit, whatever its last fact adds.
const batchBytes = lacunav1.MaxBatchSize / 4

// A Ledger takes the facts of an import. It fails as the client does.
type Ledger interface {
	// Begin starts to append a batch, whole or not at all, and uploads the payloads that are too
	// large for a fact. The batch lands after the fact with the id after, unless that is empty.
	// The outcome is a receipt for each fact, which may come with an error. The
	// outcomes are asked for in order, until one fails.
	Begin(ctx context.Context, facts []*lacunav1.NewFact, after string) (outcome func() ([]*lacunav1.Receipt, error))
	// Has reports whether a fact has the id.
	Has(ctx context.Context, id string) (bool, error)
	// Known returns the receipts of the facts before the first that the ledger
	// lacks. It appends nothing, and fails for an id of a different fact.
	Known(ctx context.Context, facts []*lacunav1.NewFact) ([]*lacunav1.Receipt, error)
}

var errRestored = errors.New("the ledger was restored during the import, and may have lost rows that are counted " +
	"as imported; run the same command again, which adds what is missing")

// Result counts the rows that the ledger acknowledged.
type Result struct {
	Imported int64
	// Skipped rows were in the ledger already, retained or erased.
	Skipped int64
	// Erased counts the skipped rows whose content could not be compared.
	Erased int64
}

// A batch is the facts of one chunk.
type batch struct {
	*rowfile.Chunk
	input *input
	facts []*lacunav1.NewFact
}

// Append appends the checked rows in order. After an error, Result counts what
// was acknowledged before it.
func (p *Plan) Append(ctx context.Context, ledger Ledger, progress Progress) (Result, error) {
	for _, in := range p.inputs {
		if err := in.unchanged(); err != nil {
			return Result{}, fmt.Errorf("%s: %w", in.name, err)
		}
	}
	for attempt := 1; ; attempt++ {
		if err := p.identify(ctx, ledger); err != nil {
			return Result{}, err
		}
		for _, in := range p.inputs {
			if err := p.refuseExposed(ctx, ledger, in); err != nil {
				return Result{}, fmt.Errorf("nothing was imported: %s: %w", in.name, err)
			}
		}
		result, err := p.appendRows(ctx, ledger, progress)
		// Another import may have taken the same free ids for its own pipe just before.
		overtaken := p.inputs[0].isKnownByRows() && p.inputs[0].fresh && result == Result{} && isBareConflict(err)
		if !overtaken || attempt == maxLikeInputs {
			return result, err
		}
	}
}

func (p *Plan) appendRows(ctx context.Context, ledger Ledger, progress Progress) (Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := sender{Plan: p, ledger: ledger, progress: progress}
	for _, in := range p.inputs {
		var sendErr error
		err := p.eachBatch(ctx, in, func(b batch) error {
			sendErr = s.send(ctx, b)
			return sendErr
		})
		if sendErr != nil {
			return s.result, sendErr
		}
		if err != nil {
			// The calls in flight are awaited first, or their receipts would be lost.
			err = cmp.Or(s.await(0), fmt.Errorf("%s: %w", in.name, err))
			return s.result, err
		}
	}
	err := s.await(0)
	return s.result, err
}

// eachBatch reads a checked input again. Unlike rowfile.Scan it waits for the reader, since another pass may follow.
func (p *Plan) eachBatch(ctx context.Context, in *input, handle func(batch) error) error {
	m := p.mapping.NewMapper(in.order)
	var number int64
	ended := make(chan struct{})
	defer func() { <-ended }()
	read := func(out *rowfile.Chunker) error {
		defer close(ended)
		return in.secondPass(out)
	}
	return rowfile.Scan(ctx, read, func(c *rowfile.Chunk) error {
		if err := m.Bind(c.Header); err != nil {
			return err
		}
		b := batch{Chunk: c, input: in}
		for _, r := range c.Rows {
			number++
			fact, err := m.Fact(r, rowID(in.idPrefix, number))
			if err != nil {
				return rowfile.AtLine(r.Line, err)
			}
			b.facts = append(b.facts, fact)
		}
		return handle(b)
	})
}

// count adds receipts to the result, and reports whether they have the origin of all before them.
func (s *sender) count(facts []*lacunav1.NewFact, receipts []*lacunav1.Receipt) bool {
	for i, receipt := range receipts {
		s.origin = cmp.Or(s.origin, receipt.GetOrigin())
		switch {
		case isErased(receipt):
			s.result.Erased++
			s.result.Skipped++
		case receipt.GetDuplicate():
			s.result.Skipped++
		default:
			s.result.Imported++
			s.lastImported = facts[i].GetId()
		}
	}
	return len(receipts) == 0 || receipts[0].GetOrigin() == s.origin
}

// isErased reports whether a receipt is of an earlier fact whose payload is gone, wholly or partly.
func isErased(r *lacunav1.Receipt) bool { return r.GetDuplicate() && len(r.GetSalt()) == 0 }

// A conflictError is a row whose id belongs to a different fact.
type conflictError string

func (e conflictError) Error() string { return string(e) }

// isBareConflict reports whether an error is a conflict, with nothing else that must be reported.
func isBareConflict(err error) bool {
	return errors.As(err, new(conflictError)) && !errors.As(err, new(*client.UploadsLeftError))
}

// locate says which rows a call failed on, in place of the daemon's index into the batch.
func (p *Plan) locate(err error, in *input, rows []rowfile.Row) error {
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || refusal.Fact < 0 || refusal.Fact >= len(rows) {
		return fmt.Errorf("lines %d to %d: %w", rows[0].Line, rows[len(rows)-1].Line, err)
	}
	problem := strings.TrimLeft(strings.TrimPrefix(refusal.Error(), fmt.Sprintf("facts[%d]", refusal.Fact)), ".: ")
	cause := errors.New(problem)
	if refusal.Reason == lacunav1.ReasonIDConflict {
		cause = conflictError(problem + "; " + p.conflictAdvice(in))
	}
	located := rowfile.AtLine(rows[refusal.Fact].Line, cause)
	if left, ok := errors.AsType[*client.UploadsLeftError](err); ok {
		return errors.Join(located, left)
	}
	return located
}

// fitting returns how many of facts go in one call.
func fitting(facts []*lacunav1.NewFact) int {
	size := 0
	for i, f := range facts {
		size += len(f.Payload) + len(f.Id) + len(f.Stream) + len(f.Type) + len(f.Actor)
		for _, name := range f.Subjects {
			size += len(name)
		}
		for _, field := range f.Personal {
			size += proto.Size(field)
		}
		for key, value := range f.Labels {
			size += len(key) + len(value)
		}
		if size >= batchBytes {
			return i + 1
		}
	}
	return len(facts)
}

func (p *Plan) conflictAdvice(in *input) string {
	switch {
	case p.options.Mapping.IDFrom != "":
		return "the row or the flags have changed since it was imported, or --id-from names a field that is not unique"
	case p.options.Source != "":
		return "this --source was used with other rows or other flags; give new rows a new --source"
	case in.isKnownByRows():
		return "an input that began with the same rows was imported before; if this one is new, give it a --source of its own"
	}
	return "a file of this name and modification time was imported with other rows or other flags; " +
		"if this one is new, give it a --source of its own"
}
