package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A counted store was prepared with Len facts.
type counted interface{ Len() uint64 }

// lookUp has 64 callers fetch facts at random.
func lookUp[S counted](fetch func(S, context.Context, uint64) (size int, err error)) trial[S] {
	return func(ctx context.Context, b *bench, store S) (sample, error) {
		return b.load(ctx, lookUps(store, fetch), unlimited)
	}
}

func lookUps[S counted](store S, fetch func(S, context.Context, uint64) (size int, err error)) []call {
	facts := store.Len()
	one := func(ctx context.Context) (int, error) {
		i := rand.Uint64N(facts)
		size, err := fetch(store, ctx, i)
		if err == nil && size == 0 {
			err = fmt.Errorf("fact %d came back empty", i)
		}
		return 1, err
	}
	return callers(64, func() call { return one })
}

// asReader runs a trial with a reader's token in place of the admin's.
func asReader(run trial[*ledger]) trial[*ledger] {
	return func(ctx context.Context, b *bench, l *ledger) (measured sample, err error) {
		err = l.AsReader(ctx, func() error {
			measured, err = run(ctx, b, l)
			return err
		})
		return measured, err
	}
}

// Read fetches prepared fact i through the Go client, and returns the size of its payload.
func (l *ledger) Read(ctx context.Context, i uint64) (size int, _ error) {
	entry, err := l.Client.Get(ctx, l.first+i, client.WithPayload)
	return len(entry.GetPayload().GetData()), err
}

// Prove fetches the entry of prepared fact i with its proof, through the stock stub.
func (l *ledger) Prove(ctx context.Context, i uint64) (size int, _ error) {
	response, err := lacunav1.NewAuditServiceClient(l.Conn).Prove(ctx, &lacunav1.ProveRequest{Seq: l.first + i})
	return len(response.GetProof()), err
}

// readAll reads through the stock stub, and fails unless it gets want facts with their payloads.
func (l *ledger) readAll(ctx context.Context, request *lacunav1.ReadRequest, want int) (revision uint64, _ error) {
	request.Payloads = true
	stream, err := l.stub().Read(ctx, request)
	got := 0
	for err == nil {
		var page *lacunav1.ReadResponse
		page, err = stream.Recv()
		for _, entry := range page.GetEntries() {
			revision = entry.GetRevision()
			if len(entry.GetPayload().GetData()) > 0 {
				got++
			}
		}
	}
	if !errors.Is(err, io.EOF) {
		return 0, err
	}
	if got != want {
		return 0, fmt.Errorf("read %d payloads, and not %d", got, want)
	}
	return revision, nil
}

// replay reads a whole ledger of -facts facts, or as many from somewhere in a bigger one.
func replay(ctx context.Context, b *bench, l *ledger) (sample, error) {
	facts := min(uint64(b.facts), l.Len())
	request := &lacunav1.ReadRequest{From: new(l.first + rand.Uint64N(l.Len()-facts+1)), Limit: facts}
	return b.rate(func() (int, error) {
		_, err := l.readAll(ctx, request, int(facts))
		return int(facts), err
	})
}

// cycle has one caller read a stream of 20 facts and append the 21st. Each run
// prepares streams of its own, with their facts interleaved.
func cycle(ctx context.Context, b *bench, l *ledger) (sample, error) {
	const length = 20
	streams := b.sized(3000, b.facts/10/length)
	run := l.feed.Taken()
	name := func(i uint64) string { return fmt.Sprintf("cycle-%d-%d", run, i%uint64(streams)) }
	var written atomic.Uint64
	if err := l.fill(ctx, streams*length, func(event *workload.Event) { event.Stream = name(written.Add(1)) }); err != nil {
		return sample{}, err
	}
	var done uint64
	one := func(ctx context.Context) (_ int, err error) {
		fact := l.nextFact()
		fact.Stream = name(workload.Scatter(done, uint64(streams)))
		fact.ExpectedRevision = new(uint64)
		done++
		*fact.ExpectedRevision, err = l.readAll(ctx, &lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: fact.Stream}}, length)
		if err != nil {
			return 0, err
		}
		_, err = l.appendFact(ctx, fact)
		return 1, err
	}
	// The warm-up adds a third to the limit.
	return b.load(ctx, []call{one}, max(1, streams*3/4))
}
