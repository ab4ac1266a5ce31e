package ledger_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A diary is the facts that were appended, and answers reads by looking at each.
type diary struct {
	random *rand.Rand
	start  time.Time
	facts  []diaryFact
}

type diaryFact struct {
	*lacunav1.NewFact
	seq      uint64
	recorded time.Time
}

const diaryHours = 60

func (d *diary) pick(prefix string) string { return fmt.Sprint(prefix, d.random.IntN(3)) }
func (d *diary) sometimes() bool           { return d.random.IntN(3) == 0 }
func (d *diary) earlier() uint64           { return d.facts[d.random.IntN(min(len(d.facts), 30))].seq }

func (d *diary) hour() *timestamppb.Timestamp {
	return timestamppb.New(d.start.Add(time.Duration(d.random.IntN(diaryHours+2)-1) * time.Hour))
}

// period has its ends on the hours at which facts begin, end and are recorded, or a nanosecond later.
func (d *diary) period() *lacunav1.Period {
	p := &lacunav1.Period{From: d.hour(), To: d.hour()}
	p.From.Nanos += d.random.Int32N(2)
	p.To.Nanos += d.random.Int32N(2)
	switch {
	case !p.GetFrom().AsTime().Before(p.GetTo().AsTime()):
		return d.period()
	case d.sometimes():
		p.From = nil
	case d.sometimes():
		p.To = nil
	}
	return p
}

func (d *diary) fact() *lacunav1.NewFact {
	f := fact(d.pick("stream"), "p", d.pick("person"), d.pick("person"))
	f.Type, f.Actor = d.pick("type"), d.pick("person")
	if d.sometimes() {
		f.ValidFrom = d.hour()
	}
	if to := d.hour(); f.GetValidFrom() == nil || to.GetSeconds() > f.GetValidFrom().GetSeconds() {
		f.ValidTo = to
	}
	if len(d.facts) > 0 && d.sometimes() {
		f.DerivedFrom = []uint64{d.earlier(), d.earlier()}
	}
	if len(d.facts) > 0 && d.sometimes() {
		f.Supersedes = d.earlier()
	}
	return f
}

// writeDiary leaves its entries in the index's files and its table, in bbolt and the journal.
func writeDiary(t *testing.T) (*diary, *ledger.Ledger) {
	clock, o := newClock(), ledgertest.Options(t)
	o.Now = clock.now
	d, l := &diary{random: rand.New(rand.NewPCG(1, 2)), start: clock.now()}, must(ledger.Open(o))
	for hour := range diaryHours {
		batch := facts(d.fact(), d.fact(), d.fact())
		for i, seq := range ledgertest.Append(t, l, batch...) {
			d.facts = append(d.facts, diaryFact{batch[i], uint64(seq), clock.now()})
		}
		if clock.step(time.Hour); hour%20 == 10 {
			upload(l, false, 0, nil)
			ledgertest.Close(t, l)
			l = must(ledger.Open(o))
		}
	}
	t.Cleanup(func() { ledgertest.Close(t, l) })
	return d, l
}

func (d *diary) request() *lacunav1.ReadRequest {
	f := new(lacunav1.Filter)
	req := &lacunav1.ReadRequest{Filter: f, Reverse: d.sometimes()}
	size := d.facts[len(d.facts)-1].seq + 1
	froms := []uint64{0, 1, d.random.Uint64N(size), d.random.Uint64N(size), size - 1, size, 1<<56 + 1, math.MaxUint64}
	for _, set := range []func(){
		func() { f.Stream = d.pick("stream") },
		func() { f.Type = d.pick("type") },
		func() { f.Types = []string{d.pick("type"), d.pick("type"), "unused"} },
		func() { f.Valid = d.period() },
		func() { f.Recorded = d.period() },
		func() { f.Subject = d.pick("person") },
		func() { f.DerivedFrom = d.earlier() + uint64(d.random.IntN(4)/3)<<56 },
		func() { req.From = &froms[d.random.IntN(len(froms))] },
		func() { req.Limit = 1 + d.random.Uint64N(40) },
		func() { req.ValidAt = d.hour() },
		func() { req.KnownAt = d.hour() },
	} {
		if d.sometimes() {
			set()
		}
	}
	return req
}

