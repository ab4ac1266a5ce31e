package main

import (
	"context"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/internal/bench/tlog"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An appender belongs to one caller, and returns once the events are durable.
type appender = func(context.Context, []workload.Event) error

// route is how calls reach Lacuna.
type route int

const (
	stockStub route = iota
	goClient
)

// appends is a load: so many callers, each with one batch of this size in flight.
type appends struct {
	callers, size int
	route         route
	batching      tlog.Batching
}

func (a appends) byStub() appends {
	a.route = stockStub
	return a
}

func (a appends) toLedger(ctx context.Context, b *bench, l *ledger) (sample, error) {
	return b.load(ctx, a.ledgerCalls(b, l), unlimited)
}

func (a appends) toTable(ctx context.Context, b *bench, t *table) (sample, error) {
	return b.load(ctx, a.calls(b, t.feed, t.Appender), unlimited)
}

func (a appends) toGrouped(ctx context.Context, b *bench, t *groupedTable) (sample, error) {
	return b.load(ctx, a.calls(b, t.feed, t.Appender), unlimited)
}

func (a appends) toLog(ctx context.Context, b *bench, t *tileLog) (sample, error) {
	return b.load(ctx, a.calls(b, t.feed, t.Appender), unlimited)
}

func (a appends) ledgerCalls(b *bench, l *ledger) []call {
	return a.calls(b, l.feed, func() appender { return l.appender(a.route) })
}

func (a appends) calls(b *bench, feed *workload.Feed, newAppender func() appender) []call {
	size := b.fitting(a.size)
	return feeding(a.callers, feed, newAppender, func() int { return size })
}

func feeding(n int, feed *workload.Feed, newAppender func() appender, nextSize func() int) []call {
	return callers(n, func() call {
		write := newAppender()
		batch := new(workload.Batch)
		return func(ctx context.Context) (int, error) {
			events := feed.Next(batch, nextSize())
			return len(events), write(ctx, events)
		}
	})
}

// fitting cuts a batch of large payloads, for every contestant, to what Lacuna takes in one call.
func (b *bench) fitting(size int) int {
	const overhead = 256
	for size > 1 && b.source.Largest(size)+size*overhead > lacunav1.MaxBatchSize {
		size /= 2
	}
	return size
}

// fill appends exactly so many facts.
func (b *bench) fill(ctx context.Context, feed *workload.Feed, newAppender func() appender, facts, size int) error {
	var taken atomic.Int64
	calls := feeding(largeBatches.callers, feed, newAppender, func() int { return min(size, facts+size-int(taken.Add(int64(size)))) })
	_, err := repeat(ctx, calls, (facts+size-1)/size, new(atomic.Bool))
	return err
}

// wideBatches is largeBatches over ten times the streams and subjects, on a ledger that knows none of them.
// It goes on for 45 s, in which the index is merged several times, and has no warm-up.
func wideBatches(ctx context.Context, b *bench, l *ledger) (sample, error) {
	wider := b.workload
	wider.Streams *= 10
	source, err := workload.New(wider)
	if err != nil {
		return sample{}, err
	}
	l.feed = source.Feed(0)
	calls := largeBatches.ledgerCalls(b, l)
	return b.rate(func() (int, error) { return repeatFor(ctx, calls, unlimited, b.duration*75/2) })
}

// personalBatches is largeBatches with two personal fields in each fact, which make one part for its subject.
func personalBatches(ctx context.Context, b *bench, l *ledger) (sample, error) {
	if b.workload.Incompressible || b.workload.Corpus != "" {
		return sample{}, inapplicable("only the generated JSON has the fields")
	}
	newAppender := func() appender { return l.appender(largeBatches.route, "/subject", "/note") }
	return b.load(ctx, largeBatches.calls(b, l.feed, newAppender), unlimited)
}

// appender gives each fact's subject the personal fields at the pointers.
func (l *ledger) appender(via route, pointers ...string) appender {
	var facts []*lacunav1.NewFact
	stub := l.stub()
	client := l.Client
	return func(ctx context.Context, events []workload.Event) (err error) {
		for i, event := range events {
			if i == len(facts) {
				facts = append(facts, blankFact(pointers))
			}
			setFact(facts[i], event)
		}
		if batch := facts[:len(events)]; via == goClient {
			_, err = client.AppendBatch(ctx, batch)
		} else {
			_, err = stub.Append(ctx, &lacunav1.AppendRequest{Facts: batch})
		}
		if err == nil {
			l.acknowledged.Add(uint64(len(events)))
		}
		return err
	}
}

func blankFact(pointers []string) *lacunav1.NewFact {
	fact := new(lacunav1.NewFact)
	for _, pointer := range pointers {
		fact.Personal = append(fact.Personal, &lacunav1.PersonalField{Pointer: pointer})
	}
	return fact
}

func setFact(fact *lacunav1.NewFact, event workload.Event) *lacunav1.NewFact {
	fact.Id = event.ID
	fact.Stream = event.Stream
	fact.Type = event.Type
	fact.Payload = event.Payload
	fact.Subjects = append(fact.Subjects[:0], event.Subject)
	for _, field := range fact.GetPersonal() {
		field.Subject = event.Subject
	}
	return fact
}

// nextFact is the next event, as a fact for the caller to change.
func (l *ledger) nextFact() *lacunav1.NewFact {
	return setFact(new(lacunav1.NewFact), l.feed.Next(new(workload.Batch), 1)[0])
}

// appendFact goes through the stock stub.
func (l *ledger) appendFact(ctx context.Context, fact *lacunav1.NewFact) (seq uint64, _ error) {
	response, err := l.stub().Append(ctx, &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{fact}})
	if err != nil {
		return 0, err
	}
	l.acknowledged.Add(1)
	return response.GetReceipts()[0].GetSeq(), nil
}
