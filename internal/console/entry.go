package console

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxShown is the most bytes of a payload or projection that a page shows.
	maxShown = 64 << 10
	// maxDepth is the deepest JSON that is indented, since every level lengthens every line.
	maxDepth = 24
)

type factPage struct {
	*lacunav1.Entry
	// Parts that the fact lacks are nil.
	Payload, View, Projection *part
	// Left takes the place of the payload in a partly erased fact.
	Left     *part
	SignedBy []byte

	Sources, Derived []*lacunav1.Entry
	// OtherSources and MoreDerived are what the picture has no room for.
	OtherSources []uint64
	MoreDerived  bool
}

// A part is a payload, view or projection.
type part struct {
	*lacunav1.Content
	Seq  uint64
	Name string
	// Withheld is set for an auditor.
	Withheld bool
	// Text is empty unless the content is text. Cut says that there is more.
	Text string
	Cut  bool
}

type recordPage struct {
	*lacunav1.Entry
	// Erasure is the one that the record belongs to, or 0.
	Erasure uint64
	Fields  string
}

func (r *pageRequest) entry() error {
	e, err := r.pathEntry(true)
	if err != nil {
		return err
	}
	if e.GetRecord() != nil {
		return r.record(e)
	}
	p := factPage{
		Entry: e, Payload: r.part(e, "payload", e.GetPayload()),
		View: r.part(e, "view", e.GetView()), Projection: r.part(e, "projection", e.GetProjection()),
	}
	if left := e.GetRemainder(); left != nil {
		p.Payload = nil
		p.Left = r.part(e, "remainder", &lacunav1.Content{Data: left.GetData(), Size: uint64(len(left.GetData())), Damaged: left.GetDamaged()})
	}
	if signature := e.GetSignature().GetData(); len(signature) > ed25519.PublicKeySize {
		p.SignedBy = signature[:ed25519.PublicKeySize]
	}
	if err := r.lineage(&p); err != nil {
		return err
	}
	return render(r, "fact", p)
}

func (r *pageRequest) record(e *lacunav1.Entry) error {
	p := recordPage{Entry: e, Erasure: e.GetRecord().GetCompletion().GetErasure()}
	if order := e.GetRecord().GetErasure(); order != nil {
		p.Erasure = cmp.Or(order.GetFirst(), e.GetSeq())
	}
	fields, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(e.GetRecord())
	if err != nil {
		return err
	}
	p.Fields = string(indented(fields))
	return render(r, "record", p)
}

func (r *pageRequest) part(e *lacunav1.Entry, name string, content *lacunav1.Content) *part {
	if content == nil {
		return nil
	}
	p := &part{Content: content, Seq: e.GetSeq(), Name: name, Withheld: !r.Reads()}
	if data := content.GetData(); utf8.Valid(data) && !bytes.Contains(data, []byte{0}) {
		data = indented(data)
		p.Text = string(bytes.ToValidUTF8(data[:min(len(data), maxShown)], nil))
		p.Cut = len(data) > maxShown
	}
	return p
}

// indented changes only the white space between the values of JSON, and leaves other text alone.
func indented(data []byte) []byte {
	var out bytes.Buffer
	if tooDeep(data) || json.Indent(&out, data, "", "  ") != nil {
		return data
	}
	return out.Bytes()
}

func tooDeep(data []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	for depth := 0; depth <= maxDepth; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return false
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return true
}

// lineage finds the facts one step before and one step after.
func (r *pageRequest) lineage(p *factPage) error {
	sources := p.GetDerivedFrom()
	if old := p.GetSupersedes(); old != 0 && !slices.Contains(sources, old) {
		sources = append([]uint64{old}, sources...)
	}
	for _, seq := range head(sources) {
		source, err := r.get(seq, false)
		if err != nil {
			return err
		}
		p.Sources = append(p.Sources, source)
	}
	p.OtherSources = sources[len(p.Sources):]
	derived, err := r.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{DerivedFrom: p.GetSeq()}, Limit: shownInList})
	p.Derived = derived.Entries
	p.MoreDerived = derived.More
	return err
}
