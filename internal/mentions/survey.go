package mentions

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Survey is what a search of the whole ledger found of a person.
type Survey struct {
	// Facts hold her name as whole words in their content or their subjects.
	Facts []chain.Seq
	// Unsearched are the entries that could not be searched.
	Unsearched []chain.Seq
	// The search broke off at the seq BrokeOff, if that is below Size.
	BrokeOff, Size chain.Seq
}

// Survey searches every retained fact. It fails only when its context ends, since a store
// that is out of reach must not keep a person from being erased.
func (s *Sought) Survey(ctx context.Context, ledger *state.State) (*Survey, error) {
	found := &Survey{Size: ledger.Size()}
	for stretch, err := range search.Facts(ctx, ledger, s.Text, 0, found.Size) {
		if err != nil {
			break
		}
		found.Facts = append(found.Facts, stretch.Matches...)
		found.Unsearched = append(found.Unsearched, stretch.Damaged...)
		found.BrokeOff = stretch.Next
	}
	return found, ctx.Err()
}

// Exports calls visit with each export or disclosure that covered a fact about some names, oldest first.
// It returns the entries that may record one, and cannot be read.
func Exports(
	ctx context.Context, ledger *state.State, person []chain.BlobNumber, visit func(*lacunav1.PastExport),
) (damaged []chain.Seq, _ error) {
	if len(person) == 0 {
		return nil, nil
	}
	for e, err := range ledger.Records(ctx, chain.KindExport, 0) {
		if seq, isDamaged := fault.DamagedSeq(err); isDamaged {
			damaged = append(damaged, seq)
			continue
		}
		if err != nil {
			return nil, err
		}
		kind, err := exportKind(ctx, ledger, e, person)
		if err != nil {
			return nil, err
		}
		if kind != "" {
			visit(&lacunav1.PastExport{
				Seq: uint64(e.Seq), ExportedAt: timestamppb.New(e.FirstTime()), ExportedBy: e.Principal.Proto(),
				Kind: kind, Disclosed: e.Record.GetExport().GetDisclosed(),
			})
		}
	}
	return damaged, nil
}

// exportKind returns nothing for an export that had none of her facts.
func exportKind(ctx context.Context, ledger *state.State, e *chain.Entry, person []chain.BlobNumber) (string, error) {
	export := e.Record.GetExport()
	hers := state.Selection{To: e.Seq, Subjects: person}
	var kind string
	switch {
	case export.GetSubject() != 0:
		for _, name := range person {
			if uint64(name) == export.GetSubject() {
				return "subject", nil
			}
		}
		return "", nil
	case export.GetDisclosed() != 0:
		kind = "disclosure"
		hers.From = chain.Seq(export.GetDisclosed())
		hers.To = hers.From + 1
	default:
		kind = "stream"
		hers.Streams = []chain.StreamID{{Text: export.GetStream(), Name: chain.BlobNumber(export.GetStreamName())}}
	}
	then := ledger.PastAt(e.Seq)
	for fact, err := range ledger.Scan(ctx, hers) {
		if _, damaged := fault.DamagedSeq(err); damaged {
			return kind, nil // the index says that it is hers
		}
		if err != nil {
			return "", err
		}
		if !then.IsErased(fact.Seq) {
			return kind, nil
		}
	}
	return "", nil
}
