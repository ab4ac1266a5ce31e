package erasure_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	unanswered = lacunav1.Answer_ANSWER_UNSPECIFIED
	take       = lacunav1.Answer_ANSWER_TAKE
	leave      = lacunav1.Answer_ANSWER_LEAVE

	zoe, bob = "Zoë Müller", "Bob Ross"
)

// personal returns a fact in which each subject is followed by the pointer to her value.
func personal(stream, payload string, subjectsAndPointers ...string) *lacunav1.NewFact {
	f := fact(stream, payload)
	for pair := range slices.Chunk(subjectsAndPointers, 2) {
		f.Personal = append(f.Personal, &lacunav1.PersonalField{Subject: pair[0], Pointer: pair[1]})
	}
	return f
}

func loan(hers, note string) *lacunav1.NewFact {
	payload := fmt.Sprintf(`{"amount":120,"borrower":"bob@example.org","guarantor":%s,"note":%s}`, hers, note)
	return personal("loan", payload, bob, "/borrower", zoe, "/guarantor")
}

// reads returns a fact's payload, or else its remainder, or else nothing.
func (b *bench) reads(seq uint64) string {
	e := b.get(seq)
	return string(e.GetPayload().GetData()) + string(e.GetRemainder().GetData())
}

func (b *bench) wantReads(seq uint64, want string) {
	b.t.Helper()
	if got := b.reads(seq); got != want {
		b.t.Errorf("fact %d reads %s, want %s", seq, got, want)
	}
}

// wantAsked fails unless a request is refused for one open question, in words that name nobody.
func (b *bench) wantAsked(req *request, name string) *lacunav1.Question {
	b.t.Helper()
	size := b.l.Size()
	_, err := b.try(req, "")
	wantRule(b.t, err, chain.RuleErasure)
	text := strings.ToLower(fmt.Sprint(err))
	if !strings.Contains(text, "--"+name) || strings.Contains(text, "ller") || strings.Contains(text, "bob") || b.l.Size() != size {
		b.t.Fatalf("got %v", err)
	}
	plan := must(b.Plan(ctx, req))
	i := slices.IndexFunc(plan.GetQuestions(), func(q *lacunav1.Question) bool { return q.GetName() == name })
	if i < 0 || plan.GetRefusal() == "" {
		b.t.Fatalf("plan: %v", plan)
	}
	return plan.GetQuestions()[i]
}

func TestEachSubjectLosesOnlyHerPart(t *testing.T) {
	b := newBench(t, erasure.Options{})
	form := b.upload(true, []byte("form"))
	seq := b.add(with(loan(`{"name":"Zoë Müller","married":true}`, "true"), func(f *lacunav1.NewFact) { f.ViewRef = ref(form) }))[0]

	plan := must(b.Plan(ctx, &request{Subject: zoe}))
	if people := plan.GetPeople(); len(people) != 1 || people[0].GetName() != zoe || people[0].GetPartly() != 1 || plan.GetTypes()[0].GetPartly() != 1 {
		t.Errorf("plan: %v", plan)
	}
	resp := must(b.try(&request{Subject: zoe}, plan.GetToken()))
	b.wantReads(seq, `{"amount":120,"borrower":"bob@example.org","guarantor":null,"note":true}`)
	if e := resp.GetErasure(); e.GetFacts() != 1 || e.GetPartly() != 1 || !resp.GetComplete() || strings.Contains(resp.String(), "ller") {
		t.Errorf("got %v", resp)
	}
	if _, _, err := b.l.Download(chain.Claim(form.GetClaim())); err == nil || b.knows(zoe) || !b.knows(bob) {
		t.Error("her name and the shared view must go, and his name stay")
	}

	b.erase(&request{Subject: bob})
	b.wantReads(seq, `{"amount":120,"borrower":null,"guarantor":null,"note":true}`)
	b.erase(&request{Facts: []uint64{seq}})
	b.wantReads(seq, "")
}

