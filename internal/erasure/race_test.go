package erasure_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/search"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// routes are the ways to read a fact. Each gives, as text, whatever it got.
func routes(b *bench, f *lacunav1.NewFact, seq uint64, claim chain.Claim) map[string]func() string {
	read := func(filter *lacunav1.Filter) func() string {
		return func() (got string) {
			_ = b.l.Read(ctx, &lacunav1.ReadRequest{Filter: filter, From: &seq, Payloads: true, Context: true}, func(page *lacunav1.ReadResponse) error {
				got += page.String()
				return nil
			})
			return got
		}
	}
	return map[string]func() string{
		"get": func() string { return b.get(seq).String() },
		"all": read(nil), "stream": read(&lacunav1.Filter{Stream: "s"}), "subject": read(&lacunav1.Filter{Subject: "MARK"}),
		"subscribe": func() (got string) {
			_ = b.l.Subscribe(ctx, &lacunav1.SubscribeRequest{From: seq, Payloads: true}, func(page *lacunav1.SubscribeResponse) error {
				got = page.String()
				return io.EOF
			})
			return got
		},
		"download": func() string {
			_, r, err := b.l.Download(claim)
			if err != nil {
				return err.Error()
			}
			defer r.Close()
			content, _ := io.ReadAll(r)
			return string(content)
		},
		"disclose": func() string {
			prove := func(_ context.Context, seqs ...chain.Seq) (*chain.Proof, error) { return b.l.Prove(nil, seqs...) }
			if proof, err := b.l.Disclose(ctx, tester, chain.Seq(seq), prove); err == nil {
				return string(proof.Disclosure.Payload.Content)
			}
			return ""
		},
		"retry": func() string {
			if receipts, _ := b.l.Append(ctx, tester, []*lacunav1.NewFact{f}); len(receipts[0].GetSalt()) > 0 {
				return "the salt of MARK"
			}
			return ""
		},
		"find": func() (got string) {
			for s, err := range search.Facts(ctx, b.l.State, search.Name("mark"), chain.Seq(seq), chain.Seq(seq+1)) {
				if len(must(s, err).Matches) > 0 {
					got = "MARK"
				}
			}
			return got
		},
	}
}

func TestNoRouteGivesContentOnceTheErasureHasReturned(t *testing.T) {
	b := newBench(t, erasure.Options{})
	for range 10 {
		f := with(fact("s", "MARK", "MARK"), func(f *lacunav1.NewFact) { f.View = []byte("MARK") })
		seq := b.add(f)[0]
		var erased atomic.Bool
		var readers sync.WaitGroup
		for name, route := range routes(b, f, seq, chain.Claim(b.get(seq).GetPayload().GetClaim())) {
			if !bytes.Contains([]byte(route()), []byte("MARK")) {
				t.Fatalf("%s gives nothing even before", name)
			}
			readers.Go(func() {
				for after, reads := false, 0; !after; reads++ {
					if after = erased.Load(); reads > 20 && !after {
						eventually(t, "the erasure", erased.Load)
					} else if got := []byte(route()); after && bytes.Contains(got, []byte("MARK")) || bytes.Contains(got, []byte("damaged")) {
						t.Errorf("%s gave %s", name, got)
					}
				}
			})
		}
		b.erase(&request{Facts: []uint64{seq}})
		erased.Store(true)
		readers.Wait()
	}
}

func TestErasuresAtOnceLeaveNoNameBehind(t *testing.T) {
	b := newBench(t, erasure.Options{})
	for round := range 40 {
		name := fmt.Sprint("person-", round)
		seqs := b.add(fact("s", "x", name), fact("s", "x", name), fact("s", "x", name))
		var erasers sync.WaitGroup
		for _, seq := range append(seqs, seqs[0]) {
			erasers.Go(func() {
				if resp, err := b.try(&request{Facts: []uint64{seq}}, ""); !resp.GetComplete() {
					t.Errorf("got %v, %v", resp, err)
				}
			})
		}
		if erasers.Wait(); b.knows(name) {
			t.Fatal("each erasure left the name to another")
		}
	}
}

