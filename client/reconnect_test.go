package client_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAppendsLandOnceThoughTheirAnswersAreLost(t *testing.T) {
	direct, c, cable := startCabled(t)
	const writers, each = 8, 60
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for i := range uint64(each) {
				if writer == 0 && i%6 == 1 {
					cable.toClient.Store(60)
				}
				f := fact(fmt.Sprint("s-", writer), fmt.Sprint(i))
				if i%2 == 0 {
					f.ExpectedRevision = &i
				}
				if receipt, err := c.Append(t.Context(), f); err != nil || receipt.GetRevision() != i+1 {
					t.Errorf("writer %d, fact %d: %v, %v", writer, i, receipt, err)
					return
				}
			}
		})
	}
	group.Wait()
	if n := len(readAll(t, direct, nil)); n != writers*each || cable.cuts.Load() < 5 {
		t.Errorf("%d facts after %d cuts", n, cable.cuts.Load())
	}
}

func TestCallsOutlastARestart(t *testing.T) {
	d, c := start(t)
	first := add(t, c, fact("s", "before"))
	d.Restart()
	if second := add(t, c, fact("s", "after")); second.GetSeq() != first.GetSeq()+1 {
		t.Errorf("seq %d follows %d", second.GetSeq(), first.GetSeq())
	}
}

func TestCallsOutlastTheirToken(t *testing.T) {
	d, _ := start(t)
	roles := []lacunav1.Role{lacunav1.Role_ROLE_WRITER, lacunav1.Role_ROLE_READER}
	var token atomic.Pointer[string]
	token.Store(new(d.Token(roles...)))
	c := dial(t, d.Addr, client.Options{TokenSource: func(context.Context) (string, error) { return *token.Load(), nil }})
	revoke := func(name string) {
		if _, err := d.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: name}); err != nil {
			t.Fatal(err)
		}
	}
	add(t, c, fact("s", "before"))
	next := follow(t, c, nil)
	next()
	next()

	token.Store(new(d.Token(roles...)))
	revoke("token-1")
	if after, event := add(t, c, fact("s", "after")), next(); event.Entry.GetSeq() != after.GetSeq() {
		t.Errorf("got %v", event)
	}
	revoke("token-2")
	if _, err := c.Append(t.Context(), fact("s", "too late")); !errors.Is(err, client.ErrDenied) {
		t.Errorf("got %v", err)
	}
}

func TestReadsResume(t *testing.T) {
	direct, c, cable := startCabled(t)
	for range 40 {
		add(t, direct, fact("s", string(noise(64<<10))))
	}
	for _, query := range []*client.Query{{}, {Reverse: true}, {Limit: 30}, {Reverse: true, Limit: 25, From: new(uint64(35))}} {
		query.Payloads = true
		cuts := cable.cuts.Load()
		cable.toClient.Store(900 << 10)
		got, want := seqsOf(readAll(t, c, query)), seqsOf(readAll(t, direct, query))
		if !slices.Equal(got, want) || cable.cuts.Load() == cuts {
			t.Errorf("%v: got %v, want %v, after %d cuts", query, got, want, cable.cuts.Load()-cuts)
		}
	}
}

