package ledger_test

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ingest"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func fullFact() *lacunav1.NewFact {
	return &lacunav1.NewFact{
		Id: "loan-7", Stream: "loan/7", Type: "loan.approved", MediaType: "application/json",
		Payload: []byte(`{ "b":1.50,  "a":2 }`), View: []byte("<p>approve?</p>"), ProjectionRef: "sha256:" + strings.Repeat("AB", 32),
		EngineCommit: "4f2a9c1", Subjects: []string{"applicant", "guarantor"}, Actor: "officer",
		Labels: map[string]string{"score": "7", "branch": "north"}, DerivedFrom: []uint64{2, 1}, Supersedes: 1,
		ValidFrom: timestamppb.New(time.Date(1600, 1, 1, 0, 0, 0, 1, time.UTC)), ValidTo: timestamppb.New(time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)),
	}
}

func TestAFactReadsBackBeforeAndAfterItIsApplied(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	ledgertest.Append(t, l, fact("a", ""), fact("a", "x"))
	in := fullFact()
	receipt := must(l.Append(ctx, tester, facts(in)))[0]
	everything := query.Include{Payload: true, Context: true}
	first := must(l.Get(3, everything))

	if !bytes.Equal(first.GetPayload().GetData(), in.GetPayload()) || !bytes.Equal(first.GetView().GetData(), in.GetView()) ||
		string(first.GetProjection().GetData()) != strings.ToLower(in.GetProjectionRef()) || !first.GetProjection().GetDigestOnly() ||
		first.GetSubjects()[1].GetName() != "guarantor" || first.GetActor().GetName() != "officer" ||
		first.GetLabels()["score"] != "7" || !slices.Equal(first.GetDerivedFrom(), []uint64{1, 2}) ||
		!proto.Equal(first.GetValidFrom(), in.GetValidFrom()) || !proto.Equal(first.GetValidTo(), in.GetValidTo()) {
		t.Errorf("read back %v", first)
	}
	if claim := chain.Salt(receipt.GetSalt()).Claim(chain.DigestOf(in.GetPayload())); !bytes.Equal(claim[:], receipt.GetClaim()) ||
		!bytes.Equal(receipt.GetHash(), first.GetHash()) {
		t.Errorf("receipt %v does not match the entry", receipt)
	}
	if empty := payload(l, 1); empty.Data == nil || len(empty.GetData()) != 0 {
		t.Errorf("an empty payload reads as %v", empty)
	}

	ledgertest.Close(t, l)
	if again := must(ledgertest.Open(t, o).Get(3, everything)); !proto.Equal(first, again) {
		t.Errorf("after a restart it reads %v", again)
	}
}

