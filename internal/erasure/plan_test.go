package erasure_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestEqualPayloadsAreErasedApart(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(fact("a", "same", "Ada"), fact("b", "same", "Ada"))
	first := b.erase(&request{Facts: seqs[:1]})
	if b.wantErased(seqs[0]); string(b.get(seqs[1]).GetPayload().GetData()) != "same" || !b.knows("Ada") {
		t.Error("the other fact lost its payload or its subject")
	}
	if !first.GetComplete() || !slices.Equal(first.GetNotices(), []string{erasure.NotRecorded}) {
		t.Errorf("got %v", first)
	}

	size := b.l.Size()
	again := b.erase(&request{Facts: seqs[:1]})
	if !again.GetRepeated() || again.GetErasure().GetSeq() != first.GetErasure().GetSeq() || b.l.Size() != size {
		t.Errorf("erasing again gave %v, and added %d entries", again, b.l.Size()-size)
	}
	if both := b.erase(&request{Facts: []uint64{seqs[1], seqs[0], seqs[1]}}); both.GetErasure().GetFacts() != 1 || b.knows("Ada") {
		t.Errorf("the name must go with its last fact: %v", both)
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	b := newBench(t, erasure.Options{MaxFacts: 2})
	seqs := b.add(fact("s", "x", "Zoë Lee"), fact("big", "x"), fact("big", "x"), fact("big", "x"))
	size := b.l.Size()
	for _, c := range []struct {
		field string
		req   *request
	}{
		{"erasure", &request{}},
		{"erasure", &request{Stream: "s", Subject: "Zoë Lee"}},
		{"erasure", &request{Stream: "big"}},
		{"facts", &request{Facts: []uint64{0}}},
		{"blob", &request{Blob: []byte("short")}},
		{"containing", &request{Containing: " "}},
		{"reason", &request{Stream: "s", Reason: " "}},
		{"reason", &request{Stream: "s", Reason: strings.Repeat("x", lacunav1.MaxReasonSize+1)}},
		{"reason", &request{Subject: "Zoë Lee", Reason: "ZOË LEE's request"}},
		{"reason", &request{Subject: "Zoë Lee", Reason: "asked by Zoe\u0308 Lee"}},
		{"reason", &request{Facts: seqs[:1], Reason: "asked by Zoë Lee"}},
		{"policy", &request{Subject: "Zoë Lee", Policy: "for zoë lee"}},
		{"policy", &request{Stream: "s", Policy: "dpo@example.org"}},
		{"policy", &request{Containing: "4111", Policy: "card-4111"}},
		{"decided_by", &request{Stream: "s", DecidedBy: "Zoë Lee"}},
		{"retention_policy", &request{RetentionPolicy: "p", Cascade: true}},
	} {
		_, err := b.try(c.req, "")
		if wantField(t, err, c.field); strings.Contains(strings.ToLower(fmt.Sprint(err)), "lee") {
			t.Errorf("the error names the subject: %v", err)
		}
	}
	for _, req := range []*request{{Facts: []uint64{99}}, {Stream: "none"}, {Blob: make([]byte, 32)}, {RetentionPolicy: "none"}} {
		if _, err := b.try(req, ""); !errors.Is(err, fault.ErrNotFound) {
			t.Errorf("%v: got %v", req, err)
		}
	}
	for _, req := range []*request{{Subject: "Nobody"}, {Containing: "nowhere"}} {
		if resp := b.erase(req); resp.GetErasure() != nil || len(resp.GetNotices()) != 1 {
			t.Errorf("%v: got %v", req, resp)
		}
	}
	if b.l.Size() != size {
		t.Error("an entry was added")
	}
}

func TestCascade(t *testing.T) {
	b := newBench(t, erasure.Options{})
	root, other := b.add(fact("s", "x"))[0], b.add(fact("s", "y"))[0]
	child := b.add(derived(root, other))[0]
	correction := b.add(with(fact("s", "z"), func(f *lacunav1.NewFact) { f.Supersedes = child }))[0]
	last := b.add(derived(correction))[0]
	b.erase(&request{Facts: []uint64{child}})

	if plan := must(b.Plan(ctx, &request{Facts: []uint64{root}})); !slices.Equal(plan.GetLeftBehindSeqs(), []uint64{correction, last}) {
		t.Errorf("left behind: %v", plan)
	}
	resp := b.erase(&request{Facts: []uint64{root}, Cascade: true})
	b.wantErased(root, child, correction, last)
	var from []uint64
	for _, erased := range b.get(resp.GetErasure().GetSeq()).GetRecord().GetErasure().GetEntries() {
		from = append(from, erased.GetCascadeFrom())
	}
	if !slices.Equal(from, []uint64{0, child, correction}) {
		t.Errorf("the cascade came from %v", from)
	}
	_, err := b.l.Append(ctx, tester, []*lacunav1.NewFact{derived(last)})
	wantRule(t, err, chain.RuleLink)
}

func TestAConfirmedPlanIsNeverWidened(t *testing.T) {
	for name, change := range map[string]func(*bench, uint64){
		"a fact of the subject": func(b *bench, _ uint64) { b.add(fact("t", "x", "Ada")) },
		"a derived fact":        func(b *bench, seq uint64) { b.add(derived(seq)) },
		"a hold":                func(b *bench, seq uint64) { b.hold(&lacunav1.PlaceHoldRequest{Facts: []uint64{seq}}) },
		"a name that would go":  func(b *bench, _ uint64) { b.erase(&request{Stream: "other"}) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, erasure.Options{})
			seq := b.add(acted("Dr Who", fact("s", "x", "Ada")), acted("Dr Who", fact("other", "x")))[0]
			req := &request{Subject: "Ada", Cascade: true, SkipHeld: true}
			token := must(b.Plan(ctx, req)).GetToken()
			if b.add(fact("unrelated", "x", "Bob")); must(b.Plan(ctx, req)).GetToken() != token {
				t.Error("an unrelated fact made the plan stale")
			}
			change(b, seq)
			if _, err := b.try(req, token); !errors.Is(err, fault.ErrStale) || b.get(seq).GetErased() != nil {
				t.Fatalf("got %v", err)
			}
			must(b.try(req, must(b.Plan(ctx, req)).GetToken()))
		})
	}
}

