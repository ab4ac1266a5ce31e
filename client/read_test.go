package client_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A step appends payload if that is set, and otherwise reads the stream's newest fact.
type step struct {
	stream, payload string
	expect          *uint64
}

// A head is a stream's state, and what a step saw of it.
type head struct {
	revision uint64
	payload  string
	refused  bool
}

var streamModel = porcupine.Model{
	Init: func() any { return head{} },
	Step: func(state, input, output any) (bool, any) {
		now, _ := state.(head)
		switch s, _ := input.(step); {
		case s.payload == "":
			return output == now, now
		case s.expect != nil && *s.expect != now.revision:
			return output == head{revision: now.revision, refused: true}, now
		default:
			next := head{revision: now.revision + 1, payload: s.payload}
			return output == next, next
		}
	},
}

func (s step) run(t *testing.T, c *client.Client) (saw head) {
	if s.payload == "" {
		for e, err := range c.Read(t.Context(), &client.Query{Filter: &client.Filter{Stream: s.stream}, Reverse: true, Limit: 1}) {
			if err == nil {
				e, err = c.Get(t.Context(), e.GetSeq(), client.WithPayload)
			}
			if err != nil {
				t.Error(err)
			}
			saw = head{revision: e.GetRevision(), payload: string(e.GetPayload().GetData())}
		}
		return saw
	}
	receipt, err := c.Append(t.Context(), &client.Fact{Stream: s.stream, Type: "t", Payload: []byte(s.payload), ExpectedRevision: s.expect})
	if stale, ok := errors.AsType[*client.RevisionError](err); ok {
		return head{revision: stale.Actual, refused: true}
	} else if err != nil {
		t.Error(err)
	}
	return head{revision: receipt.GetRevision(), payload: s.payload}
}

func TestAppendsAndReadsAreLinearizable(t *testing.T) {
	d, c := start(t)
	clients := []*client.Client{c, dial(t, d.Addr, client.Options{Token: d.AdminToken})}
	var (
		clock     atomic.Int64
		mu        sync.Mutex
		histories = map[string][]porcupine.Operation{}
		group     sync.WaitGroup
	)
	for caller := range 8 {
		group.Go(func() {
			random, known := rand.New(rand.NewPCG(1, uint64(caller))), map[string]uint64{}
			for i := range 200 {
				s := step{stream: fmt.Sprint("s-", random.IntN(2))}
				if kind := random.IntN(3); kind > 0 {
					if s.payload = fmt.Sprint(caller, "/", i); kind > 1 {
						s.expect = new(known[s.stream])
					}
				}
				called := clock.Add(1)
				saw := s.run(t, clients[caller%2])
				operation := porcupine.Operation{ClientId: caller, Input: s, Output: saw, Call: called, Return: clock.Add(1)}
				known[s.stream] = saw.revision
				mu.Lock()
				histories[s.stream] = append(histories[s.stream], operation)
				mu.Unlock()
			}
		})
	}
	group.Wait()
	for stream, history := range histories {
		if !porcupine.CheckOperations(streamModel, history) {
			t.Errorf("no order of the %d calls on %s explains their results", len(history), stream)
		}
	}
}

// A modelFact is all that decides whether a read shows a fact.
type modelFact struct {
	seq, supersedes uint64
	recorded, from  time.Time
	to              *time.Time
}

// visible answers by looking at every fact.
func visible(facts []modelFact, validAt, knownAt *time.Time) (seqs []uint64) {
	known := func(f modelFact) bool { return knownAt == nil || !f.recorded.After(*knownAt) }
	for _, f := range facts {
		holds := validAt == nil || !validAt.Before(f.from) && (f.to == nil || validAt.Before(*f.to))
		corrected := (validAt != nil || knownAt != nil) &&
			slices.ContainsFunc(facts, func(later modelFact) bool { return later.supersedes == f.seq && known(later) })
		if known(f) && holds && !corrected {
			seqs = append(seqs, f.seq)
		}
	}
	return seqs
}

func stamp(t *time.Time) *timestamppb.Timestamp {
	if t == nil {
		return nil
	}
	return timestamppb.New(*t)
}

// around draws nil, or one of the times give or take a nanosecond.
func around(times []time.Time) *rapid.Generator[*time.Time] {
	return rapid.Ptr(rapid.Custom(func(t *rapid.T) time.Time {
		return rapid.SampledFrom(times).Draw(t, "time").Add(time.Duration(rapid.IntRange(-1, 1).Draw(t, "nanoseconds")))
	}), true)
}

