package cli

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
)

// A killWriter appends batches to a stream of its own, and knows which were acknowledged.
type killWriter struct {
	stream   string
	random   *rand.Rand
	facts    []*client.Fact
	receipts []*client.Receipt
	// unsettled is the batch that was on its way when the daemon died.
	unsettled []*client.Fact
}

func TestKillsLoseNoAcknowledgedFact(t *testing.T) {
	t.Parallel()
	const kills = 50
	data, random := filepath.Join(t.TempDir(), "data"), rand.New(rand.NewPCG(1, 0))
	writers := make([]*killWriter, 6)
	for i := range writers {
		writers[i] = &killWriter{stream: fmt.Sprint("s-", i), random: rand.New(rand.NewPCG(2, uint64(i)))}
	}
	for round := 0; round <= kills && !t.Failed(); round++ {
		d, c := startAndDial(t, data)
		var output bytes.Buffer
		if status := run(t.Context(), []string{"verify", "--deep", "--data", data}, nil, &output, &output); status != 0 {
			t.Fatalf("after %d kills, verify exits %d: %s", round, status, &output)
		}
		for _, w := range writers {
			w.check(t, c)
		}
		if round < kills {
			killUnderLoad(t, d, c, writers, 1+random.IntN(20), time.Duration(random.IntN(500))*time.Microsecond)
		}
	}
}

func startAndDial(t *testing.T, data string) (*daemonProcess, *client.Client) {
	d, err := startDaemon(filepath.Dir(data), data)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.end(syscall.SIGKILL) })
	token, err := datadir.Dir{Path: data}.AdminToken()
	if err != nil {
		t.Fatal(err)
	}
	c, err := client.Dial(d.addr, client.Options{Token: token, RetryFor: -1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return d, c
}

// killUnderLoad kills the daemon a moment after so many batches were acknowledged.
func killUnderLoad(t *testing.T, d *daemonProcess, c *client.Client, writers []*killWriter, batches int, moment time.Duration) {
	var group sync.WaitGroup
	var acknowledged atomic.Int64
	kill := func() { _ = d.end(syscall.SIGKILL) }
	for _, w := range writers {
		group.Go(func() {
			for w.write(t, c) {
				if acknowledged.Add(1) == int64(batches) {
					time.AfterFunc(moment, kill)
				}
			}
		})
	}
	group.Wait()
	if kill(); acknowledged.Load() < int64(batches) {
		t.Errorf("the daemon ended before it was killed: %v", d.err)
	}
	_ = c.Close() // or it would go on dialling a port that is no longer the daemon's
}

func (w *killWriter) write(t *testing.T, c *client.Client) bool {
	if w.unsettled == nil {
		for range 1 + w.random.IntN(3) {
			w.unsettled = append(w.unsettled, &client.Fact{
				Stream: w.stream, Type: "noted", Subjects: []string{fmt.Sprint("subject ", w.random.IntN(2000))},
				Payload: []byte(strings.Repeat(fmt.Sprint(w.random.Uint64()), w.random.IntN(100))),
			})
		}
	}
	receipts, err := c.AppendBatch(t.Context(), w.unsettled)
	if err != nil {
		if !errors.Is(err, client.ErrUnavailable) {
			t.Error(err)
		}
		return false
	}
	w.facts, w.receipts, w.unsettled = append(w.facts, w.unsettled...), append(w.receipts, receipts...), nil
	return true
}

// check finds every acknowledged fact as its receipt has it, and after them the unsettled batch whole or not at all.
func (w *killWriter) check(t *testing.T, c *client.Client) {
	facts, n := slices.Concat(w.facts, w.unsettled), 0
	for e, err := range c.Read(t.Context(), &client.Query{Filter: &client.Filter{Stream: w.stream}, Payloads: true}) {
		if err != nil || n == len(facts) {
			t.Fatalf("%s: %v, or more than the %d facts that were sent", w.stream, err, len(facts))
		}
		if e.GetId() != facts[n].GetId() || !bytes.Equal(e.GetPayload().GetData(), facts[n].GetPayload()) ||
			e.GetSubjects()[0].GetName() != facts[n].GetSubjects()[0] || n < len(w.receipts) && !bytes.Equal(e.GetHash(), w.receipts[n].GetHash()) {
			t.Fatalf("%s: revision %d is not what was appended", w.stream, n+1)
		}
		n++
	}
	if n != len(w.facts) && n != len(facts) {
		t.Fatalf("%s has %d facts, after %d were acknowledged and a batch of %d was not", w.stream, n, len(w.facts), len(w.unsettled))
	}
}
