package erasure

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// notePermanent shows the fields of a fact that will go on holding the subject's name or the text.
func (p *plan) notePermanent(e *chain.Entry) {
	if p.text == nil {
		return
	}
	f := &e.Fact
	for _, field := range [...]struct{ name, value string }{
		{"id", f.ID}, {"stream", f.Stream}, {"type", f.Type}, {"media_type", f.MediaType},
		{"engine_commit", f.EngineCommit}, {"principal", e.Principal.Name},
	} {
		if p.text.In([]byte(field.value)) {
			p.showPermanent(e.Seq, field.name)
		}
	}
	if slices.ContainsFunc(f.Labels, func(l chain.Label) bool { return p.text.In([]byte(l.Key)) || p.text.In([]byte(l.Value)) }) {
		p.showPermanent(e.Seq, "labels")
	}
}

// noteReasons shows the holds and releases whose reasons name the subject, since no subject reaches a record.
func (p *plan) noteReasons(ctx context.Context) error {
	for _, kind := range []chain.Kind{chain.KindHold, chain.KindRelease} {
		for e, err := range p.l.Records(ctx, kind, 0) {
			if err != nil {
				return err
			}
			reason, err := reasonOf(p.l, e)
			if err != nil {
				return err
			}
			if p.text.WordIn([]byte(reason.GetText())) {
				p.showPermanent(e.Seq, "reason")
			}
		}
	}
	return nil
}

func (p *plan) showPermanent(seq chain.Seq, field string) {
	list(&p.shown.Permanent, &p.shown.PermanentFields, &lacunav1.PermanentField{Seq: uint64(seq), Field: field})
}
