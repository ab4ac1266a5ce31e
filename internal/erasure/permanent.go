package erasure

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/search"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// notePermanent shows the fields of a fact that will go on holding the subject's name or the text.
func (p *plan) notePermanent(e *chain.Entry) {
	if p.texts == nil {
		return
	}
	f := &e.Fact
	if p.idHasText(f.ID) {
		p.showPermanent(e.Seq, "id")
	}
	for _, field := range [...]struct{ name, value string }{
		{"stream", f.Stream}, {"type", f.Type}, {"media_type", f.MediaType},
		{"engine_commit", f.EngineCommit}, {"principal", e.Principal.Name},
	} {
		if p.hasText(field.value) {
			p.showPermanent(e.Seq, field.name)
		}
	}
	if slices.ContainsFunc(f.Labels, func(l chain.Label) bool { return p.hasText(l.Key) || p.hasText(l.Value) }) {
		p.showPermanent(e.Seq, "labels")
	}
}

// idHasText looks only at the whole parts of a UUID, whose digits spell a name such as "Ada" by chance.
func (p *plan) idHasText(id string) bool {
	if uuid.Validate(id) != nil {
		return p.hasText(id)
	}
	return slices.ContainsFunc(p.texts, func(text *search.Text) bool { return text.WordIn([]byte(id)) })
}

func (p *plan) hasText(field string) bool {
	return slices.ContainsFunc(p.texts, func(text *search.Text) bool { return text.In([]byte(field)) })
}

// noteReasons shows the holds and releases whose reasons name the subject, or may, since no subject reaches a record.
func (p *plan) noteReasons(ctx context.Context) error {
	for _, kind := range []chain.Kind{chain.KindHold, chain.KindRelease} {
		for e, err := range p.state.Records(ctx, kind, 0) {
			if err != nil {
				return err
			}
			reason, err := readText(p.state, e, e.Record.GetReason())
			if err != nil {
				return err
			}
			named := func(name *search.Text) bool { return name.WordIn([]byte(reason.GetText())) }
			if reason.GetDamaged() || slices.ContainsFunc(p.texts, named) {
				p.showPermanent(e.Seq, "reason")
			}
		}
	}
	return nil
}

func (p *plan) showPermanent(seq chain.Seq, field string) {
	list(&p.shown.Permanent, &p.shown.PermanentFields, &lacunav1.PermanentField{Seq: uint64(seq), Field: field})
}
