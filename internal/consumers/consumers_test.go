package consumers_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type (
	filter   = lacunav1.Filter
	target   = lacunav1.ErasureRequest
	response = lacunav1.ReadConsumerResponse
)

var (
	ctx     = context.Background()
	service = chain.Principal{Name: "billing", Source: entryv1.Source_SOURCE_TOKEN}
	officer = chain.Principal{Name: "maria", Source: entryv1.Source_SOURCE_TOKEN}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A site is a ledger with its eraser and its consumers.
type site struct {
	*consumers.Book
	t       *testing.T
	ledger  ledger.Options
	options consumers.Options
	l       *ledger.Ledger
	eraser  *erasure.Eraser
	// damaged spares the ledger its verification.
	damaged bool
}

func newSite(t *testing.T) *site {
	s := &site{t: t, ledger: ledgertest.Options(t)}
	s.options = consumers.Options{Path: filepath.Join(t.TempDir(), "positions"), Log: slog.New(slog.DiscardHandler), Patience: time.Hour}
	s.open()
	t.Cleanup(s.close)
	return s
}

func (s *site) open() {
	s.l = must(ledger.Open(s.ledger))
	s.eraser = erasure.Start(s.l.State, s.l.Writer, erasure.Options{Log: s.options.Log})
	s.reload()
}

// reload forgets all that a crash would.
func (s *site) reload() { s.Book = consumers.New(s.l.State, s.l.Writer, s.options) }

func (s *site) close() {
	s.eraser.Close()
	if !s.damaged {
		ledgertest.Verify(s.t, s.l)
	}
	if err := s.l.Close(); err != nil {
		s.t.Error(err)
	}
}

func (s *site) create(name string, f *filter) {
	s.t.Helper()
	if _, err := s.Create(ctx, service, &lacunav1.CreateConsumerRequest{Name: name, Filter: f}); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) append(stream string, subjects ...string) uint64 {
	return uint64(ledgertest.Append(s.t, s.l, ledgertest.Fact(stream, "{}", subjects...))[0])
}

func (s *site) erase(what *target) uint64 {
	what.Reason = "case 1"
	return must(s.eraser.Erase(ctx, officer, what, "")).GetErasure().GetSeq()
}

func (s *site) ack(name string, seq, reader uint64) (confirmed uint64, _ error) {
	acked, err := s.Acknowledge(ctx, service, &lacunav1.AcknowledgeRequest{Name: name, Seq: seq, Reader: reader})
	return acked.GetConfirmed(), err
}

// drain returns what a reader is sent until it has caught up.
func (s *site) drain(name string) (entries []*lacunav1.Entry) {
	s.t.Helper()
	err := s.Read(ctx, service, &lacunav1.ReadConsumerRequest{Name: name, Payloads: true, UntilCaughtUp: true}, consumers.Stream{
		Send: func(r *response) error {
			entries = append(entries, r.GetEntries()...)
			return nil
		},
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return entries
}

func (s *site) wantSent(name string, want ...uint64) {
	s.t.Helper()
	var got []uint64
	for _, e := range s.drain(name) {
		got = append(got, e.GetSeq())
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("%s is sent %v, want %v", name, got, want)
	}
}

func (s *site) listed(name string) *lacunav1.Consumer {
	list := must(s.List(ctx, nil))
	return list[slices.IndexFunc(list, func(c *lacunav1.Consumer) bool { return c.GetName() == name })]
}

func (s *site) wantUnconfirmed(seq uint64, want ...string) {
	s.t.Helper()
	if got := must(s.eraser.Erasure(ctx, chain.Seq(seq))).GetUnconfirmed(); !slices.Equal(got, want) {
		s.t.Errorf("erasure %d is unconfirmed by %v, want %v", seq, got, want)
	}
}

// A follower is a read that goes on in the background.
type follower struct {
	responses chan *response
	ended     chan error
	hangUp    func()
}

func (s *site) follow(req *lacunav1.ReadConsumerRequest) *follower {
	reading, cancel := context.WithCancel(ctx)
	f := &follower{responses: make(chan *response, 100), ended: make(chan error, 1), hangUp: cancel}
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.ended <- s.Read(reading, service, req, consumers.Stream{Send: func(r *response) error {
			f.responses <- r
			return nil
		}})
	}()
	s.t.Cleanup(func() {
		cancel()
		<-done
	})
	return f
}

func (s *site) awaitWaiting(name string) {
	for s.listed(name).GetWaiting() == 0 {
		time.Sleep(time.Millisecond)
	}
}

func TestALateAcknowledgementConfirmsNothing(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	fact := s.append("loan")
	first := s.follow(&lacunav1.ReadConsumerRequest{Name: "c"})
	old := (<-first.responses).GetReader()
	second := s.follow(&lacunav1.ReadConsumerRequest{Name: "c", Payloads: true})
	s.awaitWaiting("c")
	if len(second.responses) > 0 {
		t.Fatal("two readers have one consumer")
	}
	first.hangUp()
	held := <-second.responses
	if held.GetReader() <= old || held.GetEntries()[0].GetPayload().Data == nil {
		t.Fatalf("the second reader got %v after reader %d", held, old)
	}

	seq := s.erase(&target{Facts: []uint64{fact}})
	<-second.responses
	if _, err := s.ack("c", seq, old); !errors.Is(err, consumers.ErrReplaced) {
		t.Errorf("the first reader's acknowledgement: %v", err)
	}
	if _, err := s.ack("c", seq, 0); err == nil {
		t.Error("an acknowledgement of no reader was taken")
	}
	s.wantUnconfirmed(seq, "c")
	if must(s.ack("c", seq, held.GetReader())) != 1 {
		t.Error("the second reader could not confirm")
	}
	s.wantUnconfirmed(seq)
}

func TestAReaderAcknowledgesOnlyWhatItWasSent(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	fact := s.append("loan")
	f := s.follow(&lacunav1.ReadConsumerRequest{Name: "c", UntilCaughtUp: true})
	reader := (<-f.responses).GetReader()
	if err := <-f.ended; err != nil {
		t.Fatal(err)
	}
	seq := s.erase(&target{Facts: []uint64{fact}})
	if _, err := s.ack("c", seq, reader); err == nil {
		t.Error("it confirmed an erasure that it never saw")
	}
	must(s.ack("c", fact, reader)) // its stream has ended, and nobody has taken over
	s.reload()
	if _, err := s.ack("c", fact, reader); !errors.Is(err, consumers.ErrReplaced) {
		t.Errorf("after a restart: %v", err)
	}
}

func TestOnlyAReaderThatLeavesEntriesUnacknowledgedIsReplaced(t *testing.T) {
	s := newSite(t)
	s.options.Patience = time.Millisecond
	s.reload()
	s.create("c", nil)
	fact := s.append("loan")
	first := s.follow(&lacunav1.ReadConsumerRequest{Name: "c"})
	must(s.ack("c", fact, (<-first.responses).GetReader()))
	second := s.follow(&lacunav1.ReadConsumerRequest{Name: "c"})
	s.awaitWaiting("c")
	time.Sleep(20 * s.options.Patience)
	if len(first.ended)+len(second.responses) > 0 {
		t.Fatal("a reader with nothing to do was replaced")
	}
	next := s.append("loan")
	if err := <-first.ended; !errors.Is(err, consumers.ErrReplaced) {
		t.Errorf("the hung reader ended with %v", err)
	}
	if got := (<-second.responses).GetEntries(); len(got) != 1 || got[0].GetSeq() != next {
		t.Errorf("the second reader got %v", got)
	}
}

func TestRemovalEndsTheReaderAndThoseThatWait(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	first := s.follow(&lacunav1.ReadConsumerRequest{Name: "c"})
	<-first.responses
	second := s.follow(&lacunav1.ReadConsumerRequest{Name: "c"})
	s.awaitWaiting("c")
	must(s.Remove(ctx, officer, true, &lacunav1.RemoveConsumerRequest{Name: "c", Reason: "retired"}))
	for _, f := range []*follower{first, second} {
		if err := <-f.ended; !errors.Is(err, fault.ErrNotFound) {
			t.Errorf("ended with %v", err)
		}
	}
}

func TestANewConsumerDoesNotConfirmForTheRemovedOneOfItsName(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	seq := s.erase(&target{Facts: []uint64{s.append("loan")}})
	must(s.Remove(ctx, service, false, &lacunav1.RemoveConsumerRequest{Name: "c", Reason: "retired"}))
	s.create("c", nil)
	must(s.ack("c", uint64(s.l.Size()-1), 0))
	if e := must(s.eraser.Erasure(ctx, chain.Seq(seq))); len(e.GetConfirmed()) > 0 || !slices.Equal(e.GetRemovedUnconfirmed(), []string{"c"}) {
		t.Error(e)
	}
}

func TestALongErasureIsConfirmedWithTheLastEntryThatIsSent(t *testing.T) {
	s := newSite(t)
	s.create("all", nil)
	s.create("early", &filter{Stream: "early"})
	erased := []uint64{s.append("early")}
	var facts []*lacunav1.NewFact
	for range 6000 {
		facts = append(facts, ledgertest.Fact("late", "{}"))
	}
	for _, fact := range ledgertest.Append(t, s.l, facts...) {
		erased = append(erased, uint64(fact))
	}
	seq := s.erase(&target{Facts: erased})
	for _, name := range []string{"all", "early"} {
		sent := slices.DeleteFunc(s.drain(name), func(e *lacunav1.Entry) bool { return e.GetRecord() == nil })
		if (len(sent) > 1) != (name == "all") {
			t.Fatalf("%s is sent %d entries of the erasure", name, len(sent))
		}
		for i, e := range sent {
			if confirmed := must(s.ack(name, e.GetSeq(), 0)); (confirmed == 1) != (i == len(sent)-1) {
				t.Errorf("%s confirmed %d with entry %d of %d", name, confirmed, i+1, len(sent))
			}
		}
	}
	s.wantUnconfirmed(seq)
}

func TestOneEntryConfirmsManyErasures(t *testing.T) {
	s := newSite(t)
	s.create("c", nil)
	for range 5 {
		s.erase(&target{Facts: []uint64{s.append("loan")}})
	}
	size := s.l.Size()
	if must(s.ack("c", uint64(size-1), 0)) != 5 || must(s.ack("c", uint64(size), 0)) != 0 || s.l.Size() != size+1 {
		t.Errorf("two acknowledgements took %d entries", s.l.Size()-size)
	}
}

func TestWhoMustConfirm(t *testing.T) {
	kinds := map[string]func(fact *lacunav1.Entry) *target{
		"the whole fact":    func(fact *lacunav1.Entry) *target { return &target{Facts: []uint64{fact.GetSeq()}} },
		"a part":            func(*lacunav1.Entry) *target { return &target{Subject: "Ada Byron"} },
		"its actor's name":  func(*lacunav1.Entry) *target { return &target{Subject: "Omar Said"} },
		"its view":          func(fact *lacunav1.Entry) *target { return &target{Blob: fact.GetView().GetClaim()} },
		"its stream's name": func(*lacunav1.Entry) *target { return &target{Subject: "Cy Lane", StreamNames: true} },
	}
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.create("by-stream", &filter{Stream: "for-cy-lane"})
			s.create("by-subject", &filter{Subject: "Bob Ross"})
			s.create("by-type", &filter{Types: []string{"other", "loan"}})
			s.create("other-stream", &filter{Stream: "other"})
			s.create("other-time", &filter{Recorded: &lacunav1.Period{To: timestamppb.New(time.Unix(1, 0))}})
			s.append("other")
			ledgertest.Append(t, s.l, &lacunav1.NewFact{
				Stream: "for-cy-lane", Type: "loan", Subjects: []string{"Bob Ross"}, Actor: "Omar Said", View: []byte("seen"),
				Payload: []byte(`{"income":73519}`), Personal: []*lacunav1.PersonalField{{Subject: "Ada Byron", Pointer: "/income"}},
			})
			ledgertest.Append(t, s.l, ledgertest.Fact("elsewhere", "{}", "Cy Lane"))
			fact := s.drain("by-stream")[0]
			seq := s.erase(kind(fact))
			s.create("later", nil)
			s.wantUnconfirmed(seq, "by-stream", "by-subject", "by-type")
			for _, name := range []string{"by-stream", "by-subject"} {
				s.wantSent(name, fact.GetSeq(), seq)
			}
		})
	}
}

