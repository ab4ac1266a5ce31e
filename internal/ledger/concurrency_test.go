package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A crowd uses one ledger in every way at once. Each fact's content follows from
// its id, and its names and view are so few that erasures keep shredding them.
type crowd struct {
	t      *testing.T
	l      *ledger.Ledger
	clock  *clock
	landed chan chain.Seq
	erased sync.Map // seqs whose erasure has returned
}

const crowdView = "the view that everybody is shown"

func crowdSubject(id string) string { return "person " + id[len(id)-1:] }
func crowdPayload(id string) string { return strings.Repeat(id+";", 20) }

func TestEverythingAtOnce(t *testing.T) {
	const writers, rounds = 4, 60
	c := &crowd{t: t, clock: newClock(), landed: make(chan chain.Seq, 3*writers*rounds)}
	o := ledgertest.Options(t)
	o.Now = c.clock.now
	c.l = ledgertest.Open(t, o)

	busy, stop := context.WithCancel(ctx)
	var writing, erasing, others sync.WaitGroup
	for w := range writers {
		writing.Go(func() {
			for round := range rounds {
				c.write(w/2, round) // writers go in pairs, and race for the same ids
			}
		})
	}
	erasing.Go(c.erase)
	erasing.Go(c.erase)
	for _, chore := range []func(){c.read, c.tidy} {
		others.Go(func() {
			for ; busy.Err() == nil; time.Sleep(time.Millisecond) {
				chore()
			}
		})
	}
	followed := make(chan []chain.Seq)
	go func() { followed <- c.follow() }()

	writing.Wait()
	close(c.landed)
	erasing.Wait()
	stop()
	others.Wait()
	ledgertest.Append(t, c.l, with(fact("last", crowdPayload("last"), crowdSubject("last")), func(f *lacunav1.NewFact) { f.Id = "last" }))

	all := read(t, c.l, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Type: "noted"}})
	if want := 3*writers/2*rounds + 1; len(all) != want {
		t.Errorf("%d facts landed, want %d", len(all), want)
	}
	if got := <-followed; !slices.Equal(got, seqsOf(all)) {
		t.Errorf("the subscriber got %v, want %v", got, seqsOf(all))
	}
}

func (c *crowd) write(pair, round int) {
	for {
		var batch []*lacunav1.NewFact
		for i := range 3 {
			id := fmt.Sprint(pair, "-", round, "-", (round+i)%7)
			batch = append(batch, with(fact("hot", crowdPayload(id), crowdSubject(id)), func(f *lacunav1.NewFact) { f.Id = id }))
		}
		batch[0].ViewRef = lacunav1.ClaimPrefix + upload(c.l, true, time.Minute, []byte(crowdView)).String()
		batch[1].Payload, batch[1].PayloadRef = nil, lacunav1.ClaimPrefix+upload(c.l, false, time.Minute, batch[1].GetPayload()).String()

		receipts, err := c.l.Append(ctx, tester, batch)
		if _, erased := errors.AsType[*fault.ErasedError](err); erased || errors.Is(err, fault.ErrNotFound) {
			continue // an upload went before its fact came
		} else if err != nil {
			c.t.Error(err)
		}
		for i, r := range receipts {
			if e := c.get(chain.Seq(r.GetSeq())); e.GetId() != batch[i].GetId() || !slices.Equal(e.GetHash(), r.GetHash()) {
				c.t.Errorf("the receipt of %s is that of %s", batch[i].GetId(), e.GetId())
			}
			if !r.GetDuplicate() && round%10 != 9 {
				c.landed <- chain.Seq(r.GetSeq())
			}
		}
		return
	}
}

func (c *crowd) erase() {
	for seq := range c.landed {
		erasure, err := c.l.Order(ctx, tester, plan(c.l, seq))
		for errors.Is(err, fault.ErrStale) {
			erasure, err = c.l.Order(ctx, tester, plan(c.l, seq))
		}
		if err == nil {
			c.erased.Store(seq, true)
			err = c.l.Shred(ctx, erasure)
		}
		if err != nil {
			c.t.Error(err)
		}
		c.get(seq)
	}
}

func (c *crowd) get(seq chain.Seq) *lacunav1.Entry {
	_, erased := c.erased.Load(seq)
	e, err := c.l.Get(seq, query.Include{Payload: true, Context: true})
	if err != nil || erased && e.GetErased() == nil {
		c.t.Errorf("fact %d, erased %t, reads as %v, %v", seq, erased, e, err)
		return e
	}
	c.check(e)
	return e
}

// check requires a fact to be shown whole or not at all.
func (c *crowd) check(e *lacunav1.Entry) {
	got := [3]string{string(e.GetPayload().GetData()), e.GetSubjects()[0].GetName(), string(e.GetView().GetData())}
	var want [3]string
	if e.GetErased() == nil {
		if want[0], want[1] = crowdPayload(e.GetId()), crowdSubject(e.GetId()); e.GetView() != nil {
			want[2] = crowdView
		}
	}
	if got != want {
		c.t.Errorf("fact %d shows %q, want %q", e.GetSeq(), got, want)
	}
}

func (c *crowd) read() {
	for _, filter := range []*lacunav1.Filter{{Stream: "hot"}, {Subject: crowdSubject("3")}} {
		req := &lacunav1.ReadRequest{Filter: filter, Reverse: true, Limit: 20, Payloads: true, Context: true}
		if err := c.l.Read(ctx, req, func(page *lacunav1.ReadResponse) error {
			for _, e := range page.GetEntries() {
				c.check(e)
			}
			return nil
		}); err != nil {
			c.t.Error(err)
		}
	}
}

func (c *crowd) tidy() {
	c.clock.step(10 * time.Second)
	_, _, err := c.l.Checkpoint()
	if err := errors.Join(err, c.l.ExpireUploads(ctx), c.l.Flush(), c.l.Reclaim(ctx)); err != nil {
		c.t.Error(err)
	}
}

// follow returns the facts that a subscriber gets, up to the one named "last".
func (c *crowd) follow() (seqs []chain.Seq) {
	done := errors.New("done")
	err := c.l.Subscribe(ctx, &lacunav1.SubscribeRequest{Payloads: true, Context: true}, func(page *lacunav1.SubscribeResponse) error {
		for _, e := range page.GetEntries() {
			if e.GetRecord() == nil {
				c.check(e)
				seqs = append(seqs, chain.Seq(e.GetSeq()))
			}
			if e.GetId() == "last" {
				return done
			}
		}
		return nil
	})
	if !errors.Is(err, done) {
		c.t.Error(err)
	}
	return seqs
}
