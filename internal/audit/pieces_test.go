package audit_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// appendLoan stores a stream's name, a remainder, two names and two parts.
func appendLoan(t *testing.T, l *ledger.Ledger) *chain.Entry {
	fact := ledgertest.Fact("loan-17", `{"amount":120,"borrower":"Bob Stone","guarantor":"Zoe Hart"}`)
	fact.Personal = []*lacunav1.PersonalField{{Subject: "Bob Stone", Pointer: "/borrower"}, {Subject: "Zoe Hart", Pointer: "/guarantor"}}
	return must(l.Entry(ledgertest.Append(t, l, fact)[0]))
}

func erase(t *testing.T, l *ledger.Ledger, erasure *entryv1.Erasure) chain.Seq {
	erasure.DecidedBy = chain.Daemon.Proto()
	seq := must(l.Order(t.Context(), chain.Daemon, records.Order{Erasure: erasure, Basis: l.Past(), Reason: "case 7"}))
	must(0, l.Shred(t.Context(), seq))
	return seq
}

func partOf(e *chain.Entry, i int) *entryv1.Erasure {
	blobs := []*entryv1.BlobId{e.Fact.Parts[i].Blob.BlobID.Proto()}
	return &entryv1.Erasure{Entries: []*entryv1.Erased{{Seq: uint64(e.Seq), Partly: true, Blobs: blobs}}}
}

func streamNameOf(e *chain.Entry) *entryv1.Erasure {
	return &entryv1.Erasure{Named: []*entryv1.BlobRef{e.Fact.StreamName.Proto()}}
}

func disclose(t *testing.T, l *ledger.Ledger, seq chain.Seq) *chain.Proof {
	prove := func(_ context.Context, seqs ...chain.Seq) (*chain.Proof, error) { return l.Prove(nil, seqs...) }
	return must(l.Disclose(t.Context(), chain.Daemon, seq, prove))
}

func TestADisclosureOpensWhatIsRetainedAndStopsAtAnyErasure(t *testing.T) {
	l := ledgertest.New(t)
	e := appendLoan(t, l)
	var erasures []chain.Seq
	for _, step := range []struct {
		erasure      *entryv1.Erasure
		stream, left string
	}{
		{partOf(e, 1), "loan-17", `{"amount":120,"borrower":"Bob Stone","guarantor":null}`},
		{streamNameOf(e), "", `{"amount":120,"borrower":"Bob Stone","guarantor":null}`},
		{partOf(e, 0), "", `{"amount":120,"borrower":null,"guarantor":null}`},
	} {
		before := disclose(t, l, e.Seq)
		must(0, l.Retains(e.Seq, before))
		erasures = append(erasures, erase(t, l, step.erasure))
		if err := l.Retains(e.Seq, before); !fault.IsErased(err) {
			t.Errorf("a disclosure from before erasure %v may still be sent: %v", erasures, err)
		}
		after := disclose(t, l, e.Seq)
		proved := must(after.Check([]string{l.Key()}))
		must(after.Disclosure.Check(proved))
		left, _, _ := after.Disclosure.Joined(&e.Fact)
		if string(left) != step.left || proved.Stream != step.stream || after.Disclosure.Payload != nil || after.Disclosure.Subjects[1] != nil {
			t.Errorf("%s is left in %q, of %s", left, proved.Stream, after.Marshal())
		}
		inReceipt := must(chain.ParseProof(must(l.ProveEach([]chain.Seq{e.Seq}))[0]))
		if got := must(l.WithErasures(e.Seq)); !slices.Equal(got[1:], erasures) || len(proved.Entries) != len(got)+2 ||
			len(inReceipt.Entries) != len(got) || (inReceipt.StreamName == nil) != (step.stream == "") {
			t.Errorf("the proofs have the entries %v, and the erasures are %v", got, erasures)
		}
	}
}

func TestDeepVerificationOpensEachPieceOnce(t *testing.T) {
	l := ledgertest.New(t)
	appendLoan(t, l)
	v := chain.Verifier{Report: func(f chain.Finding) { t.Error(f) }}
	if summary := must(must(l.Source()).VerifyDeep(t.Context(), v)); summary.Blobs != 6 {
		t.Errorf("%d blobs were opened", summary.Blobs)
	}
}

func TestAnErasureDuringADeepVerificationIsNoFinding(t *testing.T) {
	whole := func(e *chain.Entry) *entryv1.Erasure {
		erased := &entryv1.Erased{Seq: uint64(e.Seq)}
		for _, id := range e.OwnBlobs() {
			erased.Blobs = append(erased.Blobs, id.Proto())
		}
		return &entryv1.Erasure{Entries: []*entryv1.Erased{erased}}
	}
	for _, erasureOf := range []func(*chain.Entry) *entryv1.Erasure{
		whole, streamNameOf, func(e *chain.Entry) *entryv1.Erasure { return partOf(e, 0) },
	} {
		l := ledgertest.New(t)
		e := appendLoan(t, l)
		source := must(l.Source())
		erase(t, l, erasureOf(e))
		if findings := ledgertest.Findings(t, source); len(findings) > 0 {
			t.Error(findings)
		}
	}
}

func TestDeepVerificationFindsSoundPiecesThatDoNotGiveThePayload(t *testing.T) {
	l := ledgertest.New(t)
	e := appendLoan(t, l)
	plain := must(l.Entry(ledgertest.Append(t, l, ledgertest.Fact("other", "1\x002"))[0]))
	for says, forge := range map[string]func(*chain.Fact){
		"":                        func(*chain.Fact) {},
		"do not give the payload": func(f *chain.Fact) { f.Parts[0].Blob, f.Parts[1].Blob = f.Parts[1].Blob, f.Parts[0].Blob },
		"do not fit":              func(f *chain.Fact) { f.Parts[0].Blob = plain.Fact.Payload },
	} {
		forged := *e
		forged.Fact.Parts = slices.Clone(e.Fact.Parts)
		forge(&forged.Fact)
		findings := must(l.Source()).Inspect(t.Context(), &forged)
		if says == "" && len(findings) > 0 || says != "" && (len(findings) != 1 || !strings.Contains(findings[0].Detail, says)) {
			t.Errorf("want %q, got %v", says, findings)
		}
	}
}
