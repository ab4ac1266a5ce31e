package chain

import (
	"slices"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// needsFormat2 reports whether an entry has anything that format 1 does not know.
func needsFormat2(e *Entry) bool {
	if e.IsFact() {
		return !e.Fact.StreamName.IsZero() || e.Fact.HasParts()
	}
	r := e.Record
	switch e.Kind() {
	case KindUpgrade, KindExtension, KindRepeal, KindRequest, KindRejection, KindRotation, KindAccessDigest:
		return true
	case KindConsumer, KindConfirmation, KindDismissal:
		return true
	}
	erasure := r.GetErasure()
	isStreamName := func(ref *entryv1.BlobRef) bool { return ref.GetSharing() == entryv1.Sharing_SHARING_STREAM }
	return ApprovalOf(r) != nil || slices.ContainsFunc(e.ShredsByRef(), isStreamName) ||
		len(erasure.GetOwed())+len(erasure.GetPerson()) > 0 || erasure.GetRestOf() != 0 || erasure.GetFromTypes() ||
		slices.ContainsFunc(erasure.GetEntries(), (*entryv1.Erased).GetPartly) ||
		len(r.GetHold().GetNames())+len(r.GetHold().GetStreams()) > 0 ||
		r.GetRetention().GetFromValidFrom() || r.GetRetention().GetFromType() != "" ||
		r.GetExport().GetStreamName() != 0 || len(r.GetCompletion().GetConsumers()) > 0
}
