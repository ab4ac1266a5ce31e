package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	"github.com/lacuna-ledger/lacuna/internal/ingest"
	"github.com/lacuna-ledger/lacuna/internal/names"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A row is exposed if what its fact keeps for ever would hold a name that can be erased, or let anyone test a guess at one.
// Such a row is refused only if it is new: release 0.1 took them, and its imports can be run again.

// exposure says how a row is exposed, or is nil.
func (p *Plan) exposure(f *lacunav1.NewFact, permanent *chain.Fact) error {
	const forEver = "is permanent and can never be erased"
	if source := p.options.Source; source != "" && givesAway(source, f) {
		return errors.New("--source holds one of the row's subjects or the name of its stream, and the ids that are made from it " +
			"would let anyone test a guess at that after an erasure; give a --source that names nobody, such as a date")
	}
	bad, exposed := errors.AsType[*chain.FieldError](ingest.CheckPermanent(permanent, f.GetSubjects()))
	switch {
	case !exposed:
		return nil
	case bad.Field != "id":
		return fmt.Errorf("%s holds one of the row's subjects, but %s; use another value", p.mapping.FlagOf(bad.Field), forEver)
	case p.options.Mapping.IDFrom == "":
		return errors.New("the row's number, which is in its id, is also one of its subjects; " +
			`tell them apart with a template for the subject, such as "customer/{id}"`)
	}
	return fmt.Errorf("%s holds one of the row's subjects, but an id %s; leave out --id-from, "+
		"and the rows are known by their file, or by --source", p.mapping.FlagOf("id"), forEver)
}

// Exposure returns the first row that is refused unless the ledger has it already, or nil.
func (p *Plan) Exposure() error {
	for _, in := range p.inputs {
		if in.exposure != nil {
			return fmt.Errorf("%s: %w", in.name, in.exposure)
		}
	}
	return nil
}

// refuseExposed fails for the first exposed row that the ledger lacks.
func (p *Plan) refuseExposed(ctx context.Context, ledger Ledger, in *input) error {
	if in.exposure == nil {
		return nil
	}
	var permanent chain.Fact
	return p.eachBatch(ctx, in, func(b batch) error {
		for i, f := range b.facts {
			if err := f.Permanent(&permanent); err != nil {
				return err
			}
			exposure := p.exposure(f, &permanent)
			if exposure == nil {
				continue
			}
			has, err := ledger.Has(ctx, f.GetId())
			if err != nil {
				return err
			}
			if !has {
				return rowfile.AtLine(b.Rows[i].Line, exposure)
			}
		}
		return nil
	})
}

// givesAway reports whether an input's name and a fact's subject or stream have the one in the other.
// One plain word, as in orders.jsonl, names a kind of thing, and counts only if it is a whole subject.
func givesAway(inputName string, f *lacunav1.NewFact) bool {
	hasSubject := func(subject string) bool { return holds(inputName, subject) }
	isInSubject := func(subject string) bool { return holds(subject, inputName) }
	return slices.ContainsFunc(f.GetSubjects(), hasSubject) ||
		!isPlainWord(f.GetStream()) && holds(inputName, f.GetStream()) ||
		!isPlainWord(inputName) && (holds(f.GetStream(), inputName) || slices.ContainsFunc(f.GetSubjects(), isInSubject))
}

func holds(text, name string) bool {
	var room [chain.MaxTextSize]byte
	words := names.AppendWords(room[:0], name)
	return !words.IsShort() && words.InCompound(text)
}

func isPlainWord(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
}