func TestAHeldSubject(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(fact("open", "x", "Ada"), fact("claim", "x", "Ada"), fact("open", "x", "Bob"))
	hold := b.hold(&lacunav1.PlaceHoldRequest{Stream: "claim", Reason: "Ada against us"})
	later := b.add(fact("claim", "x", "Ada"))[0]

	plan := must(b.Plan(ctx, &request{Subject: "Ada"}))
	if plan.GetRefusal() == "" || plan.GetWithheld() != 2 || !plan.GetSurvivors()[0].GetSubject() || plan.GetPermanentFields()[0].GetSeq() != hold {
		t.Errorf("plan: %v", plan)
	}
	_, err := b.try(&request{Subject: "Ada"}, "")
	wantRule(t, err, chain.RuleHold)
	b.wantErased()

	first := b.erase(&request{Subject: "Ada", SkipHeld: true}).GetErasure()
	if b.wantErased(seqs[0]); !b.knows("Ada") || !b.erase(&request{Subject: "Ada", SkipHeld: true}).GetRepeated() {
		t.Error("held facts need the name, and asking again must add nothing")
	}
	if deferred := b.release(hold).GetDeferred(); len(deferred) != 1 || deferred[0].GetErasure() != first.GetSeq() || deferred[0].GetFacts() != 2 {
		t.Errorf("deferred: %v", deferred)
	}
	b.erase(&request{Subject: "Ada"})
	if b.wantErased(seqs[0], seqs[1], later); b.knows("Ada") {
		t.Error("the name is left")
	}
}

