package cli

import (
	"encoding/base64"
	"slices"
	"time"
	"unicode/utf8"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// entryJSON is an entry as `show`, `log` and `find` print it.
type entryJSON struct {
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
	Hash       hexBytes          `json:"hash"`
	Principal  principalJSON     `json:"principal"`
	Origin     string            `json:"origin,omitempty"`

	Subjects     []string `json:"subjects,omitempty"`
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

	Claim      hexBytes `json:"claim,omitempty"`
	DigestOnly bool     `json:"digest_only,omitzero"`
	Size       *uint64  `json:"size,omitzero"`
	// Text is a string, since JSON that was embedded as a value would lose its spacing.
	Payload       *string `json:"payload,omitzero"`
	PayloadBase64 string  `json:"payload_base64,omitempty"`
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

type principalJSON struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	Issuer string `json:"issuer,omitempty"`
}

type contentJSON struct {
	Claim      hexBytes    `json:"claim"`
	DigestOnly bool        `json:"digest_only,omitzero"`
	Shared     bool        `json:"shared,omitzero"`
	Erased     bool        `json:"erased"`
	Marker     *markerJSON `json:",embed"`
	Damaged    bool        `json:"damaged,omitzero"`
}

func newEntryJSON(e *lacunav1.Entry) *entryJSON {
	marker, payload := entryMarker(e), e.GetPayload()
	j := &entryJSON{
		Seq: e.GetSeq(), Kind: e.GetKind(), ID: e.GetId(), Stream: e.GetStream(), Revision: e.GetRevision(), Type: e.GetType(),
		Labels: e.GetLabels(), Erased: marker != nil, Marker: newMarkerJSON(marker), Damaged: isDamaged(e),
		RecordedAt: e.GetRecordedAt().AsTime(), Hash: e.GetHash(), Principal: newPrincipalJSON(e.GetPrincipal()),
		Actor: e.GetActor().GetName(), MediaType: e.GetMediaType(), EngineCommit: e.GetEngineCommit(),
		ValidFrom: formatTime(e.GetValidFrom()), ValidTo: formatTime(e.GetValidTo()),
		DerivedFrom: e.GetDerivedFrom(), Supersedes: e.GetSupersedes(), Record: e.GetRecord(),
		View: newContentJSON(e.GetView()), Projection: newContentJSON(e.GetProjection()), Signature: newContentJSON(e.GetSignature()),
		Claim: payload.GetClaim(), DigestOnly: payload.GetDigestOnly(), Origin: e.GetOrigin(),
	}
	if e.GetDamaged() {
		j.Kind = kindDamaged
	}
	for _, subject := range e.GetSubjects() {
		if subject.GetName() != "" {
			j.Subjects = append(j.Subjects, subject.GetName())
		}
	}
	if opened(payload) {
		j.Size = new(payload.GetSize())
	}
	if data := payload.GetData(); !utf8.Valid(data) {
		j.PayloadBase64 = base64.StdEncoding.EncodeToString(data)
	} else if opened(payload) && !leftOut(payload) {
		j.Payload = new(string(data))
	}
	return j
}

func newPrincipalJSON(p *entryv1.Principal) principalJSON {
	return principalJSON{Name: p.GetName(), Source: enumName(p.GetSource().Descriptor(), p.GetSource().Number()), Issuer: p.GetIssuer()}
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

// opened reports whether content was asked for and is retained.
func opened(c *lacunav1.Content) bool { return len(c.GetSalt()) > 0 }

// leftOut reports whether content was too large to come with its entry.
func leftOut(c *lacunav1.Content) bool { return uint64(len(c.GetData())) < c.GetSize() }

// entryMarker returns the marker of the entry, or of its payload if an erasure named that blob alone.
func entryMarker(e *lacunav1.Entry) *lacunav1.Marker {
	if e.GetErased() != nil {
		return e.GetErased()
	}
	return e.GetPayload().GetErased()
}

func isDamaged(e *lacunav1.Entry) bool {
	return e.GetDamaged() ||
		e.GetPayload().GetDamaged() || e.GetView().GetDamaged() || e.GetProjection().GetDamaged() || e.GetSignature().GetDamaged() ||
		e.GetActor().GetDamaged() || slices.ContainsFunc(e.GetSubjects(), (*lacunav1.Name).GetDamaged)
}
