package erasure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/mentions"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/search"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A request has passed the checks that need no ledger.
type request struct {
	*lacunav1.ErasureRequest
	target            entryv1.Target
	reason, policy    string
	skipHeld          bool
	subjects, streams []string
	// sought is the person's names, or what the facts contain. It is nil for other targets.
	sought *mentions.Sought
	// survey is made once, for an erasure that is about a person.
	survey *mentions.Survey
	// approval is set if a second principal has agreed.
	approval *entryv1.Approval
	// admitted is set while the request has the turn for large plans.
	admitted bool

	// confirmed, if set, keeps a retention run to the facts that were due when its plan was shown.
	confirmed *dueBound
	// What a search has found so far, which the next plan goes on from.
	found search.Stretch
}

func newRequest(req *lacunav1.ErasureRequest) (*request, error) {
	r := &request{ErasureRequest: req, reason: req.GetReason(), policy: req.GetPolicy(), skipHeld: req.GetSkipHeld()}
	r.subjects = lacunav1.OneAndMore(req.GetSubject(), req.GetSubjects())
	r.streams = lacunav1.OneAndMore(req.GetStream(), req.GetStreams())
	given := []bool{
		entryv1.Target_TARGET_FACTS:      len(req.GetFacts()) > 0,
		entryv1.Target_TARGET_STREAM:     len(r.streams) > 0,
		entryv1.Target_TARGET_SUBJECT:    len(r.subjects) > 0,
		entryv1.Target_TARGET_CONTAINING: req.GetContaining() != "",
		entryv1.Target_TARGET_BLOB:       len(req.GetBlob()) > 0,
		entryv1.Target_TARGET_RETENTION:  req.GetRetentionPolicy() != "",
		entryv1.Target_TARGET_REST:       req.GetRest() != 0,
	}
	if !exactlyOne(given...) {
		return nil, fault.Invalid("erasure", "needs exactly one of facts, stream, subject, containing, blob, retention_policy and rest")
	}
	r.target = entryv1.Target(slices.Index(given, true))
	if err := cmp.Or(r.checkTarget(), r.checkOptions()); err != nil {
		return nil, err
	}
	return r, r.checkWords()
}

func exactlyOne(given ...bool) bool {
	i := slices.Index(given, true)
	return i >= 0 && !slices.Contains(given[i+1:], true)
}

func (r *request) checkTarget() (err error) {
	switch {
	case len(r.streams) > 0:
		return CheckNames("stream", r.streams)
	case len(r.subjects) > 0:
		if err := CheckNames("subject", r.subjects); err != nil {
			return err
		}
		r.sought = mentions.Names(r.subjects)
	case r.GetContaining() != "":
		r.sought, err = mentions.Containing(r.GetContaining(), r.GetSubstring())
	case r.GetRest() != 0:
		r.reason = cmp.Or(r.reason, fmt.Sprintf("what erasure %d left owed", r.GetRest()))
	case len(r.GetBlob()) > 0 && len(r.GetBlob()) != len(chain.Claim{}):
		return fault.Invalid("blob", fmt.Sprintf("is not a claim of %d bytes", len(chain.Claim{})))
	case r.GetRetentionPolicy() != "":
		if r.GetCascade() || r.policy != "" && r.policy != r.GetRetentionPolicy() {
			return fault.Invalid("retention_policy", "runs under its own name, and without cascade")
		}
		r.policy = r.GetRetentionPolicy()
		r.skipHeld = true
		r.reason = cmp.Or(r.reason, "the retention period has ended")
	}
	return err
}

// checkOptions refuses what the target would silently ignore, and the caller rely on.
func (r *request) checkOptions() error {
	personal := r.target == entryv1.Target_TARGET_SUBJECT || r.target == entryv1.Target_TARGET_REST
	for _, q := range [...]struct {
		name   string
		answer lacunav1.Answer
	}{{lacunav1.QuestionSpellings, r.GetSpellings()}, {lacunav1.QuestionOthers, r.GetOthers()}} {
		if q.answer != unanswered && q.answer != take && q.answer != leave {
			return fault.Invalid(q.name, "is neither take nor leave")
		}
		if q.answer == leave && !personal {
			return fault.Invalid(q.name, "answers a question that only an erasure by subject asks; this target would leave nothing for it")
		}
	}
	if r.GetRetentionType() != "" && r.target != entryv1.Target_TARGET_RETENTION {
		return fault.Invalid("retention_type", "goes only with retention_policy")
	}
	if r.GetSubstring() && r.target != entryv1.Target_TARGET_CONTAINING {
		return fault.Invalid("substring", "goes only with containing")
	}
	if r.GetStreamNames() && !personal && r.sought == nil && r.target != entryv1.Target_TARGET_STREAM {
		return fault.Invalid("stream_names", "goes only with subject, stream, containing or rest")
	}
	return nil
}

// CheckNames returns why the subjects, or the streams, of one request are refused.
func CheckNames(field string, names []string) error {
	if len(names) > lacunav1.MaxNames {
		return chain.OverLimit(field+"s", len(names), lacunav1.MaxNames, field+"s")
	}
	for _, name := range names {
		if name == "" {
			return fault.Invalid(field+"s", "has one that is empty")
		}
		if err := chain.ValidateText(field, name); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) checkWords() error {
	if err := records.CheckReason(r.reason); err != nil {
		return err
	}
	if err := chain.ValidatePermanent("policy", r.policy); err != nil && r.policy != "" {
		return err
	}
	if err := chain.ValidateText("decided_by", r.GetDecidedBy()); err != nil && r.GetDecidedBy() != "" {
		return err
	}
	switch {
	case r.GetContaining() != "":
		return r.checkSought(r.sought, "the text to be erased")
	case r.sought != nil:
		return r.checkSought(r.sought, "the subject's name")
	}
	return nil
}

// checkSought is checkText, and also knows a name in a policy such as "for-ada-byron".
func (r *request) checkSought(s *mentions.Sought, what string) error {
	return r.checkText(func(text []byte) bool { return s.In(string(text)) || s.InIdentifier(string(text)) }, what)
}

// checkText refuses a request whose own words would outlive something that it erases.
func (r *request) checkText(holds func([]byte) bool, what string) error {
	if holds([]byte(r.GetReason())) {
		return fault.Invalid("reason", "contains "+what+", which the erasure would then keep; give a case number in its place")
	}
	if r.target == entryv1.Target_TARGET_RETENTION {
		return nil // the policy is in the chain already
	}
	for _, field := range [...]struct{ name, value string }{{"policy", r.GetPolicy()}, {"decided_by", r.GetDecidedBy()}} {
		if holds([]byte(field.value)) {
			return fault.Invalid(field.name, "contains "+what+", but this field is permanent and can never be erased")
		}
	}
	return nil
}

func (r *request) decider(caller chain.Principal) chain.Principal {
	if r.GetDecidedBy() == "" {
		return caller
	}
	return chain.Principal{Name: r.GetDecidedBy(), Source: entryv1.Source_SOURCE_STATED}
}

func requireReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return fault.Invalid("reason", "is required")
	}
	return nil
}