// The stream's facts went earlier, and came as markers that still had its name.
func TestAStreamsNameThatGoesAfterItsFactsIsToBeForgottenToo(t *testing.T) {
	s := newSite(t)
	s.create("all", nil)
	s.create("hers", &filter{Stream: "user-ada-byron"})
	fact := s.append("user-ada-byron", "Ada Byron")
	s.append("elsewhere", "Ada Byron")
	first := s.erase(&target{Facts: []uint64{fact}})
	name := s.drain("hers")[0].GetStreamName().GetNumber()
	second := s.erase(&target{Subject: "Ada Byron"})
	if !s.l.Past().Shredded(chain.BlobNumber(name)) {
		t.Fatal("the name stays")
	}
	s.wantSent("hers", fact, first, second)
	s.wantUnconfirmed(second, "all", "hers")
	for _, consumer := range []string{"all", "hers"} {
		sent := s.drain(consumer)
		isName := func(ref *entryv1.BlobRef) bool { return ref.GetNumber() == name }
		if !slices.ContainsFunc(sent[len(sent)-1].GetRecord().GetErasure().GetNamed(), isName) {
			t.Errorf("%s is not told to forget the name", consumer)
		}
	}
}

func TestASpellingThatCameAndWentWhileNobodyReadIsStillMatched(t *testing.T) {
	s := newSite(t)
	s.create("c", &filter{Subject: "Ada Byron"})
	fact := s.append("loan", " Ada  Byron")
	s.append("loan", "ADA BYRON")
	seq := s.erase(&target{Facts: []uint64{fact}})
	s.close()
	s.open()
	s.wantSent("c", fact, seq)
	s.wantUnconfirmed(seq, "c")
}

