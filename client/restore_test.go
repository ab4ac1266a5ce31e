package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A disaster is a ledger with one fact in its snapshot and six after it, and a client that has seen them all.
type disaster struct {
	servertest.BackedUp
	t          *testing.T
	old        *client.Client
	kept, lost *client.Receipt
	// What strike leaves: the seq of the restoration, the erasure of kept, and a fact at the seq of lost.
	resume, erasure uint64
	reused          *client.Receipt
}

func prepareDisaster(t *testing.T) *disaster {
	d := &disaster{BackedUp: servertest.StartBackedUp(t), t: t}
	d.old = d.dial()
	d.kept = add(t, d.old, fact("s", "kept", "Ada"))
	d.TakeSnapshot()
	for range 6 {
		d.lost = add(t, d.old, fact("s", "lost"))
	}
	return d
}

func (d *disaster) dial() *client.Client {
	return dial(d.t, d.Addr, client.Options{Token: d.AdminToken})
}

func (d *disaster) strike() {
	d.LoseAndRestore()
	c := d.dial()
	for _, e := range readAll(d.t, c, &client.Query{Filter: &client.Filter{All: true}}) {
		if e.GetRecord().GetRestoration() != nil {
			d.resume = e.GetSeq()
		}
	}
	d.erasure = erase(d.t, c, &lacunav1.ErasureRequest{Subject: "Ada"})
	for d.reused.GetSeq() < d.lost.GetSeq() {
		d.reused = add(d.t, c, fact("s", "new"))
	}
	add(d.t, c, fact("s", "newest"))
}

func (d *disaster) wantRestored(route string, err error) {
	d.t.Helper()
	want := client.RestoredError{Origin: d.reused.GetOrigin(), Resume: d.resume}
	if got, ok := errors.AsType[*client.RestoredError](err); !ok || *got != want || want.Origin == d.lost.GetOrigin() {
		d.t.Errorf("%s: got %v, want %v", route, err, &want)
	}
}

func firstError[T any](steps iter.Seq2[T, error]) error {
	for _, err := range steps {
		return err
	}
	return nil
}

func TestALiveSubscriberHearsOfARestoreAndOfTheErasureAfterIt(t *testing.T) {
	d := prepareDisaster(t)
	next, stop := iter.Pull2(d.old.Subscribe(t.Context(), nil))
	defer stop()
	var last client.Event
	for !last.CaughtUp {
		var err error
		if last, err, _ = next(); err != nil {
			t.Fatal(err)
		}
	}
	d.strike()
	_, err, _ := next()
	d.wantRestored("live", err)
	for _, origin := range []string{last.Origin, ""} {
		d.wantRestored("stored", firstError(d.dial().Subscribe(t.Context(), &client.Subscription{From: last.Next, Origin: origin})))
	}

	resumed := follow(t, d.old, &client.Subscription{From: d.resume, Origin: d.reused.GetOrigin()})
	event := resumed()
	if !slices.Equal(event.ErasedSeqs(), []uint64{d.kept.GetSeq()}) || event.Origin != d.reused.GetOrigin() || event.Entry.GetOrigin() != event.Origin {
		t.Errorf("got %v", event)
	}
	// Under the new origin, a reconnection is no restore.
	for !event.CaughtUp {
		event = resumed()
	}
	d.Restart()
	later := add(t, d.old, fact("s", "later"))
	if event := resumed(); event.Entry.GetSeq() != later.GetSeq() {
		t.Errorf("got %v", event)
	}
}

