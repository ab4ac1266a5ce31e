package erasure_test

import (
	"maps"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/erasure"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	fateTaken = lacunav1.StreamFate_STREAM_FATE_TAKEN
	fateOwed  = lacunav1.StreamFate_STREAM_FATE_OWED
	fateLeft  = lacunav1.StreamFate_STREAM_FATE_LEFT
)

type fates = map[string]lacunav1.StreamFate

// eraseStreams holds a plan against what is wanted, and the ledger against the plan.
func (b *bench) eraseStreams(req *request, want fates) uint64 {
	b.t.Helper()
	plan := must(b.Plan(ctx, req))
	got := fates{}
	for _, s := range plan.GetStreams() {
		got[s.GetName()] = s.GetFate()
	}
	if !maps.Equal(got, want) {
		b.t.Fatalf("got %v, want %v", got, want)
	}
	resp := must(b.try(req, plan.GetToken()))
	for name, fate := range want {
		if there := len(must(b.l.FindStream(name)).Names) > 0; there == (fate == fateTaken) {
			b.t.Errorf("%s is there: %v", name, there)
		}
	}
	return resp.GetErasure().GetSeq()
}

func TestStreamNames(t *testing.T) {
	const eve = "Eve Hart"
	b := newBench(t, erasure.Options{})
	b.add(fact("user-eve-hart", "x", eve), fact("userEveHart", "x", eve), fact("loan", "x", eve), fact("steve-hartley", "x", eve))
	kept := b.add(fact("eve.hart/shared", "x", eve), fact("eve.hart/shared", "kept"), fact("about-eve-hart", "x"), fact("held-eve-hart", "x", eve))
	hold := b.hold(&lacunav1.PlaceHoldRequest{Facts: kept[3:]})

	first := b.eraseStreams(&request{Subject: eve, SkipHeld: true}, fates{
		"user-eve-hart": fateTaken, "userEveHart": fateTaken, "eve.hart/shared": fateOwed, "about-eve-hart": fateLeft, "held-eve-hart": fateOwed,
	})
	b.wantOwed(4, 0)
	b.release(hold)
	b.wantOwed(4, 3)
	second := b.eraseStreams(&request{Rest: first}, fates{"eve.hart/shared": fateOwed, "held-eve-hart": fateTaken})
	b.wantOwed(1, 0)
	b.eraseStreams(&request{Rest: second, StreamNames: true}, fates{"eve.hart/shared": fateTaken})
	b.wantOwed(0, 0)
	b.wantReads(kept[1], "kept")
	b.eraseStreams(&request{Subject: eve, StreamNames: true}, fates{"about-eve-hart": fateTaken})
}

func TestAStreamsNameIsFreeOnceItsLastFactHasGone(t *testing.T) {
	b := newBench(t, erasure.Options{})
	seq := b.add(personal("user-4711", "[1,2]", "4711", "/0"), fact("loan-47110", "x", "4711"))[0]
	first := b.eraseStreams(&request{Subject: "4711"}, fates{"user-4711": fateOwed})
	b.wantOwed(1, 0)
	b.erase(&request{Facts: []uint64{seq}})
	b.wantOwed(1, 1)
	later := b.add(fact("user-4711", "x"))
	b.wantOwed(1, 0)
	b.erase(&request{Facts: later})
	b.eraseStreams(&request{Rest: first}, fates{"user-4711": fateTaken})
}

func TestAVeryShortNameMatchesOnlyHerOwnStreams(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.add(fact("user-42", "x", "42"), fact("loan-42", "x", "7"))
	b.eraseStreams(&request{Subject: "42", StreamNames: true}, fates{"user-42": fateTaken})
}

func TestStreamNamesOfOtherTargets(t *testing.T) {
	b := newBench(t, erasure.Options{})
	b.add(fact("a", "x"), fact("b", "x"), fact("c", "x"), fact("card-4111", "x"), fact("card-4111-b", "x"))
	b.hold(&lacunav1.PlaceHoldRequest{Streams: []string{"c", "card-4111-b"}})
	b.eraseStreams(&request{Stream: "a"}, fates{})
	b.eraseStreams(&request{Streams: []string{"a", "b", "c"}, StreamNames: true, SkipHeld: true, Reason: "test data"},
		fates{"a": fateTaken, "b": fateTaken, "c": fateOwed})
	b.eraseStreams(&request{Containing: "4111"}, fates{"card-4111": fateLeft, "card-4111-b": fateLeft})
	b.eraseStreams(&request{Containing: "4111", StreamNames: true}, fates{"card-4111": fateTaken, "card-4111-b": fateOwed})
}
