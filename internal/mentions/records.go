package mentions

import (
	"context"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// reasoned are the records whose reasons nothing keeps from naming a person. An erasure's may name anyone but its own subject.
var reasoned = []chain.Kind{
	chain.KindHold, chain.KindRelease, chain.KindRetention, chain.KindRepeal, chain.KindRejection, chain.KindErasure, chain.KindDismissal,
	chain.KindConsumer, // for its name
}

// RecordFields calls visit with each field of the records before a seq that holds it or one of her values, or may, since it cannot be read.
func (s *Sought) RecordFields(
	ctx context.Context, ledger *state.State, before chain.Seq, values *Values, visit func(seq chain.Seq, field string),
) error {
	for e, err := range ledger.RecordsOf(ctx, reasoned, 0, before) {
		if seq, damaged := fault.DamagedSeq(err); damaged {
			visit(seq, "reason")
			continue
		}
		if err != nil {
			return err
		}
		reason, err := query.Reason(ledger, e, e.Record.GetReason())
		if err != nil {
			return err
		}
		if reason.GetDamaged() || s.In(reason.GetText()) || values.In(reason.GetText()) {
			visit(e.Seq, "reason")
		}
		if name := e.Record.GetConsumer().GetName(); name != "" && s.InIdentifier(name) {
			visit(e.Seq, "name")
		}
		erasure := e.Record.GetErasure()
		if erasure == nil || e.ErasureSeq() != e.Seq {
			continue
		}
		if s.InIdentifier(erasure.GetPolicy()) {
			visit(e.Seq, "policy")
		}
		if decider := erasure.GetDecidedBy(); decider.GetSource() == entryv1.Source_SOURCE_STATED && s.InIdentifier(decider.GetName()) {
			visit(e.Seq, "decided_by")
		}
	}
	return nil
}

// Requests returns the requests for approval whose sealed words hold it, or may, and those whose entries are damaged.
func (s *Sought) Requests(ctx context.Context, ledger *state.State, past *state.Past) (found, damaged []chain.Seq, _ error) {
	for e, err := range ledger.EntriesAt(ctx, past.Retained(past.OfKind(chain.KindRequest, false))) {
		if seq, isDamaged := fault.DamagedSeq(err); isDamaged {
			damaged = append(damaged, seq)
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		words, err := query.Reason(ledger, e, e.Record.GetReason())
		if err != nil {
			return nil, nil, err
		}
		if words.GetDamaged() || s.inRequest(words.GetText()) {
			found = append(found, e.Seq)
		}
	}
	return found, damaged, nil
}

// inRequest looks at the values of a request for an erasure, and not at the keys that every such request has.
func (s *Sought) inRequest(words string) bool {
	var asked lacunav1.ErasePayloadRequest
	if protojson.Unmarshal([]byte(words), &asked) != nil || asked.GetErasure() == nil {
		return s.In(words)
	}
	r := asked.GetErasure()
	prose := append([]string{r.GetSubject(), r.GetContaining(), r.GetReason(), r.GetDecidedBy(), r.GetPolicy()}, r.GetSubjects()...)
	streams := lacunav1.OneAndMore(r.GetStream(), r.GetStreams())
	return slices.ContainsFunc(prose, s.In) || slices.ContainsFunc(streams, s.InIdentifier)
}
