package present

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// EntryJSON is an entry as `show`, `log` and `find` print it.
type EntryJSON struct {
	Seq        uint64            `json:"seq"`
	Kind       string            `json:"kind"`
	ID         string            `json:"id"`
	Stream     string            `json:"stream"`
	Revision   uint64            `json:"revision"`
	Type       string            `json:"type"`
	Labels     map[string]string `json:"labels"`
	Erased     bool              `json:"erased"`
	Marker     *markerJSON       `json:",embed"`
	Damaged    bool              `json:"damaged,omitzero"`
	RecordedAt time.Time         `json:"recorded_at"`
	Hash       terminal.HexBytes `json:"hash"`
	Principal  PrincipalJSON     `json:"principal"`
	Origin     string            `json:"origin,omitempty"`

	// PartlyErased stands beside Erased, so that a reader that knows nothing of personal fields drops the fact.
	PartlyErased bool `json:"partly_erased,omitzero"`
	// StreamName is set if the name is erased or damaged, and Stream therefore empty.
	StreamName *streamNameJSON `json:"stream_name,omitzero"`

	Subjects []string `json:"subjects,omitempty"`
	// Personal are those of the subjects who have, or had, personal fields in the payload.
	Personal     []string `json:"personal,omitempty"`
	Actor        string   `json:"actor,omitempty"`
	MediaType    string   `json:"media_type,omitempty"`
	ValidFrom    string   `json:"valid_from,omitempty"`
	ValidTo      string   `json:"valid_to,omitempty"`
	DerivedFrom  []uint64 `json:"derived_from,omitempty"`
	Supersedes   uint64   `json:"supersedes,omitzero"`
	EngineCommit string   `json:"engine_commit,omitempty"`

	View       *contentJSON    `json:"view,omitzero"`
	Projection *contentJSON    `json:"projection,omitzero"`
	Signature  *contentJSON    `json:"signature,omitzero"`
	Record     *entryv1.Record `json:"record,omitzero"`

	Claim      terminal.HexBytes `json:"claim,omitempty"`
	DigestOnly bool              `json:"digest_only,omitzero"`
	Size       *uint64           `json:"size,omitzero"`
	// Text is a string, since JSON that was embedded as a value would lose its spacing.
	Payload       *string `json:"payload,omitzero"`
	PayloadBase64 string  `json:"payload_base64,omitempty"`
	Remainder     string  `json:"remainder,omitempty"`
}

type streamNameJSON struct {
	Number  uint64      `json:"number"`
	Erased  bool        `json:"erased"`
	Marker  *markerJSON `json:",embed"`
	Damaged bool        `json:"damaged,omitzero"`
}

// kindDamaged stands for the kind of an entry that fails its check.
const kindDamaged = "damaged"

// damagedEntryJSON has none of the keys whose empty values would pass for a fact's.
type damagedEntryJSON struct {
	Seq     uint64      `json:"seq"`
	Kind    string      `json:"kind"`
	Erased  bool        `json:"erased"`
	Marker  *markerJSON `json:",embed"`
	Damaged bool        `json:"damaged"`
	Origin  string      `json:"origin,omitempty"`
}

type PrincipalJSON struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Issuer string `json:"issuer,omitempty"`
}

type contentJSON struct {
	Claim      terminal.HexBytes `json:"claim"`
	DigestOnly bool              `json:"digest_only,omitzero"`
	Shared     bool              `json:"shared,omitzero"`
	Erased     bool              `json:"erased"`
	Marker     *markerJSON       `json:",embed"`
	Damaged    bool              `json:"damaged,omitzero"`
}

