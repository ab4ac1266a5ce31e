package ledger_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func listedIn(entries []*lacunav1.Entry) (seqs []chain.Seq) {
	for _, e := range entries {
		for _, erased := range e.GetRecord().GetErasure().GetEntries() {
			seqs = append(seqs, chain.Seq(erased.GetSeq()))
		}
	}
	slices.Sort(seqs)
	return seqs
}

func TestASubscriberIsSentTheErasuresOfJustTheFactsThatItsFilterSelects(t *testing.T) {
	d, l := writeDiary(t)
	// Some erasures list many facts, and there are more erasures than a narrow filter has facts.
	var erased []chain.Seq
	for _, i := range d.random.Perm(len(d.facts))[:80] {
		erased = append(erased, chain.Seq(d.facts[i].seq))
	}
	for _, group := range append(slices.Collect(slices.Chunk(erased[:40], 1)), erased[40:]) {
		slices.Sort(group)
		erase(t, l, group...)
	}
	sent := 0
	for range 300 {
		filter := d.request().GetFilter()
		want := d.answer(&lacunav1.ReadRequest{Filter: filter})
		want = slices.DeleteFunc(want, func(seq chain.Seq) bool { return !slices.Contains(erased, seq) })
		got := listedIn(must(catchUp(l, &lacunav1.SubscribeRequest{Filter: filter})))
		if !slices.Equal(got, want) {
			t.Fatalf("%v\n got %v\nwant %v", filter, got, want)
		}
		sent += len(got)
	}
	if sent == 0 {
		t.Error("no filter selected an erased fact")
	}
}

// hourly opens a ledger in which fact n is recorded at hour n.
func hourly(t *testing.T, count int) (_ ledger.Options, _ *ledger.Ledger, hours func(from, to int) *lacunav1.Period) {
	clock := newClock()
	start := clock.now()
	o := ledgertest.Options(t)
	o.Now = clock.now
	l := must(ledger.Open(o))
	for range count {
		clock.step(time.Hour)
		ledgertest.Append(t, l, fact("s", "x"))
	}
	hour := func(n int) *timestamppb.Timestamp { return timestamppb.New(start.Add(time.Duration(n) * time.Hour)) }
	return o, l, func(from, to int) *lacunav1.Period { return &lacunav1.Period{From: hour(from), To: hour(to)} }
}

func TestAPeriodOfRecordedTimeLooksAtNothingOutsideIt(t *testing.T) {
	_, l, hours := hourly(t, 40)
	defer ledgertest.Close(t, l)
	for _, types := range [][]string{nil, {fact("s", "x").GetType()}} {
		for _, reverse := range []bool{false, true} {
			selection := query.SelectionOf(&lacunav1.Filter{Types: types, Recorded: hours(20, 23)})
			selection.To = l.Size()
			selection.Reverse = reverse
			if got := slices.Sorted(l.Candidates(selection)); !slices.Equal(got, []chain.Seq{20, 21, 22}) {
				t.Errorf("types %v, reverse %v: it reads %v", types, reverse, got)
			}
		}
	}
}

func TestAPeriodShowsADamagedEntryExactlyIfItMayBeInIt(t *testing.T) {
	const count = 14
	o, l, hours := hourly(t, count)
	var entries [][]byte
	for seq := range l.Size() {
		entries = append(entries, slices.Clone(must(l.Stored(seq)).Encoded))
	}
	// The last entries must be sound for the ledger to open.
	for range 40 {
		ledgertest.Append(t, l, fact("s", "x"))
	}
	ledgertest.Close(t, l)
	sound := must(os.ReadFile(filepath.Join(o.Dir, "chain.db")))
	for victim := 1; victim < count; victim++ {
		flipInEntry(t, o, sound, entries[victim], len(entries[victim])-1)
		l := must(ledger.Open(o))
		for from := 1; from < count; from++ {
			for to := from + 1; to < count; to++ {
				var want []chain.Seq
				for seq := from - 1; seq <= to; seq++ {
					if seq == victim || from <= seq && seq < to {
						want = append(want, chain.Seq(seq))
					}
				}
				filter := &lacunav1.Filter{Recorded: hours(from, to)}
				got := seqsOf(read(t, l, &lacunav1.ReadRequest{Filter: filter}))
				followed := seqsOf(must(catchUp(l, &lacunav1.SubscribeRequest{Filter: filter})))
				if !slices.Equal(got, want) || !slices.Equal(followed, want) {
					t.Fatalf("entry %d is damaged: hours %d to %d give %v, and a subscriber %v", victim, from, to, got, followed)
				}
			}
		}
		must(0, l.Close())
	}
}

func TestAllEntriesOfAPeriodAreFollowedByEveryLaterErasure(t *testing.T) {
	_, l, hours := hourly(t, 5)
	defer ledgertest.Close(t, l)
	erasure := erase(t, l, 2)
	for _, c := range []struct {
		filter *lacunav1.Filter
		want   []chain.Seq
	}{
		{&lacunav1.Filter{All: true, Recorded: hours(0, 3)}, []chain.Seq{0, 1, 2, erasure}},
		{&lacunav1.Filter{All: true, Recorded: hours(5, 6)}, []chain.Seq{5, erasure, erasure + 1}},
		{&lacunav1.Filter{All: true, Recorded: hours(6, 7)}, nil},
		{&lacunav1.Filter{All: true, Valid: hours(0, 3)}, []chain.Seq{1, 2, erasure}},
	} {
		if got := seqsOf(must(catchUp(l, &lacunav1.SubscribeRequest{Filter: c.filter}))); !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.filter, got, c.want)
		}
	}
}

func TestAFilterThatCanOnlyBeAMistakeIsRefusedWithItsCause(t *testing.T) {
	_, l, hours := hourly(t, 1)
	defer ledgertest.Close(t, l)
	var most []string
	for i := range lacunav1.MaxTypes {
		most = append(most, fmt.Sprint("type", i))
	}
	read(t, l, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Types: most}})
	for cause, filter := range map[string]*lacunav1.Filter{
		"filter.types has 65 types":      {Type: "one more", Types: most},
		"filter.types has an empty type": {Types: []string{"a", ""}},
		"filter.valid is empty":          {Valid: hours(1, 1)},
		"filter.valid is reversed":       {Valid: hours(2, 1)},
		"filter.valid has neither":       {Valid: new(lacunav1.Period)},
		"filter.recorded is empty":       {Recorded: hours(1, 1)},
		"filter.recorded is reversed":    {Recorded: hours(2, 1)},
		"filter.recorded.to is not a":    {Recorded: &lacunav1.Period{To: &timestamppb.Timestamp{Nanos: -1}}},
	} {
		_, subscribeErr := catchUp(l, &lacunav1.SubscribeRequest{Filter: filter})
		readErr := l.Read(ctx, &lacunav1.ReadRequest{Filter: filter}, func(*lacunav1.ReadResponse) error { return nil })
		for _, err := range []error{subscribeErr, readErr} {
			bad, refused := errors.AsType[*chain.FieldError](err)
			if !refused || !strings.HasPrefix(bad.Field+" "+bad.Problem, cause) {
				t.Errorf("%s: got %v", cause, err)
			}
		}
	}
}
