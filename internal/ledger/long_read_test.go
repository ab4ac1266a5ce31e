package ledger_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func day(n int) *timestamppb.Timestamp {
	return timestamppb.New(time.Date(1990, 1, 1+n, 0, 0, 0, 0, time.UTC))
}

// A stay is the days on which a fact holds. It has no end if to is 0.
type stay struct {
	seq      chain.Seq
	from, to int
}

// appendStays appends facts that hold around the day of their place, but for those that are given.
func appendStays(t *testing.T, l *ledger.Ledger, count int, odd map[int]stay) (stays []stay) {
	var batch []*lacunav1.NewFact
	for i := range count {
		s, isOdd := odd[i]
		if !isOdd {
			s = stay{from: i, to: i + 1 + i%3}
		}
		f := fact("s", "x")
		f.ValidFrom = day(s.from)
		if s.to != 0 {
			f.ValidTo = day(s.to)
		}
		batch = append(batch, f)
		stays = append(stays, s)
	}
	for i, seq := range ledgertest.Append(t, l, batch...) {
		stays[i].seq = seq
	}
	return stays
}

func TestAReadByValidTimeMissesNothingInTheBlocksThatItSkips(t *testing.T) {
	const count = 4500
	l := ledgertest.New(t)
	stays := appendStays(t, l, count, map[int]stay{1022: {from: 3000}, 1023: {from: 4000, to: 4002}, 3070: {from: 5, to: 6}, 4400: {from: 7, to: 9}})
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		edges := []int{0, 5, 8, 1021, 1023, 1025, 2047, 2999, 3071, 4001, 4095, count + 9}
		from := edges[round%len(edges)]
		to := from + 1 + random.IntN(4)
		request := &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Valid: &lacunav1.Period{From: day(from), To: day(to)}}, Reverse: random.IntN(2) == 0}
		if to == from+1 {
			request.Filter = nil
			request.ValidAt = day(from)
		}
		var want []chain.Seq
		for _, s := range stays {
			if s.from < to && (s.to == 0 || from < s.to) {
				want = append(want, s.seq)
			}
		}
		if request.GetReverse() {
			slices.Reverse(want)
		}
		if got := seqsOf(read(t, l, request)); !slices.Equal(got, want) {
			t.Errorf("days %d to %d: got %v, want %v", from, to, got, want)
		}
	}
}

func TestASubscriberThatIsFarBehindGetsEverythingOnceAndInOrder(t *testing.T) {
	l := ledgertest.New(t)
	var want []chain.Seq
	for _, count := range []int{5, 3300, 3100, 7} {
		for _, s := range appendStays(t, l, count, nil) {
			want = append(want, s.seq)
		}
		want = append(want, erase(t, l, want[len(want)-2]))
	}
	entries := must(catchUp(l, &lacunav1.SubscribeRequest{Payloads: true}))
	if got := seqsOf(entries); !slices.Equal(got, want) {
		t.Fatalf("got %d entries, and want %d", len(got), len(want))
	}
	erased := listedIn(entries)
	for _, e := range entries {
		if isKept := e.GetRecord() == nil && !slices.Contains(erased, chain.Seq(e.GetSeq())); isKept != (string(e.GetPayload().GetData()) == "x") {
			t.Errorf("got %v", e)
		}
	}
}

func TestAReadByValidTimeReadsFewEntriesOnceTheBlocksAreKnown(t *testing.T) {
	l := ledgertest.New(t)
	appendStays(t, l, 8200, nil)
	flush(t, l)
	readOneDay := func() { read(t, l, &lacunav1.ReadRequest{ValidAt: day(500)}) }
	first := allocatedBy(readOneDay)
	if again := allocatedBy(readOneDay); again > first/4 {
		t.Errorf("the first read allocated %d bytes, and the second %d", first, again)
	}
}
