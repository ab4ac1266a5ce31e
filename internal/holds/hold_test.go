package holds_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// zoe is one name: composed, decomposed, with a no-break space, with a trailing space and in capitals.
var zoe = []string{"Zo\u00eb M\u00fcller", "Zoe\u0308 Mu\u0308ller", "Zo\u00eb\u00a0M\u00fcller", "Zo\u00eb M\u00fcller ", "ZO\u00cb M\u00dcLLER"}

func textsOf(names []*lacunav1.Name) (texts []string) {
	for _, name := range names {
		texts = append(texts, name.GetName())
	}
	slices.Sort(texts)
	return texts
}

func TestAHoldCoversEverySpellingWheneverItArrives(t *testing.T) {
	for _, when := range []string{"before", "after", "in a race", "after a restart"} {
		for i, held := range zoe {
			t.Run(fmt.Sprint(when, " ", i), func(t *testing.T) {
				b := newBench(t)
				other := b.add(fact("s", "x", "Zoe Muller"))
				seqs := make([]uint64, len(zoe))
				var appends sync.WaitGroup
				appendAll := func() {
					for i, name := range zoe {
						appends.Go(func() { seqs[i] = b.add(fact("s", "x", name)) })
					}
				}
				if when == "before" || when == "in a race" {
					appendAll()
				}
				if when == "before" {
					appends.Wait()
				}
				b.hold(&lacunav1.PlaceHoldRequest{Subject: held})
				if when == "after a restart" {
					b.restart()
				}
				if strings.HasPrefix(when, "after") {
					appendAll()
				}
				appends.Wait()

				for range 2 {
					if slices.ContainsFunc(seqs, func(seq uint64) bool { return !b.isKept(seq) }) || b.isKept(other) {
						t.Errorf("of the facts %v and %d, the hold must keep all but the last", seqs, other)
					}
					if listed := textsOf(must(b.Holds(0)).GetHolds()[0].GetSubjects()); !slices.Equal(listed, slices.Sorted(slices.Values(zoe))) {
						t.Errorf("the hold lists %q", listed)
					}
					b.restart()
				}
			})
		}
	}
}

func TestOneHoldTakesSeveralNamesAndSaysWhichMatchNothing(t *testing.T) {
	b := newBench(t)
	both := b.add(fact("one", "x", "Ada Byron", "Ada Lovelace"))
	shouted := b.add(fact("two", "x", "A. KING"))
	other := b.add(fact("three", "x", "Bob Ross"))
	must(b.eraser.Erase(ctx, tester, &lacunav1.ErasureRequest{Facts: []uint64{b.add(fact("gone", "x"))}, Reason: "case 7"}, ""))

	for _, c := range []struct {
		req       *lacunav1.PlaceHoldRequest
		unmatched []uint32
	}{
		{&lacunav1.PlaceHoldRequest{Subject: "Ada Byron", Subjects: []string{"Ada Byrne", "Ada Lovelace", "A. King", "Ada Byron"}}, []uint32{1}},
		{&lacunav1.PlaceHoldRequest{Streams: []string{"later", "one", "gone", "two", "THREE"}}, []uint32{0, 2, 4}},
	} {
		placed := b.hold(c.req)
		if placed.GetCovers() != 2 || !slices.Equal(placed.GetUnmatched(), c.unmatched) || len(must(b.Holds(0)).GetHolds()) != 1 {
			t.Errorf("placed %v", placed)
		}
		if hold := placed.GetHold(); hold.GetSubject().GetName() != c.req.GetSubject() || len(hold.GetStreams()) != len(c.req.GetStreams()) {
			t.Errorf("shown as %v", hold)
		}
		later := b.add(fact(cmp.Or(placed.GetHold().GetStream(), "four"), "x", cmp.Or(strings.Replace(c.req.GetSubject(), "on", "ne", 1), "Cy")))
		if !b.isKept(both) || !b.isKept(shouted) || !b.isKept(later) || b.isKept(other) {
			t.Errorf("hold %v keeps the wrong facts", placed.GetHold())
		}
		must(b.ReleaseHold(ctx, tester, &lacunav1.ReleaseHoldRequest{Hold: placed.GetHold().GetSeq(), Reason: "settled"}))
		if b.isKept(both) || b.isKept(shouted) || b.isKept(later) {
			t.Error("a fact is kept after the release")
		}
	}
}

func TestAHoldTakesAsManyOfTheLongestNamesAsARequestMayHave(t *testing.T) {
	b := newBench(t)
	names := make([]string, lacunav1.MaxNames+1)
	for i := range names {
		names[i] = fmt.Sprintf("%0*d", chain.MaxTextSize, i)
	}
	subjects := b.hold(&lacunav1.PlaceHoldRequest{Subjects: names[1:]}).GetHold().GetSubjects()
	streams := b.hold(&lacunav1.PlaceHoldRequest{Streams: names[1:]}).GetHold().GetStreams()
	if !slices.Equal(textsOf(subjects), names[1:]) || !slices.Equal(textsOf(streams), names[1:]) {
		t.Errorf("the holds list %d subjects and %d streams", len(subjects), len(streams))
	}

	size := b.l.Size()
	for _, c := range []struct {
		field string
		req   *lacunav1.PlaceHoldRequest
	}{
		{"subjects", &lacunav1.PlaceHoldRequest{Subjects: names}},
		{"streams", &lacunav1.PlaceHoldRequest{Streams: []string{"s", ""}}},
		{"hold", &lacunav1.PlaceHoldRequest{Subjects: []string{"Ada"}, Streams: []string{"s"}}},
		{"hold", &lacunav1.PlaceHoldRequest{Facts: []uint64{1}, Subjects: []string{"Ada"}}},
		{"hold", &lacunav1.PlaceHoldRequest{}},
	} {
		c.req.Reason = "in court"
		_, err := b.PlaceHold(ctx, tester, c.req)
		wantField(t, err, c.field)
	}
	if b.l.Size() != size {
		t.Error("a hold that was refused left an entry")
	}
}
