package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An id is permanent, so it cannot depend on content, and two different inputs
// can ask for the same ids. The ledger tells them apart by their retained rows.
// This file asks it before anything is appended.

const (
	// maxLikeInputs is how many different inputs of one shape are told apart. Each costs a later one a comparison.
	maxLikeInputs = 1000
	// maxLargeLikeInputs is that for inputs of more than 1 MiB, whose comparison may need uploads.
	maxLargeLikeInputs = 30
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

const erasedAdvice = "has been erased, wholly or partly, so nothing is left to tell whether these are the same rows; " +
	"if they are, give --skip-erased, and if they are new, give them a --source of their own"

// identify chooses each input's ids, and refuses an input whose rows might be skipped though they are new.
func (p *Plan) identify(ctx context.Context, ledger Ledger) error {
	if p.options.Mapping.IDFrom != "" || p.options.Source != "" {
		return nil
	}
	claimed := map[string]*input{}
	for _, in := range p.inputs {
		var err error
		switch {
		case in.rows == 0:
			continue
		case in.isKnownByRows():
			err = p.identifyByRows(ctx, ledger, in, claimed)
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

func (p *Plan) identifyFile(ctx context.Context, ledger Ledger, in *input) error {
	found, err := p.match(ctx, ledger, in)
	if err == nil && found == matchErased && !p.options.SkipErased {
		return errors.New("all that was imported from a file of this name and modification time " + erasedAdvice)
	}
	in.fresh = found == matchNothing
	return err
}

// identifyByRows gives an input the ids of the earlier one with its rows, or else the first of its shape that are free.
func (p *Plan) identifyByRows(ctx context.Context, ledger Ledger, in *input, claimed map[string]*input) error {
	if in.namedPrefix != "" {
		in.idPrefix = in.namedPrefix
		err := p.identifyFile(ctx, ledger, in)
		if err != nil || !in.fresh { // it has ids from its name, as release 0.1 gave every file
			return err
		}
	}
	limit := maxLikeInputs
	if in.size > lacunav1.MaxInline {
		limit = maxLargeLikeInputs
	}
	erasedPrefix := ""
	in.fresh = false
	for number, compared := 0, 0; compared < limit; number++ {
		in.idPrefix = shapePrefix(in.shape, number)
		if other := claimed[in.idPrefix]; other != nil && !sameBytes(other, in) {
			continue
		}
		compared++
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
			return errors.New("all that was imported from an earlier input like this one " + erasedAdvice)
		}
	}
	return fmt.Errorf("%d inputs that only their rows tell from this one were imported before, "+
		"and no more are told apart; give each a --source of its own, or give --id-from", limit)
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
				return p.locate(err, in, b.Rows[from:to])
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