func TestBadInputNamesItsFieldAndStoresNothing(t *testing.T) {
	o := ledgertest.Options(t)
	o.RequireContext = []string{"guarded"}
	l := ledgertest.Open(t, o)
	long, many := strings.Repeat("x", chain.MaxTextSize+1), map[string]string{}
	for i := range chain.MaxLabels + 1 {
		many[fmt.Sprint(i)] = ""
	}
	const address = "marked@example.org"
	for i, c := range []struct {
		field  string
		change func(*lacunav1.NewFact)
	}{
		{"stream", func(f *lacunav1.NewFact) { f.Stream = "" }},
		{"type", func(f *lacunav1.NewFact) { f.Type = "" }},
		{"id", func(f *lacunav1.NewFact) { f.Id = long }},
		{"stream", func(f *lacunav1.NewFact) { f.Stream = "a\x1b[2J" }},
		{"type", func(f *lacunav1.NewFact) { f.Type = "\xff" }},
		{"id", func(f *lacunav1.NewFact) { f.Id = address }},
		{"id", func(f *lacunav1.NewFact) { f.Id = "MARKED-7" }},
		{"type", func(f *lacunav1.NewFact) { f.Type = "user.marked.joined" }},
		{"labels", func(f *lacunav1.NewFact) { f.Labels = map[string]string{"by": "(Marked)"} }},
		{"labels", func(f *lacunav1.NewFact) { f.Labels = map[string]string{"is_marked": "yes"} }},
		{"payload", func(f *lacunav1.NewFact) { f.Personal = personal("Ada", "/a") }},
		{"payload", func(f *lacunav1.NewFact) {
			f.Payload, f.Personal = []byte(`{"a":1,"marked":2,"marked":3}`), personal("Ada", "/a")
		}},
		{"payload", func(f *lacunav1.NewFact) { f.Payload, f.Personal = []byte(`{"a":1} marked`), personal("Ada", "/a") }},
		{"personal[0].pointer", func(f *lacunav1.NewFact) { f.Payload, f.Personal = []byte(`{"a":1}`), personal("Ada", "a") }},
		{"personal[0].pointer", func(f *lacunav1.NewFact) { f.Personal = personal("Ada", "/"+long) }},
		{"personal[1].pointer", func(f *lacunav1.NewFact) {
			f.Payload, f.Personal = []byte(`{"a":1}`), personal("Ada", "/a", "Bob", "/b")
		}},
		{"personal[1].pointer", func(f *lacunav1.NewFact) {
			f.Payload, f.Personal = []byte(`[[1]]`), personal("Ada", "/0", "Bob", "/0/0")
		}},
		{"personal[0].subject", func(f *lacunav1.NewFact) { f.Personal = personal("", "/a") }},
		{"personal", func(f *lacunav1.NewFact) {
			f.Personal = slices.Repeat(personal("Ada", ""), lacunav1.MaxPersonalFields+1)
		}},
		{"personal", func(f *lacunav1.NewFact) {
			f.Payload, f.PayloadRef, f.Personal = nil, "claim:"+strings.Repeat("0", 64), personal("Ada", "")
		}},
		{"type", func(f *lacunav1.NewFact) { f.Type = address }},
		{"labels", func(f *lacunav1.NewFact) { f.Labels = map[string]string{"by": address} }},
		{"labels", func(f *lacunav1.NewFact) { f.Labels = map[string]string{address: ""} }},
		{"labels", func(f *lacunav1.NewFact) { f.Labels = many }},
		{"subjects", func(f *lacunav1.NewFact) { f.Subjects = []string{"marked" + long} }},
		{"subjects", func(f *lacunav1.NewFact) { f.Subjects = []string{""} }},
		{"subjects", func(f *lacunav1.NewFact) { f.Subjects = slices.Repeat([]string{"s"}, chain.MaxSubjects+1) }},
		{"actor", func(f *lacunav1.NewFact) { f.Actor = "marked\n" }},
		{"payload", func(f *lacunav1.NewFact) { f.View = make([]byte, lacunav1.MaxInline) }},
		{"payload_ref", func(f *lacunav1.NewFact) { f.PayloadRef = "blake3:" + strings.Repeat("0", 64) }},
		{"view_ref", func(f *lacunav1.NewFact) { f.ViewRef = "md5:marked" }},
		{"view_ref", func(f *lacunav1.NewFact) { f.ViewRef = "claim:" + strings.Repeat("0", 64) }},
		{"valid_to", func(f *lacunav1.NewFact) { f.ValidFrom, f.ValidTo = &timestamppb.Timestamp{}, &timestamppb.Timestamp{} }},
		{"valid_from", func(f *lacunav1.NewFact) { f.ValidFrom = &timestamppb.Timestamp{Nanos: -1} }},
		{"derived_from", func(f *lacunav1.NewFact) { f.DerivedFrom = []uint64{0} }},
		{"supersedes", func(f *lacunav1.NewFact) { f.Supersedes = 1 }},
		{"expected_revision", func(f *lacunav1.NewFact) { f.ExpectedRevision = new(uint64(0)) }},
		{"view", func(f *lacunav1.NewFact) { f.Type = "guarded" }},
		{"signature", func(f *lacunav1.NewFact) { f.Signature = &lacunav1.Signature{} }},
	} {
		_, err := l.Append(ctx, tester, facts(fact("s", "good", "new name"), with(fact("s", "marked", "marked"), c.change)))
		if err == nil || !strings.HasPrefix(err.Error(), "facts[1]: "+c.field+": ") || strings.Contains(err.Error(), "marked") {
			t.Errorf("case %d: want an error that names %s and no content, got %v", i, c.field, err)
		}
	}
	if _, known := l.Name("new name"); known || l.Size() != 1 {
		t.Errorf("refused batches left %d entries, and a name: %v", l.Size()-1, known)
	}
	if receipt := must(l.Append(ctx, tester, facts(fact("s", ""))))[0]; receipt.GetRevision() != 1 || receipt.GetId() == "" {
		t.Errorf("the first fact to pass got %v", receipt)
	}
}