func TestASubscriptionPastTheEndIsRefused(t *testing.T) {
	_, c := start(t)
	if err := firstError(c.Subscribe(t.Context(), &client.Subscription{From: 99})); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestNoCallTakesALostSeqForTheEntryThatHasItNow(t *testing.T) {
	d := prepareDisaster(t)
	d.strike()
	appendLinked := func(c *client.Client, origin string, f *client.Fact) error {
		_, err := c.Append(t.Context(), f, client.Under(origin))
		return err
	}
	routes := map[string]func(c *client.Client, origin string, seq uint64) error{
		"get": func(c *client.Client, origin string, seq uint64) error {
			_, err := c.GetUnder(t.Context(), origin, seq)
			return err
		},
		"page": func(c *client.Client, origin string, seq uint64) error {
			return firstError(c.Read(t.Context(), &client.Query{From: new(seq + 1), Origin: origin}))
		},
		"page in reverse": func(c *client.Client, origin string, seq uint64) error {
			return firstError(c.Read(t.Context(), &client.Query{From: &seq, Reverse: true, Origin: origin}))
		},
		"filter": func(c *client.Client, origin string, seq uint64) error {
			return firstError(c.Read(t.Context(), &client.Query{Filter: &client.Filter{DerivedFrom: seq}, Origin: origin}))
		},
		"derive": func(c *client.Client, origin string, seq uint64) error {
			return appendLinked(c, origin, &client.Fact{Stream: "s", Type: "t", DerivedFrom: []uint64{seq}})
		},
		"derive, large": func(c *client.Client, origin string, seq uint64) error {
			return appendLinked(c, origin, &client.Fact{Stream: "s", Type: "t", DerivedFrom: []uint64{seq}, Payload: noise(2 << 20)})
		},
		"supersede": func(c *client.Client, origin string, seq uint64) error {
			return appendLinked(c, origin, &client.Fact{Stream: "s", Type: "t", Supersedes: seq})
		},
	}
	// Having met the new origin does not make the old client forget that it knew another.
	add(t, d.old, fact("s", "without links"))
	for name, call := range routes {
		d.wantRestored(name+", by default", call(d.old, "", d.lost.GetSeq()))
		d.wantRestored(name+", with the old origin", call(d.dial(), d.lost.GetOrigin(), d.lost.GetSeq()))
		if err := call(d.old, d.reused.GetOrigin(), d.reused.GetSeq()); err != nil {
			t.Errorf("%s, with the new origin: %v", name, err)
		}
	}
	if e, err := d.old.Get(t.Context(), d.kept.GetSeq()); err != nil || e.GetOrigin() != d.reused.GetOrigin() {
		t.Errorf("a seq that was restored gives %v, %v", e, err)
	}
}

func TestAReadThatARestoreBreaksOffIsNotContinued(t *testing.T) {
	d := prepareDisaster(t)
	for range 40 {
		add(t, d.old, fact("s", string(noise(64<<10))))
	}
	// The answer is cut part of the way, and the ledger restored before the read goes on.
	listener := listen(t)
	line := &cable{addr: listener.Addr().String()}
	line.toClient.Store(2 << 20)
	go func(addr string) {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			line.connect(near, addr)
		}
	}(d.Addr)
	c := dial(t, line.addr, client.Options{Token: d.AdminToken, OnRetry: func(error) {
		if d.resume == 0 {
			d.strike()
		}
	}})
	var last error
	for _, last = range c.Read(t.Context(), &client.Query{Payloads: true}) {
		continue
	}
	d.wantRestored("read", last)
}

func TestAStockStubAndHTTPHearOfARestore(t *testing.T) {
	d := prepareDisaster(t)
	d.strike()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	position := &lacunav1.SubscribeRequest{From: d.lost.GetSeq() + 1, Origin: d.lost.GetOrigin()}
	refusal := status.Convert(firstError(lacunav1.Responses(ctx, d.Ledger().Subscribe, position)))
	if refusal.Code() != codes.FailedPrecondition {
		t.Fatalf("got %v", refusal)
	}
	info, _ := refusal.Details()[0].(*errdetails.ErrorInfo)
	if m := info.GetMetadata(); info.GetReason() != lacunav1.ReasonRestored || m["origin"] != d.reused.GetOrigin() || m["resume"] != fmt.Sprint(d.resume) {
		t.Errorf("got %v", info)
	}

	origin := url.QueryEscape(d.lost.GetOrigin())
	for _, path := range []string{
		fmt.Sprintf("subscription?from=%d&origin=%s", position.GetFrom(), origin),
		fmt.Sprintf("subscription?from=%d", position.GetFrom()),
		fmt.Sprintf("entries?from=%d&origin=%s", position.GetFrom(), origin),
		fmt.Sprintf("entries/%d?origin=%s", d.lost.GetSeq(), origin),
	} {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.HTTPAddr+"/api/v1/tenants/default/"+path, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Authorization", "Bearer "+d.AdminToken)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.StatusCode != http.StatusBadRequest {
			t.Errorf("%s: %s", path, response.Status)
		} else if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), lacunav1.ReasonRestored) || !strings.Contains(string(body), d.reused.GetOrigin()) {
			t.Errorf("%s: %s", path, body)
		}
		_ = response.Body.Close()
	}
}