func TestWhyAFactWithPartsGoesWhole(t *testing.T) {
	for _, c := range []struct {
		f     *lacunav1.NewFact
		whole bool
		want  lacunav1.WholeBecause
	}{
		{loan(`"z@example.org"`, `""`), true, lacunav1.WholeBecause_WHOLE_BECAUSE_ASKED},
		{with(personal("loan", `[1]`, bob, "/0"), func(f *lacunav1.NewFact) { f.Subjects = []string{zoe} }), false, lacunav1.WholeBecause_WHOLE_BECAUSE_NO_PART},
		{loan(`1`, `"ZO\u00cb  MÜLLER called"`), false, lacunav1.WholeBecause_WHOLE_BECAUSE_NAME_RECURS},
		{loan(`{"tel":"555-0100"}`, `"call 555-0100"`), false, lacunav1.WholeBecause_WHOLE_BECAUSE_VALUE_RECURS},
		{loan(`["bob@example.org"]`, `""`), false, lacunav1.WholeBecause_WHOLE_BECAUSE_VALUE_RECURS}, // in his part
		{loan(`{"city":"Essen","income":120}`, `"Hessen"`), false, lacunav1.WholeBecause_WHOLE_BECAUSE_UNSPECIFIED},
	} {
		b := newBench(t, erasure.Options{})
		seq := b.add(c.f)[0]
		req := &request{Subject: zoe, Whole: c.whole}
		if c.want != 0 {
			b.wantAsked(req, lacunav1.QuestionOthers)
			req.Others = take
		}
		plan := b.erase(req).GetPlan()
		if plan.GetEntries()[0].GetWholeBecause() != c.want || (b.reads(seq) == "") != (c.want != 0) || plan.GetWhole()+plan.GetPartly() != 1 {
			t.Errorf("%s: reads %q after %v", c.f.GetPayload(), b.reads(seq), plan)
		}
	}
}

func TestEveryOtherTargetTakesTheWholeFact(t *testing.T) {
	for name, target := range map[string]func(*chain.Entry) *request{
		"stream":            func(*chain.Entry) *request { return &request{Stream: "loan"} },
		"containing":        func(*chain.Entry) *request { return &request{Containing: "bob@example.org"} },
		"the whole's claim": func(e *chain.Entry) *request { return &request{Blob: e.Fact.Payload.Claim[:]} },
		"the remainder's":   func(e *chain.Entry) *request { return &request{Blob: e.Fact.Remainder[:]} },
	} {
		for _, trimmed := range []bool{false, true} {
			b := newBench(t, erasure.Options{})
			seq := b.add(loan("1", "2"))[0]
			if trimmed {
				b.erase(&request{Subject: zoe})
			}
			b.erase(target(must(b.l.Entry(chain.Seq(seq)))))
			if b.reads(seq) != "" || b.knows(zoe) || b.knows(bob) {
				t.Errorf("%s left %v", name, b.get(seq))
			}
		}
	}
}

func TestAllHerNamesGoThoughOnlyOneHasThePart(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seq := b.add(with(acted(zoe, personal("s", `[1,2]`, zoe, "/0")), func(f *lacunav1.NewFact) { f.Subjects = []string{"customer-4711"} }))[0]
	resp := b.erase(&request{Subjects: []string{zoe, "customer-4711"}})
	b.wantReads(seq, `[null,2]`)
	if b.knows(zoe) || b.knows("customer-4711") || resp.GetPlan().GetOwed() != 0 {
		t.Errorf("got %v", resp)
	}
}

func TestDamageNeitherBlocksHerPartNorPassesForNoRecurrence(t *testing.T) {
	for _, answer := range []lacunav1.Answer{take, leave} {
		o := ledgertest.Options(t)
		running(t, o, func(b *bench) { b.add(loan("1", "2")) })
		flip(t, blobsFile(o, "00000001.pack"), 20)
		running(t, o, func(b *bench) {
			if plan := must(b.Plan(ctx, &request{Subject: zoe})); plan.GetEntries()[0].GetWholeBecause() != lacunav1.WholeBecause_WHOLE_BECAUSE_DAMAGED {
				t.Errorf("plan: %v", plan)
			}
			resp := b.erase(&request{Subject: zoe, Others: answer})
			parts := must(b.l.Entry(1)).Fact.Parts
			left := answer == leave
			if b.l.Blobs().HasSecret(parts[1].Blob.Number) || b.l.Blobs().HasSecret(parts[0].Blob.Number) != left || (resp.GetErasure().GetOwed() == 1) != left {
				t.Errorf("got %v", resp)
			}
			b.erase(&request{Rest: resp.GetErasure().GetSeq(), Others: take})
			if !b.l.Past().IsErased(1) {
				t.Error("the rest is still there")
			}
		})
	}
}

