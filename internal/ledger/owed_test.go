package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestASubscribersWorkFollowsWhatItIsOwed(t *testing.T) {
	for _, c := range []struct{ followed, erased, owed int }{{1, 2000, 0}, {1, 2000, 1}, {5000, 10_000, 0}} {
		l := ledgertest.New(t)
		own := ledgertest.Append(t, l, repeated(c.followed, "followed")...)
		others := ledgertest.Append(t, l, repeated(c.erased, "other")...)
		from := l.Size()
		erase(t, l, slices.Concat(own[:c.owed], others)...)
		flush(t, l)
		subscribe := func() {
			got := must(catchUp(l, &lacunav1.SubscribeRequest{From: uint64(from), Filter: &lacunav1.Filter{Stream: "followed"}}))
			if len(got) != c.owed || c.owed > 0 && len(got[0].GetRecord().GetErasure().GetEntries()) != c.owed {
				t.Fatalf("%+v: got %v", c, got)
			}
		}
		subscribe()
		const subscribers = 100
		bytes := allocatedBy(func() {
			for range subscribers {
				subscribe()
			}
		})
		if bytes/subscribers > 64<<10 {
			t.Errorf("%+v: a subscriber took %d bytes", c, bytes/subscribers)
		}
	}
}

func repeated(count int, stream string) (batch []*lacunav1.NewFact) {
	for range count {
		batch = append(batch, fact(stream, "x"))
	}
	return batch
}

// The erasure comes while the subscription is still scanning, with the victim rendered.
func TestEntriesThatWaitedAreRenderedAgainAfterAnErasure(t *testing.T) {
	l := ledgertest.New(t)
	victim := ledgertest.Append(t, l, fact("s", "MARK", "MARK"))[0]
	for i := range 300 {
		ledgertest.Append(t, l, fact("s", fmt.Sprint(i)))
	}
	erased, calls := false, 0
	interrupting := contextThat{ctx, func() {
		if stack := make([]byte, 4096); !erased && strings.Contains(string(stack[:runtime.Stack(stack, false)]), "(*subscription).scan") {
			if calls++; calls == 2 { // the second batch of the scan
				erased = true
				erase(t, l, victim)
			}
		}
	}}
	_ = l.Subscribe(interrupting, &lacunav1.SubscribeRequest{Payloads: true}, func(page *lacunav1.SubscribeResponse) error {
		if !erased || strings.Contains(page.String(), "MARK") {
			t.Errorf("erased: %v; the first entry is %v", erased, page.GetEntries()[0])
		}
		return io.EOF
	})
}

// contextThat runs a function whenever it is asked whether it has ended.
type contextThat struct {
	context.Context
	run func()
}

func (c contextThat) Err() error {
	c.run()
	return c.Context.Err()
}

func TestUploadsExpireByTheClockWhileRecordedTimeIsAhead(t *testing.T) {
	o, clock := ledgertest.Options(t), newClock()
	o.Now = clock.now
	l := ledgertest.Open(t, o)
	clock.step(400 * 24 * time.Hour)
	ledgertest.Append(t, l, fact("s", "x"))
	clock.step(-400 * 24 * time.Hour)
	if lead := l.Status().ClockLead; lead != 400*24*time.Hour {
		t.Errorf("recorded time is ahead by %v", lead)
	}
	cited, left := upload(l, false, time.Hour, noise(100)), upload(l, false, time.Hour, noise(200))
	ledgertest.Append(t, l, citing("", cited))
	clock.step(2 * time.Hour)
	if err := l.ExpireUploads(ctx); err != nil {
		t.Fatal(err)
	}
	if _, _, err := l.Download(left); !errors.Is(err, fault.ErrNotFound) {
		t.Errorf("the upload that no fact cited gave %v", err)
	}
}

func TestASubscriberWithoutNumbersStillLearnsOfItsSubjectsErasure(t *testing.T) {
	l := ledgertest.New(t)
	seqs := ledgertest.Append(t, l, fact("s", "x", "Ada"), fact("s", "x", "Ada"))
	from := l.Size()
	want := []chain.Seq{erase(t, l, seqs[0]), erase(t, l, seqs[1])}
	got := must(catchUp(l, &lacunav1.SubscribeRequest{From: uint64(from), Filter: &lacunav1.Filter{Subject: "Ada"}}))
	if !slices.Equal(seqsOf(got), want) {
		t.Errorf("got %v, want the erasures %v", seqsOf(got), want)
	}
}
