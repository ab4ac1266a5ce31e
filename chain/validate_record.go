package chain

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func (v *validator) record(r *entryv1.Record) {
	if r.GetReason() != nil {
		reason := v.ref("reason", r.GetReason())
		v.plain("reason", &reason, Own)
	}
	if r.GetRepeats() != nil {
		v.required("repeats", r.GetRepeats().GetOrigin())
	}
	if approval := ApprovalOf(r); approval != nil {
		v.principal("approval", PrincipalFromProto(approval.GetBy()))
		v.check(approval.GetRequest() != 0 || r.GetRepeats() != nil, "approval", "names no request")
	}
	switch kind := r.GetKind().(type) {
	case nil:
		v.check(false, "record", "has no known kind")
	case *entryv1.Record_Opening:
		v.check(len(kind.Opening.GetLedgerId()) == len(LedgerID{}), "ledger_id", "is not 16 bytes")
		v.key(kind.Opening.GetOrigin(), kind.Opening.GetKey())
	case *entryv1.Record_Erasure:
		v.erasure(kind.Erasure)
	case *entryv1.Record_Hold:
		v.hold(kind.Hold)
	case *entryv1.Record_Extension:
		v.check(len(kind.Extension.GetNames()) > 0, "names", "is required")
		v.names(kind.Extension.GetNames())
	case *entryv1.Record_Completion:
		v.recipients(kind.Completion.GetConsumers())
	case *entryv1.Record_Consumer:
		v.consumer(kind.Consumer)
	case *entryv1.Record_Confirmation:
		v.ascending("erasures", kind.Confirmation.GetErasures())
	case *entryv1.Record_Request:
		v.request(kind.Request)
	case *entryv1.Record_Retention:
		v.retention(kind.Retention)
	case *entryv1.Record_Upload:
		blob := v.ref("blob", kind.Upload.GetBlob())
		v.content("blob", &blob)
		v.check(kind.Upload.GetExpiresAt().IsValid(), "expires_at", "is not a valid time")
	case *entryv1.Record_Expiry:
		for _, blob := range kind.Expiry.GetBlobs() {
			v.ref("blobs", blob)
		}
	case *entryv1.Record_Credential:
		v.required("name", kind.Credential.GetName())
		v.check(len(kind.Credential.GetRoles()) > 0, "roles", "is required")
		v.check(len(kind.Credential.GetTokenHash()) == sha256.Size, "token_hash", "is not 32 bytes")
	case *entryv1.Record_Export:
		v.text("stream", kind.Export.GetStream())
		export := kind.Export
		v.one("export", export.GetSubject() != 0, export.GetStream() != "", export.GetDisclosed() != 0, export.GetStreamName() != 0)
	case *entryv1.Record_Store:
		v.location("keys", kind.Store.GetKeys())
		v.location("data", kind.Store.GetData())
	case *entryv1.Record_Snapshot:
		v.required("id", kind.Snapshot.GetId())
	case *entryv1.Record_AccessDigest:
		v.check(kind.AccessDigest.GetDay().IsValid(), "day", "is not a valid time")
		v.required("origin", kind.AccessDigest.GetOrigin())
		v.check(kind.AccessDigest.GetSegments() != 0, "segments", "is required")
		v.check(len(kind.AccessDigest.GetDigest()) == len(Digest{}), "digest", "is not 32 bytes")
		v.check(kind.AccessDigest.GetExpiresAt().IsValid(), "expires_at", "is not a valid time")
	case *entryv1.Record_Restoration:
		v.key(kind.Restoration.GetOrigin(), kind.Restoration.GetKey())
		v.check(kind.Restoration.GetFirstBlob() != 0, "first_blob", "is required")
	}
}

func (v *validator) location(field, s string) {
	v.check(s != "", field, "is required")
	v.limit(field, len(s), MaxLocationSize, "bytes")
}

