package present

import (
	"fmt"
	"slices"
	"strings"
	"time"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Record says in a few words what a record does. It completes the record's kind, as in "erasure of 3, 4".
func Record(r *entryv1.Record) string {
	switch kind := r.GetKind().(type) {
	case *entryv1.Record_Opening:
		return kind.Opening.GetOrigin()
	case *entryv1.Record_Erasure:
		return describeErasure(kind.Erasure) + approved(kind.Erasure.GetApproval())
	case *entryv1.Record_Completion:
		return fmt.Sprint("of erasure ", kind.Completion.GetErasure())
	case *entryv1.Record_Extension:
		return fmt.Sprintf("of hold %d to %s", kind.Extension.GetHold(), Counted(len(kind.Extension.GetNames()), "more name"))
	case *entryv1.Record_Release:
		return fmt.Sprint("of hold ", kind.Release.GetHold()) + approved(kind.Release.GetApproval())
	case *entryv1.Record_Retention:
		return describeRule(kind.Retention) + approved(kind.Retention.GetApproval())
	case *entryv1.Record_Repeal:
		return fmt.Sprint("of retention rule ", kind.Repeal.GetRule()) + approved(kind.Repeal.GetApproval())
	case *entryv1.Record_Request:
		return fmt.Sprintf("for approval to %s, until %s", describeRequest(kind.Request), Time(kind.Request.GetExpiresAt()))
	case *entryv1.Record_Rejection:
		if kind.Rejection.GetExpired() {
			return fmt.Sprintf("of request %d, which expired", kind.Rejection.GetRequest())
		}
		return fmt.Sprint("of request ", kind.Rejection.GetRequest())
	case *entryv1.Record_Consumer:
		return describeConsumer(kind.Consumer)
	case *entryv1.Record_Confirmation:
		return describeConfirmation(kind.Confirmation)
	case *entryv1.Record_Dismissal:
		return fmt.Sprint("of consumer ", kind.Dismissal.GetConsumer())
	case *entryv1.Record_Credential:
		return kind.Credential.GetName() + " as " + strings.Join(kind.Credential.GetRoles(), ", ")
	case *entryv1.Record_Revocation:
		return fmt.Sprint("of credential ", kind.Revocation.GetCredential())
	case *entryv1.Record_Rotation:
		root := "in the keys folder"
		if kind.Rotation.GetOutside() {
			root = "outside the keys folder"
		}
		return fmt.Sprintf("of the keys, for the erasures before entry %d, with the root %s", kind.Rotation.GetThrough(), root)
	case *entryv1.Record_AccessDigest:
		day := kind.AccessDigest.GetDay().AsTime().Format(time.DateOnly)
		if member := kind.AccessDigest.GetMember(); member != 0 {
			day += fmt.Sprintf(" on member %016x", member)
		}
		return fmt.Sprintf("of the access log for %s, in %s", day, Counted(kind.AccessDigest.GetSegments(), "segment"))
	case *entryv1.Record_Upgrade:
		return "to format 2, from this entry on"
	}
	return ""
}

func describeErasure(e *entryv1.Erasure) string {
	var whole, partly []uint64
	for _, erased := range e.GetEntries() {
		if erased.GetPartly() {
			partly = append(partly, erased.GetSeq())
		} else {
			whole = append(whole, erased.GetSeq())
		}
	}
	var taken []string
	if len(whole) > 0 {
		taken = append(taken, "of "+someSeqs(whole))
	}
	if len(partly) > 0 {
		taken = append(taken, "of personal fields in "+someSeqs(partly))
	}
	shared := map[entryv1.Sharing]int{}
	for _, blob := range slices.Concat(e.GetNamed(), e.GetUncited()) {
		shared[blob.GetSharing()]++
	}
	if len(taken) == 0 && shared[entryv1.Sharing_SHARING_NAME] > 0 {
		taken = append(taken, "of "+Counted(shared[entryv1.Sharing_SHARING_NAME], "name"))
	}
	if streams := shared[entryv1.Sharing_SHARING_STREAM]; streams > 0 {
		taken = append(taken, "of "+Counted(streams, "stream name"))
	}
	switch {
	case len(taken) > 0:
	case len(shared) > 0:
		taken = append(taken, "of shared content")
	default:
		taken = append(taken, "of nothing")
	}
	if e.GetRestOf() != 0 {
		taken = append(taken, fmt.Sprint("the rest of erasure ", e.GetRestOf()))
	}
	if len(e.GetOwed()) > 0 {
		taken = append(taken, fmt.Sprint(len(e.GetOwed()), " left owed"))
	}
	return strings.Join(taken, "; ")
}

func someSeqs(seqs []uint64) string {
	const listed = 10
	if len(seqs) > listed {
		return fmt.Sprintf("%s and %d more", Seqs(seqs[:listed]), len(seqs)-listed)
	}
	return Seqs(seqs)
}

func describeRule(rule *entryv1.Retention) string {
	text := rule.GetPolicy() + " for " + rule.GetType()
	switch {
	case rule.GetFromValidFrom():
		return text + ", counted from valid-from"
	case rule.GetFromType() != "":
		return text + ", counted from the stream's " + rule.GetFromType()
	}
	return text
}

func describeRequest(r *entryv1.Request) string {
	switch {
	case r.GetRelease() != nil:
		return fmt.Sprint("release hold ", r.GetRelease().GetHold())
	case r.GetRetention() != nil:
		return "set the retention rule " + describeRule(r.GetRetention())
	case r.GetRepeal() != nil:
		return fmt.Sprint("remove retention rule ", r.GetRepeal().GetRule())
	}
	return "erase"
}

func approved(approval *entryv1.Approval) string {
	if approval == nil {
		return ""
	}
	return "; approved by " + approval.GetBy().GetName()
}