func TestBitemporalAnswersMatchANaiveModel(t *testing.T) {
	_, c := start(t)
	rapid.Check(t, func(r *rapid.T) {
		stream := client.NewID()
		times := []time.Time{time.Date(1066, 10, 14, 0, 0, 0, 0, time.UTC), time.Unix(0, 0), time.Date(3000, 1, 1, 0, 0, 0, 5, time.UTC)}
		var facts []modelFact
		var current []uint64
		for range rapid.IntRange(1, 8).Draw(r, "facts") {
			f := fact(stream, "x")
			from, to := around(times).Draw(r, "from"), around(times).Draw(r, "to")
			if to != nil && !to.After(*cmp.Or(from, new(time.Now().Add(time.Hour)))) {
				to = nil
			}
			if f.ValidFrom, f.ValidTo = stamp(from), stamp(to); len(current) > 0 && rapid.Bool().Draw(r, "corrects") {
				i := rapid.IntRange(0, len(current)-1).Draw(r, "which")
				f.Supersedes = current[i]
				current = slices.Delete(current, i, i+1)
			}
			receipt, err := c.Append(t.Context(), f)
			if err != nil {
				r.Fatal(err)
			}
			recorded := receipt.GetRecordedAt().AsTime()
			facts = append(facts, modelFact{receipt.GetSeq(), f.GetSupersedes(), recorded, *cmp.Or(from, &recorded), to})
			times, current = append(times, recorded), append(current, receipt.GetSeq())
		}
		for range 8 {
			validAt, knownAt, reverse := around(times).Draw(r, "valid at"), around(times).Draw(r, "known at"), rapid.Bool().Draw(r, "reverse")
			want := visible(facts, validAt, knownAt)
			if reverse {
				slices.Reverse(want)
			}
			query := &client.Query{Filter: &client.Filter{Stream: stream}, ValidAt: stamp(validAt), KnownAt: stamp(knownAt), Reverse: reverse}
			if got := seqsOf(readAll(t, c, query)); !slices.Equal(got, want) {
				r.Fatalf("got %v, want %v", got, want)
			}
		}
	})
}

// pages reads as a client does that has only the generated stub, and gRPC's limit of 4 MiB.
func pages(t *testing.T, stub lacunav1.LedgerServiceClient, query *client.Query) (entries []*client.Entry, next *uint64) {
	t.Helper()
	stream, err := stub.Read(t.Context(), query)
	for err == nil {
		var page *lacunav1.ReadResponse
		if page, err = stream.Recv(); err == nil {
			entries, next = append(entries, page.GetEntries()...), page.Next
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return entries, next
}

func TestAStockClientReadsBackTheLargestFacts(t *testing.T) {
	d, c := start(t)
	upload := func() string {
		blob, err := c.Upload(t.Context(), unseekable(noise(lacunav1.MaxInline)), client.UploadOptions{Shared: true})
		if err != nil {
			t.Fatal(err)
		}
		return blob.GetRef()
	}()
	var seqs []uint64
	for range 3 {
		add(t, c, fact("s", string(noise(250<<10))))
		seqs = append(seqs, add(t, c, &client.Fact{Stream: "s", Type: "t", PayloadRef: upload, ViewRef: upload, ProjectionRef: upload}).GetSeq())
	}
	entries, _ := pages(t, lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken)), &client.Query{Payloads: true, Context: true})
	if len(entries) != 6 || len(entries[5].GetProjection().GetData()) != lacunav1.MaxInline {
		t.Errorf("read %v", seqsOf(entries))
	}
	var group sync.WaitGroup
	for _, seq := range slices.Repeat(seqs, 3) {
		group.Go(func() {
			if _, err := c.Get(t.Context(), seq, client.WithPayload, client.WithContext); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func TestPagingIsStableUnderAppends(t *testing.T) {
	_, c := start(t)
	stub := lacunav1.NewLedgerServiceClient(c.Conn())
	for i := range 50 {
		add(t, c, fact(fmt.Sprint("s-", i%2), "x", "Ada"))
	}
	for _, filter := range []*client.Filter{{}, {Stream: "s-0"}, {Subject: "Ada"}, {Type: "noted"}} {
		for _, reverse := range []bool{false, true} {
			want := seqsOf(readAll(t, c, &client.Query{Filter: filter, Reverse: reverse}))
			var got []uint64
			for query := (&client.Query{Filter: filter, Reverse: reverse, Limit: 7}); ; {
				entries, next := pages(t, stub, query)
				if got, query.From = append(got, seqsOf(entries)...), next; next == nil {
					break
				}
				if added := add(t, c, fact("s-0", "meanwhile", "Ada")); !reverse {
					want = append(want, added.GetSeq())
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("%v, reverse %t: got %v, want %v", filter, reverse, got, want)
			}
		}
	}
}
