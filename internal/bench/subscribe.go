package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const subscribers = 100

// delivery is a fact reaching a subscriber. Seq 0 says that the subscriber has caught up.
type delivery struct {
	seq uint64
	at  time.Time
	err error
}

// subscribe appends a fact, waits until every subscriber has it with its
// payload, and goes on. The subscribers share a connection, which is not the
// appender's. A late acknowledgement would make the delays look short, so the
// note says how long the appends took.
func subscribe(ctx context.Context, b *bench, l *ledger) (sample, error) {
	status, err := l.Status(ctx)
	if err != nil {
		return sample{}, err
	}
	conn, err := l.Dial()
	if err != nil {
		return sample{}, err
	}
	defer conn.Close()
	var followers sync.WaitGroup
	defer followers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// Each subscriber has at most one fact and its last error waiting here.
	deliveries := make(chan delivery, 2*subscribers)
	for range subscribers {
		followers.Go(func() {
			deliveries <- delivery{err: follow(ctx, lacunav1.NewLedgerServiceClient(conn), status.GetSize(), deliveries)}
		})
	}
	if err := collect(deliveries, 0, time.Now(), new(report.Runs)); err != nil {
		return sample{}, err
	}
	var appends report.Runs
	s, err := b.latency(ctx, unlimited, func(ctx context.Context, delays *report.Runs) error {
		began := time.Now()
		seq, err := l.appendFact(ctx, l.nextFact())
		if err != nil {
			return err
		}
		acknowledged := time.Now()
		appends = append(appends, micros(acknowledged.Sub(began)))
		return collect(deliveries, seq, acknowledged, delays)
	})
	s.note = fmt.Sprintf("with these subscribers an append took %s µs", report.Figure(appends.Median()))
	return s, err
}

func follow(ctx context.Context, stub lacunav1.LedgerServiceClient, from uint64, deliveries chan<- delivery) error {
	stream, err := stub.Subscribe(ctx, &lacunav1.SubscribeRequest{From: from, Payloads: true})
	if err != nil {
		return err
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if response.GetCaughtUp() {
			deliveries <- delivery{}
		}
		for _, entry := range response.GetEntries() {
			deliveries <- delivery{seq: entry.GetSeq(), at: time.Now()}
		}
	}
}

func collect(deliveries <-chan delivery, seq uint64, acknowledged time.Time, delays *report.Runs) error {
	for range subscribers {
		d := <-deliveries
		if d.err != nil {
			return d.err
		}
		if d.seq != seq {
			return fmt.Errorf("a subscriber got seq %d in place of %d", d.seq, seq)
		}
		// A delivery may beat the acknowledgement, and a ratio needs a delay above zero.
		*delays = append(*delays, micros(max(time.Microsecond, d.at.Sub(acknowledged))))
	}
	return nil
}
