package erasure_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const adasValues = `{"name":["Ada","Byron"],"mail":"ada@example.org","tel":"555-014-2277","born":"1985-12-10","home":"Essen","plan":"Gold Plus"}`

func profile(subject, values string) *lacunav1.NewFact {
	return personal("profiles", `{"who":`+values+`}`, subject, "/who")
}

// visit has only its reference as a personal field.
func visit(subject, note string) *lacunav1.NewFact {
	return personal("visits", fmt.Sprintf(`{"reference":%q,"note":%q}`, subject, note), subject, "/reference")
}

func wantSeqs(t *testing.T, what string, got []uint64, want ...uint64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestWhatStaysWithAValueOfHerPartsIsListed(t *testing.T) {
	b := newBench(t, erasure.Options{})
	large := b.upload(true, []byte(strings.Repeat("- ", 1<<20)+"555-014-2277"))
	// Her profile comes last, so a value must be known before the facts are judged.
	holding := b.add(
		visit("p-17", "Mrs. BYRON came"),
		visit("p-17", "born 1985-12-10"),
		fact("letters", "write to ada%40example.org", bob),
		profile(bob, `{"emergency":"555-014-2277"}`),
		fact("logins", "x", "ada@example.org"),
		acted("ada@example.org", fact("edits", "x")),
		with(fact("forms", "x"), func(f *lacunav1.NewFact) { f.ViewRef = ref(large) }),
	)
	b.add(
		visit("p-17", "Byronic, in Hessen"),
		with(visit("p-17", "its view goes with her part"), func(f *lacunav1.NewFact) { f.View = []byte("Ada Byron") }),
		fact("notes", "Ada Byron goes whole", "p-17"),
		fact("letters", "another Ada, of Essen, on 1985-12-10", bob),
		profile("p-17", adasValues),
	)

	plan := must(b.Plan(ctx, &request{Subject: "p-17"}))
	wantSeqs(t, "the plan", plan.GetHoldingValueSeqs(), holding...)
	if top := plan.GetValues(); len(top) != 4 || top[0].GetName() != "ada@example.org" || top[0].GetFacts() != 3 {
		t.Errorf("values: %v", top)
	}
	wantSeqs(t, "with whole", must(b.Plan(ctx, &request{Subject: "p-17", Whole: true})).GetHoldingValueSeqs(), holding[2:]...)

	resp := must(b.try(&request{Subject: "p-17"}, plan.GetToken()))
	wantSeqs(t, "the reply", resp.GetPlan().GetHoldingValueSeqs(), holding...)
	if reply := resp.String(); !strings.Contains(reply, "erase --fact") || strings.Contains(reply, "example.org") || strings.Contains(reply, "Byron") {
		t.Errorf("the reply must give the way, and no value: %s", reply)
	}
}

func TestValuesThatManyHaveRaiseNoAlarm(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.add(profile("p-17", adasValues))
	for i := range 30 {
		other := fmt.Sprint("other-", i)
		b.add(profile(other, `{"plan":"Gold Plus"}`), visit(other, "at the clinic of Essen, under Gold Plus"))
	}
	// A surname that a few others have is still hers in her own facts.
	for i := range 4 {
		b.add(profile(fmt.Sprint("cousin-", i), `"Byron"`))
	}
	hers := b.add(visit("p-17", "Mrs. Byron"), visit("p-17", "at the clinic of Essen, under Gold Plus"))
	wantSeqs(t, "holding", must(b.Plan(ctx, &request{Subject: "p-17"})).GetHoldingValueSeqs(), hers[0])
}

func TestPlacesAndCodesRaiseNoAlarm(t *testing.T) {
	b := newBench(t, erasure.Options{})
	const note = "Acute bronchitis, 10509002, seen in Overland Park"
	b.add(profile("p-17", `{"City":"Overland Park","reason":{"coding":[{"code":"10509002","display":"Acute bronchitis"}],"text":"Acute bronchitis"}}`))
	b.add(visit("p-17", note), visit(bob, note))
	wantSeqs(t, "holding", must(b.Plan(ctx, &request{Subject: "p-17"})).GetHoldingValueSeqs())
}

func TestTheRestListsWhatHoldsAValueOfThePartsThatItTakes(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(profile("p-17", adasValues), visit("p-17", "Mrs. Byron"))
	hold := b.hold(&lacunav1.PlaceHoldRequest{Facts: seqs[:1]})
	first := b.erase(&request{Subject: "p-17", SkipHeld: true}).GetErasure().GetSeq()
	b.release(hold)
	wantSeqs(t, "holding", b.erase(&request{Rest: first}).GetPlan().GetHoldingValueSeqs(), seqs[1])
}

func TestPartsWhoseValuesWereNotLookedForAreCounted(t *testing.T) {
	b := newBench(t, erasure.Options{})
	var numbers []string
	for i := range 5000 {
		numbers = append(numbers, fmt.Sprintf(`"ticket-%d"`, i))
	}
	b.add(profile("p-17", "["+strings.Join(numbers, ",")+"]"))
	if resp := b.erase(&request{Subject: "p-17"}); resp.GetPlan().GetUnsoughtParts() != 1 || !strings.Contains(fmt.Sprint(resp.GetNotices()), "looked for") {
		t.Errorf("with too many values: %v", resp)
	}

	o := ledgertest.Options(t)
	running(t, o, func(b *bench) { b.add(profile("p-17", adasValues)) })
	counted := false
	for offset := 0; offset < 200 && !counted; offset += 20 {
		flip(t, blobsFile(o, "00000001.pack"), offset)
		running(t, o, func(b *bench) { counted = must(b.Plan(ctx, &request{Subject: "p-17"})).GetUnsoughtParts() == 1 })
		flip(t, blobsFile(o, "00000001.pack"), offset)
	}
	if !counted {
		t.Error("a damaged part passed for one without values")
	}
}

func TestAValueOfHersInAnIdALabelOrAStreamIsListed(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(
		with(profile("p-17", `{"number":"S9994090","name":"Ada Byron"}`), func(f *lacunav1.NewFact) { f.Id = "S9994090" }),
		with(fact("user-ada-byron", "x", "p-17"), func(f *lacunav1.NewFact) { f.Labels = map[string]string{"licence": "s9994090"} }),
	)
	plan := must(b.Plan(ctx, &request{Subject: "p-17"}))
	var got []string
	for _, field := range plan.GetPermanentFields() {
		got = append(got, fmt.Sprint(field.GetSeq(), field.GetField()))
	}
	if want := []string{fmt.Sprint(seqs[0], "id"), fmt.Sprint(seqs[1], "labels")}; !slices.Equal(got, want) {
		t.Errorf("permanent fields are %v, want %v", got, want)
	}
	if streams := plan.GetStreams(); len(streams) != 1 || streams[0].GetFate() != lacunav1.StreamFate_STREAM_FATE_HOLDS_VALUE {
		t.Errorf("a name that holds only a value is listed, and stays: %v", streams)
	}
	if resp := b.erase(&request{Subject: "p-17", StreamNames: true}); resp.GetPlan().GetStreamNames() != 0 {
		t.Errorf("a rule of thumb took a name that may be anybody's: %v", resp)
	}
	if resp := b.erase(&request{Containing: "Ada Byron", StreamNames: true}); resp.GetPlan().GetStreamNames() != 1 {
		t.Errorf("asked for by its text, it goes: %v", resp)
	}
}

func TestNoRecordsWordsKeepAValueOfHersUnnoticed(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.add(profile("p-17", `{"name":"Ada Byron","tel":"555-014-2277","state":"open request"}`))
	hold := b.hold(&lacunav1.PlaceHoldRequest{Stream: "other", Reason: "claim of Ada Byron"})
	for field, req := range map[string]*request{
		"reason":     {Subject: "p-17", Reason: "request from Ada Byron"},
		"policy":     {Subject: "p-17", Policy: "for-ada-byron"},
		"decided_by": {Subject: "p-17", DecidedBy: "555-014-2277"},
	} {
		_, err := b.try(req, "")
		wantField(t, err, field)
	}
	fields := b.erase(&request{Subject: "p-17", Reason: "an open request"}).GetPlan().GetPermanentFields()
	if len(fields) != 1 || fields[0].GetSeq() != hold {
		t.Errorf("the hold's reason is not listed: %v", fields)
	}
}

func TestHerNameInAnActorAnUploadOrAnEarlierErasureIsListed(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(acted("Dr. Ada Byron <ada@example.org>", fact("s", "x")), fact("s", "x", bob), acted("Ada Byron", fact("s", "x")))
	b.upload(false, []byte("a scan of Ada Byron's passport"))
	earlier := b.erase(&request{Subject: bob, Reason: "asked by his widow, Ada Byron", Policy: "ada-byron-1", DecidedBy: "Ada Byron"}).GetErasure().GetSeq()

	resp := b.erase(&request{Subject: "Ada Byron"})
	wantSeqs(t, "mentions", resp.GetPlan().GetMentionSeqs(), seqs[0])
	if resp.GetPlan().GetMentioningUploads() != 1 || !strings.Contains(fmt.Sprint(resp.GetNotices()), "uploads") {
		t.Errorf("the upload is not told of: %v", resp)
	}
	var fields []string
	for _, field := range resp.GetPlan().GetPermanentFields() {
		if field.GetSeq() == earlier {
			fields = append(fields, field.GetField())
		}
	}
	if !slices.Equal(fields, []string{"reason", "policy", "decided_by"}) {
		t.Errorf("of the earlier erasure it lists %v", fields)
	}
}

func TestARemainderThatHoldsANameGivenOnlyLaterGoesWhole(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seqs := b.add(visit("p-17", "Ada Byron came"), fact("s", "x", "p-17"), visit("p-17", "nothing"))
	b.hold(&lacunav1.PlaceHoldRequest{Facts: seqs[1:2]}) // so that her first name still leads to her facts
	b.erase(&request{Subject: "p-17", SkipHeld: true})
	b.erase(&request{Subjects: []string{"p-17", "Ada Byron"}, SkipHeld: true})
	b.wantReads(seqs[0], "")
	b.wantReads(seqs[2], `{"reference":null,"note":"nothing"}`)
}

func TestARepeatedRequestNamesAnErasureThatOwesAllOfIt(t *testing.T) {
	for name, between := range map[string]*request{
		"one by stream": {Stream: "second", SkipHeld: true},
		"another's":     {Subject: bob, SkipHeld: true},
	} {
		b := newBench(t, erasure.Options{})
		held := b.add(fact("first", "x", "Eve"), fact("second", "x", "Eve", bob))
		b.add(fact("second", "x", bob))
		hold := b.hold(&lacunav1.PlaceHoldRequest{Facts: held})
		hers := &request{Subject: "Eve", SkipHeld: true}
		first := b.erase(hers).GetErasure().GetSeq()
		b.erase(between)

		size := b.l.Size()
		if notices := fmt.Sprint(b.erase(hers).GetNotices()); !strings.Contains(notices, fmt.Sprintf("--rest %d`", first)) {
			t.Errorf("after %s: erasure %d owes it all, but the reply says %s", name, first, notices)
		}
		b.erase(between)
		if b.l.Size() != size {
			t.Errorf("after %s: a repeated request made an entry", name)
		}
		b.release(hold)
	}
}

func TestWhatOnlySeveralErasuresOweTogetherIsOwedAnew(t *testing.T) {
	b := newBench(t, erasure.Options{})
	held := b.add(fact("s", "x"), fact("s", "y"))
	hold := b.hold(&lacunav1.PlaceHoldRequest{Facts: held})
	b.erase(&request{Facts: held[:1], SkipHeld: true})
	b.erase(&request{Facts: held[1:], SkipHeld: true})
	both := b.erase(&request{Stream: "s", SkipHeld: true}).GetErasure().GetSeq()
	b.release(hold)
	b.erase(&request{Rest: both})
	b.wantErased(held...)
}