func TestSpellings(t *testing.T) {
	b := newBench(t, erasure.Options{})
	hers := b.add(fact("s", "x", zoe), fact("s", "x", "Zoe\u0308 Mu\u0308ller"), fact("s", "x", "Zoë\u00a0Müller"), fact("s", "x", zoe+" "))
	acting := b.add(acted(" "+zoe, fact("s", "x")))[0]
	capitals := b.add(fact("s", "x", "ZOË MÜLLER"), personal("s", "[1,2]", "ZOË MÜLLER", "/0"))

	q := b.wantAsked(&request{Subject: zoe}, lacunav1.QuestionSpellings)
	if q.GetPeople()[0].GetName() != "ZOË MÜLLER" || !slices.Equal(q.GetSeqs(), capitals) {
		t.Errorf("question: %v", q)
	}
	if plan := must(b.Plan(ctx, &request{Subjects: []string{zoe, "ZOË MÜLLER"}})); len(plan.GetQuestions()) > 0 {
		t.Errorf("a name that was given is asked about: %v", plan)
	}
	first := b.erase(&request{Subject: zoe, Spellings: leave})
	b.wantErased(hers...)
	if b.get(acting).GetActor().GetErased() == nil || first.GetErasure().GetOwed() != 3 || first.GetPlan().GetMentions() != 0 {
		t.Errorf("got %v", first)
	}
	b.wantOwed(3, 0)

	rest := &request{Rest: first.GetErasure().GetSeq()}
	b.wantAsked(rest, lacunav1.QuestionSpellings)
	rest.Spellings = take
	b.erase(rest)
	b.wantReads(capitals[0], "")
	b.wantReads(capitals[1], "[null,2]")
	b.wantOwed(0, 0)
}

func TestASpellingBesideHerPartOwesOnlyItsName(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seq := b.add(with(personal("s", "[1,2]", "Ada", "/0"), func(f *lacunav1.NewFact) { f.Subjects = []string{"ADA"} }))[0]
	first := b.erase(&request{Subject: "Ada", Spellings: leave}).GetErasure().GetSeq()
	b.wantOwed(1, 0)
	b.erase(&request{Rest: first, Spellings: take})
	b.wantOwed(0, 0)
	b.wantReads(seq, "[null,2]")
}

func TestANewSpellingMakesAPlanStale(t *testing.T) {
	for _, later := range []*lacunav1.NewFact{fact("t", "x", "ZOË MÜLLER"), fact("t", "x", zoe+" "), acted("zoë müller", fact("t", "x"))} {
		for _, duringTheOrder := range []bool{false, true} {
			b := newBench(t, erasure.Options{})
			b.add(fact("s", "x", zoe))
			req := &request{Subject: zoe}
			token := must(b.Plan(ctx, req)).GetToken()
			arrive := func() { b.add(later) }
			if duringTheOrder {
				b.onOrder.Store(&arrive)
			} else {
				arrive()
			}
			if _, err := b.try(req, token); !errors.Is(err, fault.ErrStale) {
				t.Errorf("%v, during the order: %v; got %v", later, duringTheOrder, err)
			}
			b.wantErased()
		}
	}
}

func TestNobodyElsesFactsGoUnasked(t *testing.T) {
	b := newBench(t, erasure.Options{})
	joint := b.add(fact("loan", "x", bob, zoe), loan("1", "2"))
	payment := b.add(with(derived(joint[1]), func(f *lacunav1.NewFact) { f.Subjects = []string{bob} }))[0]
	score := b.add(derived(joint[0]))[0]
	req := &request{Subject: zoe, Cascade: true}

	q := b.wantAsked(req, lacunav1.QuestionOthers)
	if people := q.GetPeople(); len(people) != 1 || people[0].GetName() != bob || !slices.Equal(q.GetSeqs(), []uint64{joint[0], payment}) {
		t.Errorf("question: %v", q)
	}
	req.Others = leave
	first := b.erase(req)
	b.wantErased(joint[1], score)
	if !slices.ContainsFunc(first.GetNotices(), func(n string) bool { return strings.HasPrefix(n, "not all is gone") }) || !b.knows(zoe) {
		t.Errorf("got %v", first)
	}
	b.wantOwed(3, 0) // two facts and her name; what an answer left is never free

	rest := &request{Rest: first.GetErasure().GetSeq()}
	b.wantAsked(rest, lacunav1.QuestionOthers)
	rest.Others = take
	b.erase(rest)
	b.wantErased(joint[0], joint[1], payment, score)
	if b.wantOwed(0, 0); b.knows(zoe) || b.reads(joint[1]) == "" {
		t.Error("her name must go with the rest, and the remainder stay")
	}
}

