package browse

import (
	"cmp"
	"crypto/ed25519"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/console/view"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type factPage struct {
	web.Row
	// Findings are what a verification found wrong with it.
	Findings []*lacunav1.Finding
	// Parts that the fact lacks are nil.
	Payload, View, Projection *part
	// Left takes the place of the payload in a partly erased fact.
	Left     *part
	SignedBy []byte
	// Protections are shown to compliance staff.
	Protections []*lacunav1.Protection

	Sources []*lacunav1.Entry
	Derived []web.Row
	// OtherSources and MoreDerived are what the picture has no room for.
	OtherSources []uint64
	MoreDerived  bool
}

type recordPage struct {
	*lacunav1.Entry
	Findings []*lacunav1.Finding
	// Erasure is the one that the record belongs to, or 0.
	Erasure uint64
	Details []words.Detail
	// Explained is nil but for compliance staff.
	Explained *lacunav1.ExplainEntryResponse
}

// Entry shows a fact or a record.
func (v *Verifier) Entry(r *web.Request) error {
	e, err := r.PathEntry(true)
	if err != nil {
		return err
	}
	var explained *lacunav1.ExplainEntryResponse
	if r.Erases() {
		explained, err = r.Explain(r.Seq)
		if err := r.TolerateDamage(err); err != nil {
			return err
		}
	}
	findings := v.findingsOn(r, r.Seq)
	if e.GetRecord() != nil {
		return showRecord(r, recordPage{Entry: e, Findings: findings, Explained: explained})
	}
	rows, err := r.Rows([]*lacunav1.Entry{e})
	if err != nil {
		return err
	}
	p := factPage{Row: rows[0], Findings: findings, Protections: explained.GetProtections()}
	if err := cmp.Or(p.addContent(r), p.addLineage(r)); err != nil {
		return err
	}
	return web.Render(r, templates, "fact", p)
}

func showRecord(r *web.Request, p recordPage) error {
	p.Details = words.Details(p.GetRecord())
	p.Erasure = p.GetRecord().GetCompletion().GetErasure()
	if order := p.GetRecord().GetErasure(); order != nil {
		p.Erasure = cmp.Or(order.GetFirst(), p.GetSeq())
	}
	return web.Render(r, templates, "record", p)
}

func (p *factPage) addContent(r *web.Request) (err error) {
	newPart := func(name string, content *lacunav1.Content) *part {
		if content == nil {
			return nil
		}
		return &part{Content: content, Seq: p.GetSeq(), Name: name, Withheld: !r.Reads()}
	}
	p.Payload = newPart("payload", p.GetPayload())
	p.View = newPart("view", p.GetView())
	p.Projection = newPart("projection", p.GetProjection())
	for _, part := range []*part{p.Payload, p.View, p.Projection} {
		if part != nil {
			part.setText(part.GetData(), nil)
		}
	}
	if left := p.GetRemainder(); left != nil {
		p.Payload = nil
		p.Left = newPart("remainder", &lacunav1.Content{Size: uint64(len(left.GetData())), Damaged: left.GetDamaged()})
		p.Left.setText(left.GetData(), left.GetGaps())
	}
	if signature := p.GetSignature().GetData(); len(signature) > ed25519.PublicKeySize {
		p.SignedBy = signature[:ed25519.PublicKeySize]
	}
	if size := p.GetView().GetSize(); size == 0 || size > view.MaxSize || p.GetView().GetDigestOnly() {
		return nil
	}
	f, err := frameOf(r)
	if err == nil && f.Kind != view.Unknown {
		p.View.Frame = f
	}
	p.View.Text = nil
	return r.TolerateDamage(err)
}

// addLineage finds the facts one step before and one step after.
func (p *factPage) addLineage(r *web.Request) error {
	sources := p.GetDerivedFrom()
	if old := p.GetSupersedes(); old != 0 && !slices.Contains(sources, old) {
		sources = append([]uint64{old}, sources...)
	}
	for _, seq := range web.Head(sources) {
		source, err := r.Get(seq, false)
		if err != nil {
			return err
		}
		p.Sources = append(p.Sources, source)
	}
	p.OtherSources = sources[len(p.Sources):]
	derived, err := r.List(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{DerivedFrom: p.GetSeq()}, Limit: web.ShownInList})
	p.Derived = derived.Rows
	p.MoreDerived = derived.Next != nil
	return err
}

type derivedPage struct {
	web.Listing
	Fact *lacunav1.Entry
}

// Derived lists the facts that derive from one.
func Derived(r *web.Request) (err error) {
	var p derivedPage
	p.Fact, err = r.PathFact()
	if err != nil {
		return err
	}
	p.Listing, err = r.ListPage(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{DerivedFrom: p.Fact.GetSeq()}})
	if err != nil {
		return err
	}
	return web.Render(r, templates, "derived", p)
}