func TestTheLimitsThemselvesAreAccepted(t *testing.T) {
	l := ledgertest.New(t)
	ledgertest.Append(t, l, slices.Collect(func(yield func(*lacunav1.NewFact) bool) {
		for range lacunav1.MaxBatchFacts {
			yield(fact("s", ""))
		}
	})...)
	text := func(i int) string { return fmt.Sprintf("%0*d", chain.MaxTextSize, i) }
	f := &lacunav1.NewFact{Id: text(0), Stream: text(0), Type: text(0), Payload: make([]byte, lacunav1.MaxInline), Labels: map[string]string{}}
	for i := range chain.MaxLinks {
		f.DerivedFrom = append(f.DerivedFrom, uint64(i+1))
	}
	for i := range chain.MaxSubjects {
		f.Subjects = append(f.Subjects, text(1000+i))
		f.Labels[text(i%chain.MaxLabels)] = text(i)
	}
	ledgertest.Append(t, l, f)

	for _, tooMuch := range [][]*lacunav1.NewFact{slices.Repeat(facts(fact("s", "")), lacunav1.MaxBatchFacts+1), slices.Repeat(facts(f), 16)} {
		if _, err := l.Append(ctx, tester, tooMuch); err == nil || !strings.Contains(err.Error(), "the limit is") {
			t.Errorf("a batch past a limit gave %v", err)
		}
	}
}

func TestRetries(t *testing.T) {
	l := ledgertest.New(t)
	ledgertest.Append(t, l, fact("a", ""), fact("a", ""))
	first := must(l.Append(ctx, tester, facts(fullFact())))[0]
	first.Duplicate = true

	stale := with(fullFact(), func(f *lacunav1.NewFact) { f.ExpectedRevision = new(uint64(0)) })
	twice := with(fact("a", "twice"), func(f *lacunav1.NewFact) { f.Id = "twice" })
	again := must(l.Append(ctx, tester, facts(twice, stale, twice)))
	if !proto.Equal(again[1], first) || again[0].GetDuplicate() || !again[2].GetDuplicate() || again[2].GetSeq() != 4 || l.Size() != 5 {
		t.Errorf("a batch with repeats gave %v", again)
	}

	for field, change := range map[string]func(*lacunav1.NewFact){
		"payload": func(f *lacunav1.NewFact) { f.Payload = nil },
		"view":    func(f *lacunav1.NewFact) { f.View = nil },
		"projection": func(f *lacunav1.NewFact) {
			f.Projection, f.ProjectionRef = []byte(strings.ToLower(f.GetProjectionRef())), ""
		},
		"stream":   func(f *lacunav1.NewFact) { f.Stream = "other" },
		"subjects": func(f *lacunav1.NewFact) { f.Subjects[1] = "other" },
		"actor":    func(f *lacunav1.NewFact) { f.Actor = "" },
		"labels":   func(f *lacunav1.NewFact) { f.Labels["score"] = "8" },
		"links":    func(f *lacunav1.NewFact) { f.Supersedes = 2 },
	} {
		if _, err := l.Append(ctx, tester, facts(with(fullFact(), change))); !errors.Is(err, fault.ErrConflict) || !strings.Contains(err.Error(), field) {
			t.Errorf("the same id with another %s gave %v", field, err)
		}
	}

	erasure := erase(t, l, 3)
	size := l.Size()
	after := must(l.Append(ctx, tester, facts(fullFact())))[0]
	if _, known := l.Name("applicant"); known || l.Size() != size || after.GetSalt() != nil || chain.Seq(after.GetErased().GetErasure()) != erasure {
		t.Errorf("a retry of an erased fact gave %v, or stored something", after)
	}
}