func (f diaryFact) matches(filter *lacunav1.Filter) bool {
	from := filter.GetDerivedFrom()
	anyType := filter.GetType() == "" && len(filter.GetTypes()) == 0
	return slices.Contains([]string{"", f.GetStream()}, filter.GetStream()) &&
		(anyType || filter.GetType() == f.GetType() || slices.Contains(filter.GetTypes(), f.GetType())) &&
		within(filter.GetRecorded(), f.recorded) && (filter.GetValid() == nil || f.holdsIn(filter.GetValid())) &&
		(filter.GetSubject() == "" || slices.Contains(f.GetSubjects(), filter.GetSubject())) &&
		(from == 0 || from == f.GetSupersedes() || slices.Contains(f.GetDerivedFrom(), from))
}

func within(p *lacunav1.Period, at time.Time) bool {
	return (p.GetFrom() == nil || !at.Before(p.GetFrom().AsTime())) && (p.GetTo() == nil || at.Before(p.GetTo().AsTime()))
}

// holdsIn tries each instant at which the fact or the period may begin, since one of them begins whatever they share.
func (f diaryFact) holdsIn(p *lacunav1.Period) bool {
	beginnings := []time.Time{f.recorded, f.GetValidFrom().AsTime(), p.GetFrom().AsTime()}
	return slices.ContainsFunc(beginnings, func(at time.Time) bool { return within(p, at) && f.holdsAt(at) })
}

func (f diaryFact) holdsAt(at time.Time) bool {
	from := f.recorded
	if f.GetValidFrom() != nil {
		from = f.GetValidFrom().AsTime()
	}
	return !at.Before(from) && (f.GetValidTo() == nil || at.Before(f.GetValidTo().AsTime()))
}

func (d *diary) answer(req *lacunav1.ReadRequest) (seqs []chain.Seq) {
	known := slices.DeleteFunc(slices.Clone(d.facts), func(f diaryFact) bool {
		return req.GetKnownAt() != nil && f.recorded.After(req.GetKnownAt().AsTime())
	})
	corrected := map[uint64]bool{}
	for _, f := range known {
		corrected[f.GetSupersedes()] = req.GetKnownAt() != nil || req.GetValidAt() != nil
	}
	if req.GetReverse() {
		slices.Reverse(known)
	}
	for _, f := range known {
		reached := req.From == nil || f.seq == req.GetFrom() || f.seq < req.GetFrom() == req.GetReverse()
		if reached && !corrected[f.seq] && f.matches(req.GetFilter()) && (req.GetValidAt() == nil || f.holdsAt(req.GetValidAt().AsTime())) {
			seqs = append(seqs, chain.Seq(f.seq))
		}
	}
	return seqs
}