func TestFactsThatRaceAnErasureAreTakenOrComeAfterIt(t *testing.T) {
	b := newBench(t, erasure.Options{})
	for round := range 60 {
		name := fmt.Sprint("person-", round)
		first := b.add(fact(name, "x", name))[0]
		i := round % 3
		racer := []*lacunav1.NewFact{fact("other", "x", name), fact(name, "x"), derived(first)}[i]
		req := []*request{{Subject: name}, {Stream: name}, {Facts: []uint64{first}, Cascade: true}}[i]
		var raced []*lacunav1.Receipt
		var writer sync.WaitGroup
		writer.Go(func() {
			raced, _ = b.l.Append(ctx, tester, []*lacunav1.NewFact{racer, fact("bystander", "x", name+"b")})
		})
		seq := b.erase(req).GetErasure().GetSeq()
		if writer.Wait(); len(raced) > 0 && raced[0].GetSeq() < seq != (b.get(raced[0].GetSeq()).GetErased() != nil) {
			t.Fatalf("%v: erasure %d, and fact %v", req, seq, b.get(raced[0].GetSeq()))
		}
	}
}

func TestAFactBetweenPlanAndOrderIsNotMissed(t *testing.T) {
	large := bytes.Repeat([]byte("hay "), 1<<18+1)
	for name, later := range map[string]func(*bench) *lacunav1.NewFact{
		"small": func(*bench) *lacunav1.NewFact { return fact("t", "a needle") },
		"large": func(b *bench) *lacunav1.NewFact {
			return &lacunav1.NewFact{Stream: "t", Type: "noted", PayloadRef: ref(b.upload(true, append(large, "needle"...)))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, erasure.Options{})
			want, f := b.add(fact("s", "needle")), later(b)
			hook := func() { want = append(want, b.add(f, fact("t", "hay"))[0]) }
			b.onClock.Store(&hook) // a plan reads the clock after its search
			b.erase(&request{Containing: "needle"})
			if b.wantErased(want...); len(want) != 2 {
				t.Error("no fact came in between")
			}
		})
	}
}

// A store is a snapshot store that does as a test says.
type store func(context.Context) error

func (s store) Scrub(ctx context.Context, _ chain.Seq) (scrubbed, retired []string, err error) {
	return []string{"backup"}, nil, s(ctx)
}

func TestAnErasureFinishesAfterAnOutage(t *testing.T) {
	var up atomic.Bool
	b := newBench(t, erasure.Options{Copies: store(func(context.Context) error {
		if !up.Load() {
			return errors.New("out of reach")
		}
		return nil
	})})
	req := &request{Facts: b.add(fact("s", "x"))}
	resp := b.erase(req)
	seq := chain.Seq(resp.GetErasure().GetSeq())
	incomplete := &lacunav1.ListErasuresRequest{Incomplete: true}
	if resp.GetComplete() || b.erase(req).GetComplete() || resp.GetErasure().GetTrouble() == "" || len(must(b.Erasures(ctx, incomplete)).GetErasures()) != 1 {
		t.Errorf("got %v", resp)
	}
	_, err := b.Certify(ctx, seq)
	wantRule(t, err, chain.RuleErasure)

	up.Store(true)
	eventually(t, "the completion", func() bool { return len(must(b.Erasures(ctx, incomplete)).GetErasures()) == 0 })
	if stores := must(b.Erasure(ctx, seq)).GetStores(); !slices.Equal(stores, []string{erasure.LocalStore, "backup"}) {
		t.Errorf("stores: %v", stores)
	}
}

func TestAStoreThatHangsDelaysNoShreddingAndACallerMayHangUp(t *testing.T) {
	caller, hangUp := context.WithCancel(ctx)
	unblock := make(chan struct{})
	b := newBench(t, erasure.Options{Copies: store(func(ctx context.Context) error {
		hangUp()
		select {
		case <-unblock:
		case <-ctx.Done():
		}
		return ctx.Err()
	})})
	seqs := b.add(fact("s", "x"), fact("s", "x"))
	if _, err := b.Erase(caller, tester, &request{Facts: seqs[:1], Reason: "case 7"}, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	var second sync.WaitGroup
	second.Go(func() { must(b.try(&request{Facts: seqs[1:]}, "")) })
	for _, seq := range seqs {
		number := chain.BlobNumber(must(b.l.Get(chain.Seq(seq), query.Include{})).GetPayload().GetNumber())
		eventually(t, "the shredding", func() bool { return !b.l.Blobs().HasSecret(number) })
	}
	close(unblock)
	second.Wait()
	eventually(t, "both completions", func() bool { return len(b.l.Standing().Incomplete()) == 0 })
}