// NewEntryJSON leaves out a payload that did not come with the entry.
func NewEntryJSON(e *lacunav1.Entry) *EntryJSON {
	marker := EntryMarker(e)
	payload := e.GetPayload()
	j := &EntryJSON{
		Seq: e.GetSeq(), Kind: e.GetKind(), ID: e.GetId(), Stream: e.GetStream(), Revision: e.GetRevision(), Type: e.GetType(),
		Labels: e.GetLabels(), Erased: marker != nil, Marker: newMarkerJSON(marker), Damaged: IsDamaged(e),
		RecordedAt: e.GetRecordedAt().AsTime(), Hash: e.GetHash(), Principal: NewPrincipalJSON(e.GetPrincipal()),
		Actor: e.GetActor().GetName(), MediaType: e.GetMediaType(), EngineCommit: e.GetEngineCommit(),
		ValidFrom: terminal.FormatTime(e.GetValidFrom()), ValidTo: terminal.FormatTime(e.GetValidTo()),
		DerivedFrom: e.GetDerivedFrom(), Supersedes: e.GetSupersedes(), Record: e.GetRecord(),
		View: newContentJSON(e.GetView()), Projection: newContentJSON(e.GetProjection()), Signature: newContentJSON(e.GetSignature()),
		Claim: payload.GetClaim(), DigestOnly: payload.GetDigestOnly(), Origin: e.GetOrigin(),
		PartlyErased: IsPartlyErased(e), Remainder: string(e.GetRemainder().GetData()), StreamName: newStreamNameJSON(e.GetStreamName()),
	}
	if e.GetDamaged() {
		j.Kind = kindDamaged
	}
	for _, subject := range e.GetSubjects() {
		if subject.GetName() == "" {
			continue
		}
		j.Subjects = append(j.Subjects, subject.GetName())
		if subject.GetPersonal() {
			j.Personal = append(j.Personal, subject.GetName())
		}
	}
	if Opened(payload) {
		j.Size = new(payload.GetSize())
	}
	if data := payload.GetData(); !utf8.Valid(data) {
		j.PayloadBase64 = base64.StdEncoding.EncodeToString(data)
	} else if Opened(payload) && !LeftOut(payload) {
		j.Payload = new(string(data))
	}
	return j
}

func newStreamNameJSON(name *lacunav1.Name) *streamNameJSON {
	marker := name.GetErased()
	if marker == nil && !name.GetDamaged() {
		return nil
	}
	return &streamNameJSON{Number: name.GetNumber(), Erased: marker != nil, Marker: newMarkerJSON(marker), Damaged: name.GetDamaged()}
}

func NewPrincipalJSON(p *entryv1.Principal) PrincipalJSON {
	return PrincipalJSON{Name: p.GetName(), Source: terminal.EnumName(p.GetSource().Descriptor(), p.GetSource().Number()), Issuer: p.GetIssuer()}
}

func newContentJSON(c *lacunav1.Content) *contentJSON {
	if c == nil {
		return nil
	}
	return &contentJSON{
		Claim: c.GetClaim(), DigestOnly: c.GetDigestOnly(), Shared: c.GetShared(),
		Erased: c.GetErased() != nil, Marker: newMarkerJSON(c.GetErased()), Damaged: c.GetDamaged(),
	}
}

// Opened reports whether content was asked for and is retained.
func Opened(c *lacunav1.Content) bool { return len(c.GetSalt()) > 0 }

// LeftOut reports whether content was too large to come with its entry.
func LeftOut(c *lacunav1.Content) bool { return uint64(len(c.GetData())) < c.GetSize() }

// EntryMarker returns the marker of the entry, or of its payload if an erasure named that blob alone.
func EntryMarker(e *lacunav1.Entry) *lacunav1.Marker {
	return cmp.Or(e.GetErased(), e.GetPayload().GetErased())
}

// IsDamaged reports whether the entry, or any content or name that came with it, is damaged.
func IsDamaged(e *lacunav1.Entry) bool {
	return e.GetDamaged() || e.GetRemainder().GetDamaged() || e.GetStreamName().GetDamaged() ||
		e.GetPayload().GetDamaged() || e.GetView().GetDamaged() || e.GetProjection().GetDamaged() || e.GetSignature().GetDamaged() ||
		e.GetActor().GetDamaged() || slices.ContainsFunc(e.GetSubjects(), (*lacunav1.Name).GetDamaged)
}