func TestReadsPageThroughWhatLookingAtEachFactFinds(t *testing.T) {
	d, l := writeDiary(t)
	for range 1500 {
		req := d.request()
		want, asked := d.answer(req), req.String()
		if !req.GetReverse() && req.GetFrom() > uint64(l.Size()) {
			if err := l.Read(ctx, req, func(*lacunav1.ReadResponse) error { return nil }); err == nil {
				t.Fatalf("%s: a position past the end was taken", asked)
			}
			continue
		}
		var got []chain.Seq
		for more := true; more; more = req.From != nil {
			before := len(got)
			if err := l.Read(ctx, req, func(page *lacunav1.ReadResponse) error {
				got, req.From = append(got, seqsOf(page.GetEntries())...), page.Next
				return nil
			}); err != nil {
				t.Fatal(err)
			}
			if n := uint64(len(got) - before); req.From != nil && n != req.GetLimit() {
				t.Fatalf("%s: a read ended after %d facts, with more to come", asked, n)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%s\n got %v\nwant %v", asked, got, want)
		}
	}
}

func TestASubscriptionCatchesUpWithWhatLookingAtEachFactFinds(t *testing.T) {
	d, l := writeDiary(t)
	caughtUp := errors.New("caught up")
	for range 500 {
		drawn := d.request()
		req := &lacunav1.SubscribeRequest{Filter: drawn.GetFilter(), From: drawn.GetFrom()}
		var got []chain.Seq
		err := l.Subscribe(ctx, req, func(page *lacunav1.SubscribeResponse) error {
			if got = append(got, seqsOf(page.GetEntries())...); page.GetCaughtUp() {
				return caughtUp
			}
			return nil
		})
		if _, refused := errors.AsType[*chain.FieldError](err); refused && req.GetFrom() > uint64(l.Size()) {
			continue
		}
		want := d.answer(&lacunav1.ReadRequest{Filter: drawn.GetFilter(), From: drawn.From})
		if !errors.Is(err, caughtUp) || req.GetFrom() > uint64(l.Size()) || !slices.Equal(got, want) {
			t.Fatalf("%v: %v\n got %v\nwant %v", req, err, got, want)
		}
	}
}

func TestAPageThatWaitedForItsReaderShowsAnErasureThatCameMeanwhile(t *testing.T) {
	l := ledgertest.New(t)
	var batch []*lacunav1.NewFact
	for range 1000 {
		batch = append(batch, fact("s", "content"))
	}
	seqs := ledgertest.Append(t, l, batch...)
	var got []*lacunav1.Entry
	var first int
	must(0, l.Read(ctx, &lacunav1.ReadRequest{Payloads: true}, func(page *lacunav1.ReadResponse) error {
		if got = append(got, page.GetEntries()...); first == 0 {
			first = len(got)
			erase(t, l, seqs...)
		}
		return nil
	}))
	if !slices.Equal(seqsOf(got), seqs) || first == len(got) {
		t.Fatalf("read %d entries, %d of them in the first page", len(got), first)
	}
	for _, e := range got[first:] {
		if e.GetErased() == nil || e.GetPayload().Data != nil {
			t.Fatalf("fact %d was sent with its content after its erasure had returned", e.GetSeq())
		}
	}
}

func TestALongReadKeepsItsOrderItsLimitAndItsPlace(t *testing.T) {
	l := must(ledger.Open(ledgertest.Options(t)))
	defer ledgertest.Close(t, l)
	random := rand.New(rand.NewPCG(3, 4))
	var all []chain.Seq
	for range 12 {
		batch := make([]*lacunav1.NewFact, 1+random.IntN(200))
		for i := range batch {
			batch[i] = fact("s", strings.Repeat("x", 1+random.IntN(2)*random.IntN(9000)))
		}
		all = append(all, ledgertest.Append(t, l, batch...)...)
		upload(l, false, 0, nil)
	}
	for _, limit := range []int{0, 193, 194, 195, 385, 500, len(all) - 1, len(all), len(all) + 1} {
		req := &lacunav1.ReadRequest{Limit: uint64(limit), Payloads: true}
		var got []chain.Seq
		for more := true; more; more = req.From != nil {
			before := len(got)
			var next *uint64
			err := l.Read(ctx, req, func(page *lacunav1.ReadResponse) error {
				got = append(got, seqsOf(page.GetEntries())...)
				next = page.Next
				if at, _ := slices.BinarySearch(all, chain.Seq(page.GetNext())); next != nil && at != len(got) {
					t.Errorf("limit %d: after %d facts the place is that of fact %d", limit, len(got), at)
				}
				return nil
			})
			if err != nil || next != nil && len(got)-before != limit {
				t.Fatalf("limit %d: %d facts, and %v", limit, len(got)-before, err)
			}
			req.From = next
		}
		if !slices.Equal(got, all) {
			t.Errorf("limit %d: %d of %d facts, or out of order", limit, len(got), len(all))
		}
	}
	gone := errors.New("the reader left")
	if err := l.Read(ctx, new(lacunav1.ReadRequest), func(*lacunav1.ReadResponse) error { return gone }); !errors.Is(err, gone) {
		t.Errorf("got %v", err)
	}
}
