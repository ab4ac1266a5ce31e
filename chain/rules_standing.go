package chain

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// check applies the rules that need no history beyond what is in force.
func (s *Standing) check(r *entryv1.Record) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch kind := r.GetKind().(type) {
	case *entryv1.Record_Release:
		if seq := kind.Release.GetHold(); s.holds[Seq(seq)] == nil {
			return &RuleError{RuleHold, fmt.Sprintf("entry %d is not a hold in force", seq)}
		}
	case *entryv1.Record_Extension:
		if seq := kind.Extension.GetHold(); s.holds[Seq(seq)] == nil {
			return &RuleError{RuleHold, fmt.Sprintf("entry %d is not a hold in force", seq)}
		}
	case *entryv1.Record_Repeal:
		if seq := kind.Repeal.GetRule(); !s.isRule(Seq(seq)) {
			return &RuleError{RuleRetention, fmt.Sprintf("entry %d is not a retention rule in force", seq)}
		}
	case *entryv1.Record_Rejection:
		if seq := kind.Rejection.GetRequest(); s.requests[Seq(seq)] == nil {
			return &RuleError{RuleApproval, fmt.Sprintf("entry %d is not a request that waits", seq)}
		}
	case *entryv1.Record_Completion:
		seq := kind.Completion.GetErasure()
		if _, ok := s.incomplete[Seq(seq)]; !ok {
			return &RuleError{RuleErasure, fmt.Sprintf("entry %d is not an erasure under way", seq)}
		}
	case *entryv1.Record_Credential:
		for _, other := range s.credentials {
			if other.Record.GetCredential().GetName() == kind.Credential.GetName() {
				return &RuleError{RuleCredential, fmt.Sprintf("the credential of entry %d has that name already", other.Seq)}
			}
		}
	case *entryv1.Record_Revocation:
		if seq := kind.Revocation.GetCredential(); s.credentials[Seq(seq)] == nil {
			return &RuleError{RuleCredential, fmt.Sprintf("entry %d is not a credential in force", seq)}
		}
	}
	return nil
}

func (s *Standing) isRule(seq Seq) bool {
	for _, rules := range s.retentions {
		if slices.ContainsFunc(rules, func(rule *Entry) bool { return rule.Seq == seq }) {
			return true
		}
	}
	return false
}

// checkFormat lets the format change only at an upgrade, from 1 to 2.
func (s *Standing) checkFormat(e *Entry) error {
	want := s.Format()
	if e.Record.GetUpgrade() != nil {
		want++
	}
	if e.Seq != 0 && e.format() != want {
		return &RuleError{RuleFormat, fmt.Sprintf("the entry has format %d, and one of format %d belongs here", e.format(), want)}
	}
	return nil
}

// checkApproval holds the approval that a record carries, if any, against its request.
func (s *Standing) checkApproval(e *Entry) error {
	approval := ApprovalOf(e.Record)
	if approval == nil {
		return nil
	}
	if PrincipalFromProto(approval.GetBy()) == e.Principal {
		return &RuleError{RuleApproval, "a request needs the approval of another principal than the one who made it"}
	}
	if source := approval.GetBy().GetSource(); source == entryv1.Source_SOURCE_DAEMON || source == entryv1.Source_SOURCE_STATED {
		return &RuleError{RuleApproval, "only a principal who has shown a credential can approve"}
	}
	seq := Seq(approval.GetRequest())
	if seq == 0 {
		return nil
	}
	s.mu.RLock()
	request := s.requests[seq]
	s.mu.RUnlock()
	if request == nil {
		return &RuleError{RuleApproval, fmt.Sprintf("entry %d is not a request that waits", seq)}
	}
	asked := request.Record.GetRequest()
	if request.Principal != e.Principal || !asksFor(asked, e.Record) {
		return &RuleError{RuleApproval, fmt.Sprintf("request %d is another principal's, or for something else", seq)}
	}
	if !e.FirstTime().Before(asked.GetExpiresAt().AsTime()) {
		return &RuleError{RuleApproval, fmt.Sprintf("request %d has expired", seq)}
	}
	return nil
}

func asksFor(asked *entryv1.Request, r *entryv1.Record) bool {
	switch kind := r.GetKind().(type) {
	case *entryv1.Record_Release:
		return asked.GetRelease().GetHold() == kind.Release.GetHold()
	case *entryv1.Record_Repeal:
		return asked.GetRepeal().GetRule() == kind.Repeal.GetRule()
	case *entryv1.Record_Retention:
		rule := proto.CloneOf(kind.Retention)
		rule.Approval = nil
		return proto.Equal(asked.GetRetention(), rule)
	}
	return asked.GetErasure()
}