// ReceiptJSON is a receipt as `append --json` prints it and `check --receipt` reads it.
type ReceiptJSON struct {
	Seq            uint64            `json:"seq"`
	Revision       uint64            `json:"revision"`
	ID             string            `json:"id"`
	Hash           terminal.HexBytes `json:"hash"`
	Claim          terminal.HexBytes `json:"claim"`
	Salt           terminal.HexBytes `json:"salt"`
	RemainderSalt  terminal.HexBytes `json:"remainder_salt,omitempty"`
	ViewSalt       terminal.HexBytes `json:"view_salt,omitempty"`
	ProjectionSalt terminal.HexBytes `json:"projection_salt,omitempty"`
	RecordedAt     time.Time         `json:"recorded_at"`
	Duplicate      bool              `json:"duplicate"`
	Erased         bool              `json:"erased"`
	Marker         *markerJSON       `json:",embed"`
	Origin         string            `json:"origin"`
	Proof          string            `json:"proof,omitempty"`
}

// markerJSON stands beside `"erased": true`.
type markerJSON struct {
	Erasure  uint64    `json:"erasure"`
	ErasedAt time.Time `json:"erased_at"`
	Policy   string    `json:"policy,omitempty"`
}

// NewReceiptJSON takes the fact's id, which a receipt holds only if the daemon made it.
func NewReceiptJSON(id string, r *lacunav1.Receipt) ReceiptJSON {
	return ReceiptJSON{
		Seq: r.GetSeq(), Revision: r.GetRevision(), ID: cmp.Or(r.GetId(), id), Hash: r.GetHash(), Claim: r.GetClaim(),
		Salt: r.GetSalt(), ViewSalt: r.GetViewSalt(), ProjectionSalt: r.GetProjectionSalt(), RecordedAt: r.GetRecordedAt().AsTime(),
		Duplicate: r.GetDuplicate(), Erased: r.GetErased() != nil, Marker: newMarkerJSON(r.GetErased()), Proof: string(r.GetProof()),
		RemainderSalt: r.GetRemainderSalt(), Origin: r.GetOrigin(),
	}
}

func newMarkerJSON(m *lacunav1.Marker) *markerJSON {
	if m == nil {
		return nil
	}
	return &markerJSON{Erasure: m.GetErasure(), ErasedAt: m.GetErasedAt().AsTime(), Policy: m.GetPolicy()}
}

// KeyedContent is content with the JSON key that it goes under.
type KeyedContent struct {
	Key     string
	Content *lacunav1.Content
}

// A ContentWriter writes content whole, and downloads what did not come with its entry.
type ContentWriter interface {
	WriteContent(context.Context, io.Writer, *lacunav1.Content) error
}

// WriteWithContent writes value, which stands for e, as a line of JSON. To it, it adds in
// base64 a payload that was too large to come with e, and other content of any size.
// After a failure the line stays open, so that no parser takes a part for the whole.
func WriteWithContent(ctx context.Context, c ContentWriter, w io.Writer, e *lacunav1.Entry, value any, parts ...KeyedContent) error {
	object, err := terminal.MarshalJSON(value)
	if err != nil {
		return err
	}
	if LeftOut(e.GetPayload()) {
		parts = append([]KeyedContent{{"payload_base64", e.GetPayload()}}, parts...)
	}
	_, _ = w.Write(bytes.TrimSuffix(object, []byte("}"))) // w is buffered, and keeps its first error
	for _, part := range parts {
		_, _ = fmt.Fprintf(w, `,"%s":"`, part.Key)
		encoder := base64.NewEncoder(base64.StdEncoding, w)
		if err := c.WriteContent(ctx, encoder, part.Content); err != nil {
			return fmt.Errorf("the content of fact %d: %w", e.GetSeq(), err)
		}
		_ = encoder.Close()
		_, _ = io.WriteString(w, `"`)
	}
	_, err = io.WriteString(w, "}\n")
	return err
}