func TestTransfersResume(t *testing.T) {
	_, c, cable := startCabled(t)
	content := noise(5 << 20)
	cable.toDaemon.Store(2 << 20)
	source := bytes.NewReader(content)
	_, _ = source.ReadByte()
	blob, err := c.Upload(t.Context(), source, client.UploadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var got bytes.Buffer
	cable.toClient.Store(3 << 20)
	if err := c.Download(t.Context(), blob.GetClaim(), &got); err != nil || !bytes.Equal(got.Bytes(), content[1:]) || cable.cuts.Load() != 2 {
		t.Errorf("%d bytes after %d cuts: %v", got.Len(), cable.cuts.Load(), err)
	}
	cable.toDaemon.Store(2 << 20)
	if blob, err := c.Upload(t.Context(), unseekable(content), client.UploadOptions{}); err == nil {
		t.Errorf("%d bytes of a source that cannot be read again were stored", blob.GetSize())
	}
}

// follow returns what gives a subscription's next event.
func follow(t *testing.T, c *client.Client, s *client.Subscription) func() client.Event {
	next, stop := iter.Pull2(c.Subscribe(t.Context(), s))
	t.Cleanup(stop)
	return func() client.Event {
		t.Helper()
		event, err, _ := next()
		if err != nil {
			t.Fatal(err)
		}
		return event
	}
}

func TestASubscriberThatWasAwayHearsOfItsSubjectsErasure(t *testing.T) {
	direct, c, cable := startCabled(t)
	hers := add(t, direct, fact("s", "hers", "Ada"))
	add(t, direct, fact("s", "his", "Charles"))
	filter := &client.Filter{Subject: "Ada"}
	next := follow(t, c, &client.Subscription{Filter: filter})
	first, caughtUp := next(), next()
	if first.Entry.GetSeq() != hers.GetSeq() || !caughtUp.CaughtUp {
		t.Fatalf("got %v, then %v", first, caughtUp)
	}
	cable.down.Store(true)
	cable.cut()
	erase(t, direct, &lacunav1.ErasureRequest{Subject: "Ada"})
	later := add(t, direct, fact("s", "she is back", "Ada"))
	cable.down.Store(false)

	stored := follow(t, direct, &client.Subscription{Filter: filter, From: first.Next, SubjectNumbers: first.SubjectNumbers})
	for _, next := range []func() client.Event{next, stored} {
		if erased := next().ErasedSeqs(); !slices.Equal(erased, []uint64{hers.GetSeq()}) {
			t.Errorf("erased %v", erased)
		}
		if event := next(); event.Entry.GetSeq() != later.GetSeq() {
			t.Errorf("got %v", event)
		}
	}
}

func TestASubscriberHearsOfABlobErasedAlone(t *testing.T) {
	_, c := start(t)
	blob, err := c.Upload(t.Context(), unseekable([]byte("a screen")), client.UploadOptions{Shared: true})
	if err != nil {
		t.Fatal(err)
	}
	add(t, c, &client.Fact{Stream: "s", Type: "t", ViewRef: blob.GetRef()})
	next := follow(t, c, nil)
	view := next().Entry.GetView()
	next()
	erase(t, c, &lacunav1.ErasureRequest{Blob: blob.GetClaim()})
	if event := next(); !slices.Equal(event.ErasedBlobs(), []uint64{view.GetNumber()}) || event.ErasedSeqs() != nil {
		t.Errorf("got %v", event)
	}
}

func TestManyWritersOneSubscriber(t *testing.T) {
	direct, c, cable := startCabled(t)
	const writers, each = 16, 100
	next := follow(t, c, &client.Subscription{Payloads: true})
	caughtUp := next()
	var group sync.WaitGroup
	defer group.Wait()
	cable.toClient.Store(20 << 10)
	for writer := range writers {
		group.Go(func() {
			for range each {
				if _, err := direct.Append(t.Context(), fact(fmt.Sprint("s-", writer), "x")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i := range uint64(writers * each) {
		if event := next(); event.Entry.GetSeq() != caughtUp.Next+i {
			t.Fatalf("got %v, want seq %d", event, caughtUp.Next+i)
		}
		if i%200 == 199 {
			cable.cut()
		}
	}
}

func TestSubscribingRacesTheFirstFact(t *testing.T) {
	_, c := start(t)
	var group sync.WaitGroup
	for racer := range 4 {
		group.Go(func() {
			for round := range 250 {
				f := fact(fmt.Sprint("s-", racer, "-", round), "first", fmt.Sprint("subject ", racer, "-", round))
				filter := []*client.Filter{{Stream: f.GetStream()}, {Subject: f.GetSubjects()[0]}}[round%2]
				group.Go(func() {
					if _, err := c.Append(t.Context(), f); err != nil {
						t.Error(err)
					}
				})
				for event, err := range c.Subscribe(t.Context(), &client.Subscription{Filter: filter}) {
					if !event.CaughtUp {
						if event.Entry.GetStream() != f.GetStream() {
							t.Errorf("got %v, %v", event, err)
						}
						break
					}
				}
			}
		})
	}
	group.Wait()
}