func TestAHoldOnASubjectCannotBeSidestepped(t *testing.T) {
	b := newBench(t, erasure.Options{})
	hold := b.hold(&lacunav1.PlaceHoldRequest{Subject: "Ada"}) // before her first fact
	form := b.upload(true, []byte("form"))
	source := b.add(fact("source", "x"))[0]
	seq := b.add(with(acted("Eve", fact("s", "needle", "Bob", "Ada")), func(f *lacunav1.NewFact) {
		f.ViewRef, f.Projection, f.DerivedFrom = ref(form), []byte("p"), []uint64{source}
	}))[0]
	held := b.get(seq)
	b.rule("short", "noted", 0, time.Second)
	b.elapsed.Add(int64(time.Hour))
	b.erase(&request{Facts: []uint64{hold}})

	for _, req := range []*request{
		{Facts: []uint64{seq}}, {Stream: "s"}, {Subject: "Ada"}, {Subject: "Bob"}, {Subject: "Eve"}, {Containing: "needle"},
		{Blob: held.GetPayload().GetClaim()}, {Blob: form.GetClaim()}, {Blob: held.GetProjection().GetClaim()},
		{Facts: []uint64{source}, Cascade: true},
	} {
		_, err := b.try(req, "")
		wantRule(t, err, chain.RuleHold)
		req.SkipHeld = true
		b.erase(req)
	}
	b.erase(&request{RetentionPolicy: "short"})
	if now := b.get(seq); now.String() != held.String() {
		t.Errorf("the held fact became %v", now)
	}
	if listed := must(b.Holds(0)).GetHolds()[0]; listed.GetSubject().GetName() != "Ada" || listed.GetReason().GetErased() == nil {
		t.Errorf("the hold, whose reason was erased, is listed as %v", listed)
	}
}

func TestAnActorsNameGoesAndTheFactsStay(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seq := b.add(with(acted("Eve", fact("desk-eve", "x", "Ada")), func(f *lacunav1.NewFact) { f.Labels = map[string]string{"by": "EVE"} }))[0]
	plan := b.erase(&request{Subject: "Eve"}).GetPlan()
	if plan.GetNames() != 1 || plan.GetCitations() != 1 || plan.GetPermanent() != 1 || plan.GetStreams()[0].GetFate() != fateLeft {
		t.Errorf("plan: %v", plan)
	}
	if b.wantErased(); b.get(seq).GetActor().GetErased() == nil || b.knows("Eve") {
		t.Errorf("the fact is %v", b.get(seq))
	}
	b.erase(&request{Facts: []uint64{seq}})
}

func TestBlobs(t *testing.T) {
	b := newBench(t, erasure.Options{})
	form, waiting := b.upload(true, []byte("form")), b.upload(false, []byte("not cited yet"))
	shown := func() *lacunav1.NewFact {
		return with(fact("s", "x"), func(f *lacunav1.NewFact) { f.ViewRef, f.Projection = ref(form), []byte("p") })
	}
	seqs := b.add(shown(), shown(), shown())
	payload, projection := b.get(seqs[0]).GetPayload().GetClaim(), b.get(seqs[1]).GetProjection().GetClaim()
	gone := b.get(seqs[0]).GetProjection().GetClaim()

	if plan := b.erase(&request{Blob: payload}).GetPlan(); !slices.Equal(plan.GetSurvivors()[0].GetClaim(), form.GetClaim()) {
		t.Errorf("plan: %v", plan)
	}
	for _, claim := range [][]byte{form.GetClaim(), projection, waiting.GetClaim()} {
		if b.erase(&request{Blob: claim}).GetPlan().GetBlobs() != 1 {
			t.Error("no blob went")
		}
	}
	for _, claim := range [][]byte{payload, gone, form.GetClaim(), projection, waiting.GetClaim()} {
		if _, _, err := b.l.Download(chain.Claim(claim)); err == nil || !b.erase(&request{Blob: claim}).GetRepeated() {
			t.Error("a blob was not erased")
		}
	}
	if b.wantErased(seqs[0]); string(b.get(seqs[2]).GetProjection().GetData()) != "p" {
		t.Error("another fact's projection went")
	}
	b.erase(&request{Stream: "s"})
}

