package query

import (
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Corrections returns the last correction of each fact that has one.
func Corrections(l *state.State, req *lacunav1.ListCorrectionsRequest) (*lacunav1.ListCorrectionsResponse, error) {
	if len(req.GetFacts()) > lacunav1.MaxListed {
		return nil, chain.OverLimit("facts", len(req.GetFacts()), lacunav1.MaxListed, "seqs")
	}
	if err := l.CheckSeqs(req.GetOrigin(), req.GetFacts()...); err != nil {
		return nil, err
	}
	past := l.Past()
	resp := &lacunav1.ListCorrectionsResponse{CorrectedBy: map[uint64]uint64{}, Origin: l.Origin()}
	for _, seq := range req.GetFacts() {
		// A term keeps only the low bits of a number, so one past the end could pass for another.
		if by, corrected := past.CorrectionOf(chain.Seq(seq)); corrected && uint64(by) > seq {
			resp.CorrectedBy[seq] = uint64(by)
		}
	}
	return resp, nil
}