func TestOptionsThatATargetWouldIgnoreAreRefused(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(fact("user-eve", "Ann Lee", "Eve"))
	for _, c := range []struct {
		field string
		req   *request
	}{
		{"others", &request{Stream: "user-eve", Others: leave}},
		{"spellings", &request{Containing: "Ann", Spellings: leave}},
		{"others", &request{Subject: "Eve", Others: 7}},
		{"substring", &request{Subject: "Eve", Substring: true}},
		{"stream_names", &request{Facts: seqs, StreamNames: true}},
		{"reason", &request{Containing: "Ann Lee", Reason: "request from ANN LEE"}},
		{"reason", &request{Containing: "Ann Lee", Substring: true, Reason: "for Joann Leeds"}},
		{"policy", &request{Subject: "Ann Lee", Policy: "for-ann-lee"}},
		{"reason", &request{Stream: "user-eve", StreamNames: true, Reason: "drop user_eve"}},
	} {
		_, err := b.try(c.req, "")
		wantField(t, err, c.field)
	}
	b.wantErased()
}

func TestContainingMatchesWholeWordsAndSparesWhatAnActorDid(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(fact("s", "to Ann Lee"), fact("s", "x", "Joann Leeds"), acted("Ann Lee", fact("s", "x")), acted("Joann Leeds", fact("s", "x")))
	plan := b.erase(&request{Containing: "ann lee"}).GetPlan()
	b.wantErased(seqs[0])
	if !slices.Equal(plan.GetInsideWordSeqs(), []uint64{seqs[1], seqs[3]}) || b.knows("Ann Lee") || plan.GetCitations() != 1 {
		t.Errorf("plan: %v", plan)
	}
	b.erase(&request{Containing: "ann lee", Substring: true})
	if b.wantErased(seqs[0], seqs[1]); b.knows("Joann Leeds") {
		t.Error("the actor's name is left")
	}
}

func TestAPlanTellsOfMentionsAndExports(t *testing.T) {
	b := newBench(t, erasure.Options{})
	export := func(e *entryv1.Export) uint64 {
		return uint64(must(b.l.Record(ctx, tester, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Export{Export: e}}})).Seq)
	}
	other := b.add(fact("s", "a letter to Zo&euml; M&uuml;ller", bob), fact("t", "Zoë Müllerson"), acted(zoe, fact("t", "x")))
	stream := uint64(must(b.l.Entry(chain.Seq(other[0]))).Fact.StreamName.Number)
	export(&entryv1.Export{StreamName: stream}) // before her first fact
	hers := b.add(fact("s", zoe, zoe))[0]
	name, _ := b.l.Name(zoe)
	export(&entryv1.Export{Disclosed: other[0]})
	want := []uint64{export(&entryv1.Export{Subject: uint64(name.Number)}), export(&entryv1.Export{StreamName: stream}), export(&entryv1.Export{Disclosed: hers})}

	plan := must(b.Plan(ctx, &request{Subject: zoe}))
	var got []uint64
	for _, e := range plan.GetPastExports() {
		got = append(got, e.GetSeq())
	}
	if !slices.Equal(plan.GetMentionSeqs(), other[:1]) || !slices.Equal(got, want) {
		t.Errorf("plan: %v", plan)
	}
	if resp := must(b.try(&request{Subject: zoe}, plan.GetToken())); !slices.Equal(resp.GetPlan().GetMentionSeqs(), other[:1]) {
		t.Errorf("the reply to a confirmed plan: %v", resp)
	}
	if resp := b.erase(&request{Subject: zoe}); !slices.Equal(resp.GetPlan().GetMentionSeqs(), other[:1]) {
		t.Errorf("with her name gone: %v", resp)
	}
}

func TestWhatCouldNotBeSearchedForAMentionIsSaid(t *testing.T) {
	o := ledgertest.Options(t)
	running(t, o, func(b *bench) { b.add(fact("s", "about Ada"), fact("s", "x", "Ada")) })
	flip(t, blobsFile(o, "00000001.pack"), 20)
	running(t, o, func(b *bench) {
		if resp := b.erase(&request{Subject: "Ada"}); !slices.Equal(resp.GetPlan().GetUnsearchedSeqs(), []uint64{1}) || resp.GetErasure().GetFacts() != 1 {
			t.Errorf("got %v", resp)
		}
	})
}

func TestOtherRequestsLoseTheWordsThatHoldHerName(t *testing.T) {
	b := newBench(t, erasure.Options{})
	hers, stream, his := b.ask(&request{Subjects: []string{"x-17", zoe}}), b.ask(&request{Stream: "user-zoe-muller"}), b.ask(&request{Subject: bob})
	if b.erase(&request{Containing: "subject"}).GetErasure() != nil {
		t.Error("a key of every request passed for its words")
	}
	resp := b.erase(&request{Subject: zoe})
	if b.hasWords(hers) || b.hasWords(stream) || !b.hasWords(his) || resp.GetPlan().GetRequests() != 2 {
		t.Errorf("got %v", resp)
	}
}
