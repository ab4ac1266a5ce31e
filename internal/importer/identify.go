package importer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/blake3"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An id is permanent, so it cannot depend on content, and two different inputs
// can ask for the same ids. The ledger tells them apart by their retained rows.
// This file asks it before anything is appended.

const (
	// maxLikePipes is how many different pipes of one shape are told apart. Each costs a later one a comparison.
	maxLikePipes = 1000
	// maxLargeLikePipes is that for pipes of more than 1 MiB, whose comparison may need uploads.
	maxLargeLikePipes = 30
)

// A match is what the ledger holds under an input's ids.
type match int

const (
	matchNothing match = iota
	// matchRetained is a row of the input, byte for byte.
	matchRetained
	// matchErased is only erased facts, which may or may not be the input's rows.
	matchErased
)

const erasedAdvice = "has been erased, so nothing is left to tell whether these are the same rows; " +
	"if they are, give --skip-erased, and if they are new, give them a --source of their own"

// identify chooses each input's ids, and refuses an input whose rows might be skipped though they are new.
func (p *Plan) identify(ctx context.Context, ledger Ledger) error {
	if p.mapping.id != nil || p.options.Source != "" {
		return nil
	}
	claimed := map[string]*input{}
	for _, in := range p.inputs {
		var err error
		switch {
		case in.rows == 0:
			continue
		case p.isNameless(in):
			err = p.identifyPipe(ctx, ledger, in, claimed)
		default:
			err = p.identifyFile(ctx, ledger, in)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
		in.fresh = in.fresh && claimed[in.idPrefix] == nil
		claimed[in.idPrefix] = in
	}
	return nil
}

// isNameless reports whether only its rows can tell an input from another.
func (p *Plan) isNameless(in *input) bool {
	return in.info == nil && p.mapping.id == nil && p.options.Source == ""
}

func (p *Plan) identifyFile(ctx context.Context, ledger Ledger, in *input) error {
	found, err := p.match(ctx, ledger, in)
	if err == nil && found == matchErased && !p.options.SkipErased {
		return errors.New("all that was imported from a file of this name and modification time " + erasedAdvice)
	}
	in.fresh = found == matchNothing
	return err
}

// identifyPipe gives a pipe the ids of the earlier one with its rows, or else the first of its shape that are free.
func (p *Plan) identifyPipe(ctx context.Context, ledger Ledger, in *input, claimed map[string]*input) error {
	limit := maxLikePipes
	if in.size > lacunav1.MaxInline {
		limit = maxLargeLikePipes
	}
	erasedPrefix := ""
	in.fresh = false
	for number := range limit {
		in.idPrefix = pipePrefix(in.shape, number)
		if other := claimed[in.idPrefix]; other != nil && !sameBytes(other, in) {
			continue
		}
		found, err := p.match(ctx, ledger, in)
		switch {
		case isBareConflict(err):
			continue
		case err != nil || found == matchRetained:
			return err
		case found == matchErased:
			erasedPrefix = in.idPrefix
		case erasedPrefix == "":
			in.fresh = true
			return nil
		case p.options.SkipErased:
			in.idPrefix = erasedPrefix
			return nil
		default:
			return errors.New("all that was imported from an earlier pipe like this one " + erasedAdvice)
		}
	}
	return fmt.Errorf("%d pipes with as many rows, and the same streams, types, labels and times, were imported before, "+
		"and no more are told apart; give each pipe a --source of its own, or give --id-from", limit)
}

// errMatched ends a comparison that has its answer.
var errMatched = errors.New("matched")

// match compares an input's rows with the ledger's, up to the first that is retained or missing.
// The ledger has an input's rows from the first on, since they land in order.
func (p *Plan) match(ctx context.Context, ledger Ledger, in *input) (match, error) {
	has, err := ledger.Has(ctx, rowID(in.idPrefix, 1))
	if err != nil || !has {
		return matchNothing, err
	}
	found := matchErased
	err = p.eachBatch(ctx, in, func(b batch) error {
		for from := 0; from < len(b.facts); {
			to := from + fitting(b.facts[from:])
			known, err := ledger.Known(ctx, b.facts[from:to])
			if err != nil {
				return p.locate(err, in, b.rows[from:to])
			}
			if slices.ContainsFunc(known, func(r *lacunav1.Receipt) bool { return !isErased(r) }) {
				found = matchRetained
			}
			if found == matchRetained || len(known) < to-from {
				return errMatched
			}
			from = to
		}
		return nil
	})
	if errors.Is(err, errMatched) {
		err = nil
	}
	return found, err
}

func sameBytes(a, b *input) bool {
	return slices.EqualFunc(a.blocks, b.blocks, func(x, y block) bool { return x.digest == y.digest })
}

// addToShape adds a row to the shape of a pipe. That is a digest of the permanent
// fields of its rows, so it tells nothing that the chain does not.
func addToShape(shape *blake3.Hasher, f *lacunav1.NewFact) {
	fmt.Fprintf(shape, "%q %q %d %d", f.GetStream(), f.GetType(), f.GetValidFrom().GetSeconds(), f.GetValidFrom().GetNanos())
	for _, key := range slices.Sorted(maps.Keys(f.GetLabels())) {
		fmt.Fprintf(shape, " %q %q", key, f.GetLabels()[key])
	}
	fmt.Fprintln(shape)
}

// pipePrefix begins the ids of one of the pipes that have a shape. No file's name is empty, and no --source holds a NUL.
func pipePrefix(shape string, number int) string {
	return idPrefix(fmt.Sprintf("\x00%s\x00%d", shape, number))
}