func TestRacingCallersAgreeOnIdsNamesAndRevisions(t *testing.T) {
	l := ledgertest.New(t)
	const callers, rounds = 16, 40
	var wg sync.WaitGroup
	var mu sync.Mutex
	won := map[string]int{}
	for range callers {
		wg.Go(func() {
			for round := range rounds {
				same := with(fact("same", "x", fmt.Sprint("name ", round)), func(f *lacunav1.NewFact) { f.Id = fmt.Sprint(round) })
				guarded := with(fact(fmt.Sprint("guarded/", round), "x", fmt.Sprint("other ", round)), func(f *lacunav1.NewFact) { f.ExpectedRevision = new(uint64(0)) })
				calls := []ingest.Call{{Facts: facts(same)}, {Facts: facts(guarded)}, {Facts: facts(fact("free", "x", fmt.Sprint("other ", round)))}}
				l.AppendEach(ctx, tester, calls)
				_, lost := errors.AsType[*fault.RevisionError](calls[1].Err)
				if calls[0].Err != nil || calls[1].Err != nil && !lost || calls[2].Err != nil {
					t.Error(calls)
					return
				}
				mu.Lock()
				if !calls[0].Receipts[0].GetDuplicate() {
					won["id"]++
				}
				if !lost {
					won["revision"]++
				}
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	if won["id"] != rounds || won["revision"] != rounds {
		t.Errorf("in %d rounds the winners were %v", rounds, won)
	}
	for round := range rounds {
		if n := len(read(t, l, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: fmt.Sprint("other ", round)}})); n != callers+1 {
			t.Fatalf("a name that callers raced to add has %d facts", n)
		}
	}
}

func TestASignatureCoversWhatWasShown(t *testing.T) {
	l := ledgertest.New(t)
	public, private, _ := ed25519.GenerateKey(nil)
	f := &lacunav1.NewFact{Id: "1", Stream: "s", Type: "t", Payload: []byte("yes"), View: []byte("shown")}
	statement := chain.Statement{Ledger: l.ID(), Fact: new(chain.Fact),
		Payload: chain.DigestOf(f.GetPayload()).Fingerprint(), View: chain.DigestOf(f.GetView()).Fingerprint()}
	if err := f.Permanent(statement.Fact); err != nil {
		t.Fatal(err)
	}
	f.Signature = &lacunav1.Signature{PublicKey: public, Signature: ed25519.Sign(private, statement.Bytes())}

	swapped := with(proto.CloneOf(f), func(f *lacunav1.NewFact) { f.View = []byte("other") })
	if _, err := l.Append(ctx, tester, facts(swapped)); err == nil {
		t.Error("a signature over another view was accepted")
	}
	seq := ledgertest.Append(t, l, f)[0]
	if _, err := statement.Verify(must(l.Get(seq, query.Include{Context: true})).GetSignature().GetData()); err != nil {
		t.Error(err)
	}
}

func TestRecordedTimeNeverDecreases(t *testing.T) {
	o, c := ledgertest.Options(t), newClock()
	o.Now = c.now
	l := must(ledger.Open(o))
	first := must(l.Append(ctx, tester, facts(fact("s", ""))))[0]
	ledgertest.Close(t, l)
	c.step(-time.Hour)
	if second := must(ledgertest.Open(t, o).Append(ctx, tester, facts(fact("s", ""))))[0]; !proto.Equal(first.GetRecordedAt(), second.GetRecordedAt()) {
		t.Errorf("recorded at %v, then at %v", first.GetRecordedAt(), second.GetRecordedAt())
	}
}

func TestBatchesInFlightLandInTheOrderThatTheyAskFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ledgertest.New(t)
		calls := make([]ingest.Call, 5)
		var wg sync.WaitGroup
		for i, after := range slices.Backward([]string{"", "0", "1", "2", "never"}) {
			calls[i] = ingest.Call{Facts: facts(with(fact("s", "x", "name"), func(f *lacunav1.NewFact) { f.Id = fmt.Sprint(i) })), AfterID: after}
			wg.Go(func() { l.AppendEach(ctx, tester, calls[i:i+1]) })
			synctest.Wait()
		}
		wg.Wait()
		for i, call := range calls[:4] {
			if call.Err != nil || call.Receipts[0].GetSeq() != uint64(i+1) {
				t.Errorf("batch %d got %v, %v", i, call.Receipts, call.Err)
			}
		}
		if !errors.Is(calls[4].Err, fault.ErrNotFound) || l.Size() != 5 {
			t.Errorf("a batch after a fact that never came gave %v", calls[4].Err)
		}
	})
}