func TestRetention(t *testing.T) {
	b := newBench(t, erasure.Options{MaxFacts: 3})
	typed := func(typ string) *lacunav1.NewFact {
		return with(fact("s", "x"), func(f *lacunav1.NewFact) { f.Type = typ })
	}
	b.rule("logs", "login", 0, time.Hour)
	b.rule("logs", "click", 0, time.Hour)
	b.rule("logs", "invoice", 0, time.Hour)
	keep := b.rule("tax", "invoice", 2*time.Hour, 0)
	old := b.add(typed("invoice"), typed("login"), typed("click"), typed("other"), typed("login"), typed("click"))
	run := &request{RetentionPolicy: "logs"}

	b.elapsed.Add(int64(time.Hour - 1))
	b.add(typed("login"))
	if resp := b.erase(run); resp.GetErasure() != nil {
		t.Errorf("before its time: %v", resp)
	}
	_, err := b.try(&request{Facts: old[:1]}, "")
	wantRule(t, err, chain.RuleRetention)

	b.elapsed.Add(1)
	resp := b.erase(run)
	if e := resp.GetErasure(); !resp.GetPlan().GetMore() || e.GetPolicy() != "logs" || e.GetWithheld()[0].GetBy() != keep {
		t.Errorf("got %v", resp)
	}
	b.wantErased(old[1], old[2], old[4])
	if b.erase(run).GetPlan().GetMore() || b.erase(run).GetErasure() != nil {
		t.Error("nothing more is due, but for what is kept")
	}
	b.rule("tax", "invoice", time.Minute, 0)
	b.erase(run)
	if b.wantErased(old[0], old[1], old[2], old[4], old[5]); len(must(b.Retentions(0)).GetRules()) != 4 {
		t.Error("the new rule did not replace the old")
	}
}

func TestErasuresArePagedAndFound(t *testing.T) {
	b := newBench(t, erasure.Options{})
	var want []uint64
	for i := range 5 {
		req := &request{Facts: b.add(fact("s", "x")), Reason: fmt.Sprint("Case DSR-", i), DecidedBy: "dpo@example.org"}
		want = slices.Insert(want, 0, b.erase(req).GetErasure().GetSeq())
	}
	var got []uint64
	for req := (&lacunav1.ListErasuresRequest{Limit: 2}); len(got) == 0 || req.GetBefore() != 0; {
		page := must(b.Erasures(ctx, req))
		for _, e := range page.GetErasures() {
			got = append(got, e.GetSeq())
		}
		req.Before = page.GetNext()
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	find := &lacunav1.ListErasuresRequest{Find: "dsr-4"}
	if found := must(b.Erasures(ctx, find)).GetErasures(); len(found) != 1 || found[0].GetDecidedBy().GetSource() != entryv1.Source_SOURCE_STATED {
		t.Errorf("found %v", found)
	}
	b.erase(&request{Facts: want[:1]})
	if len(must(b.Erasures(ctx, find)).GetErasures()) != 0 || must(b.Erasure(ctx, chain.Seq(want[0]))).GetReason().GetErased() == nil {
		t.Error("the reason outlived its erasure")
	}
}

func TestANameThatAUUIDSpellsByChanceIsNotShownAsPermanent(t *testing.T) {
	const spelling = "0199adab-0000-7000-8000-000000000000"
	for _, c := range []struct {
		id, subject string
		want        uint64
	}{{spelling, "Ada", 0}, {spelling, spelling, 1}, {"letter-to-adam", "Ada", 1}, {"by_ada-byron", "Ada Byron", 1}} {
		b := newBench(t, erasure.Options{})
		b.add(with(acted(c.subject, fact("s", "x")), func(f *lacunav1.NewFact) { f.Id = c.id })) // no id may hold a subject
		if got := must(b.Plan(ctx, &request{Subject: c.subject})).GetPermanent(); got != c.want {
			t.Errorf("%q in the id %q: %d permanent fields", c.subject, c.id, got)
		}
	}
}