func TestANameThatReturnsIsFollowedOnlyForWhoeverKnowsIt(t *testing.T) {
	for name, f := range map[string]*filter{"subject": {Subject: "Ada Byron"}, "stream": {Stream: "user-ada-byron"}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.create("live", f)
			s.create("away", f)
			live := s.follow(&lacunav1.ReadConsumerRequest{Name: "live", Filter: f})
			s.append("user-ada-byron", "Ada Byron")
			must(s.ack("away", s.erase(&target{Subject: "Ada Byron"}), 0))
			s.create("away", f)
			if len(s.l.FindName("Ada Byron").Blobs)+len(must(s.l.FindStream("user-ada-byron")).Names) > 0 || !s.listed("away").GetNameErased() {
				t.Fatal("a consumer keeps the name alive")
			}

			back := s.append("user-ada-byron", "Ada Byron")
			isBack := func(e *lacunav1.Entry) bool { return e.GetSeq() == back }
			for !slices.ContainsFunc((<-live.responses).GetEntries(), isBack) {
				continue
			}
			s.wantSent("away")
			must(s.ack("away", back, 0))
			if err := s.Save(ctx); err != nil {
				t.Fatal(err)
			}
			s.create("away", f)
			s.reload() // the file has the position from before the rewind
			s.wantSent("away", back)
			s.wantUnconfirmed(s.erase(&target{Facts: []uint64{back}}), "live", "away")
		})
	}
}