func (v *validator) key(origin, key string) {
	v.required("origin", origin)
	v.check(ValidateKey(key) == nil && OriginOf(key) == origin, "key", "is not a key that is named after the origin")
}

func (v *validator) ref(field string, r *entryv1.BlobRef) BlobRef {
	v.check(r.GetNumber() != 0 && len(r.GetClaim()) == len(Claim{}) &&
		r.GetSharing() >= 0 && r.GetSharing() <= entryv1.Sharing_SHARING_STREAM, field, "is not a reference to a blob")
	return RefFromProto(r)
}

func (v *validator) one(field string, set ...bool) {
	count := 0
	for _, is := range set {
		if is {
			count++
		}
	}
	v.check(count == 1, field, "needs exactly one of its choices")
}

func (v *validator) erasure(e *entryv1.Erasure) {
	v.text("policy", e.GetPolicy())
	v.principal("decided_by", PrincipalFromProto(e.GetDecidedBy()))
	for _, blob := range e.GetUncited() {
		v.check(v.ref("uncited", blob).Sharing != Own, "uncited", "lists a blob that is not shared")
	}
	for _, blob := range e.GetNamed() {
		v.ref("named", blob)
	}
	for _, owed := range e.GetOwed() {
		v.one("owed", owed.GetSeq() != 0, owed.GetBlob() != nil)
		v.check(owed.GetCause() > 0 && owed.GetCause() <= entryv1.Cause_CAUSE_SPELLING, "owed", "has no known cause")
		if owed.GetBlob() != nil {
			v.ref("owed", owed.GetBlob())
			v.check(len(owed.GetParts()) == 0, "owed", "has parts of what is not a fact")
		}
	}
	v.check(e.GetFirst() == 0 || e.GetApproval() == nil && len(e.GetPerson()) == 0, "first", "comes with a field of the first entry")
}

func (v *validator) hold(h *entryv1.Hold) {
	onStreams := h.GetStream() != "" || len(h.GetStreams()) > 0 || h.GetSubject() == nil && len(h.GetNames()) > 0
	v.one("hold", len(h.GetFacts()) > 0, onStreams, h.GetSubject() != nil)
	v.limit("facts", len(h.GetFacts()), MaxHeldFacts, "seqs")
	v.text("stream", h.GetStream())
	for _, stream := range h.GetStreams() {
		v.required("streams", stream)
	}
	if h.GetSubject() != nil {
		subject := v.ref("subject", h.GetSubject())
		v.plain("subject", &subject, SharedName)
	}
	v.names(h.GetNames())
}

// names checks references to the names of subjects or of streams.
func (v *validator) names(refs []*entryv1.BlobRef) {
	for _, ref := range refs {
		name := v.ref("names", ref)
		v.check(name.Sharing >= SharedName && !name.DigestOnly, "names", "is the wrong kind of blob")
	}
}

func (v *validator) request(r *entryv1.Request) {
	v.one("request", r.GetErasure(), r.GetRelease() != nil, r.GetRetention() != nil, r.GetRepeal() != nil)
	v.check(r.GetExpiresAt().IsValid(), "expires_at", "is not a valid time")
	approval := cmp.Or(r.GetRelease().GetApproval(), r.GetRetention().GetApproval(), r.GetRepeal().GetApproval())
	v.check(approval == nil, "request", "has an approval already")
	if r.GetRetention() != nil {
		v.retention(r.GetRetention())
	}
}

func (v *validator) retention(r *entryv1.Retention) {
	v.required("policy", r.GetPolicy())
	v.required("type", r.GetType())
	v.text("from_type", r.GetFromType())
	v.one("period", r.GetKeepForSeconds() != 0, r.GetEraseAfterSeconds() != 0)
	v.check(max(r.GetKeepForSeconds(), r.GetEraseAfterSeconds()) <= MaxPeriodSeconds,
		"period", fmt.Sprintf("is longer than the limit of %d days", MaxPeriodSeconds/(24*60*60)))
}