func TestARewindEndsAReaderThatHasPassedIt(t *testing.T) {
	s := newSite(t)
	hers := &filter{Subject: "Ada Byron"}
	s.create("c", hers)
	s.erase(&target{Subject: "Ada Byron"})
	back := s.append("loan", "Ada Byron")
	f := s.follow(&lacunav1.ReadConsumerRequest{Name: "c"})
	passed := <-f.responses
	s.create("c", hers)
	if _, err := s.ack("c", passed.GetThrough(), passed.GetReader()); !errors.Is(err, consumers.ErrReplaced) {
		t.Errorf("an acknowledgement past the fact that it missed: %v", err)
	}
	if err := <-f.ended; !errors.Is(err, consumers.ErrReplaced) {
		t.Errorf("the reader ended with %v", err)
	}
	s.wantSent("c", back)
}

func TestLagCountsWhatMatchesAndNothingElse(t *testing.T) {
	s := newSite(t)
	hour := func(n int) *timestamppb.Timestamp { return timestamppb.New(time.Unix(int64(n)*3600, 0)) }
	filters := []*filter{
		nil, {Stream: "s0"}, {Stream: "s1", Type: "t0"}, {Types: []string{"t1", "t2"}, Subject: "p0"}, {Type: "never"},
		{Valid: &lacunav1.Period{From: hour(3), To: hour(9)}}, {Recorded: &lacunav1.Period{To: hour(1)}},
	}
	for i, f := range filters {
		s.create(fmt.Sprint("c", i), f)
	}
	for n := range 24 {
		fact := ledgertest.Fact(fmt.Sprint("s", n%2), "{}", fmt.Sprint("p", n%5))
		fact.Type = fmt.Sprint("t", n%3)
		fact.ValidFrom, fact.ValidTo = hour(n), hour(n+1)
		seq := uint64(ledgertest.Append(t, s.l, fact)[0])
		if n%7 == 6 {
			s.erase(&target{Facts: []uint64{seq}})
		}
		for i := range filters {
			name := fmt.Sprint("c", i)
			if n%5 == 4 {
				must(s.ack(name, seq-2, 0))
			}
			if got, want := s.listed(name).GetLag(), len(s.drain(name)); got != uint64(want) {
				t.Fatalf("after %d facts %v has a lag of %d, and is sent %d", n+1, filters[i], got, want)
			}
		}
	}
}

func TestATenantHasOnlySoManyConsumers(t *testing.T) {
	s := newSite(t)
	for i := range lacunav1.MaxConsumers {
		s.create(fmt.Sprintf("%064d", i), nil)
	}
	if _, err := s.Create(ctx, service, &lacunav1.CreateConsumerRequest{Name: "more"}); err == nil {
		t.Error("one too many was created")
	}
	s.create(fmt.Sprintf("%064d", 0), nil)
	e := must(s.eraser.Erasure(ctx, chain.Seq(s.erase(&target{Facts: []uint64{s.append("loan")}}))))
	if !e.GetComplete() || len(e.GetUnconfirmed()) != lacunav1.MaxConsumers {
		t.Errorf("complete %v, with %d unconfirmed", e.GetComplete(), len(e.GetUnconfirmed()))
	}
}
