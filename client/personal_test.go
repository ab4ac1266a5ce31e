package client_test

import (
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	loanPayload   = `{"amount": 1.50, "guarantor": "Cy Dunn", "witness": "Di Fox"}`
	loanWithoutCy = `{"amount": 1.50, "guarantor": null, "witness": "Di Fox"}`
)

func loan() *client.Fact {
	f := fact("loan-17", loanPayload, "Ada Byron")
	f.Personal = []*client.PersonalField{{Subject: "Cy Dunn", Pointer: "/guarantor"}, {Subject: "Di Fox", Pointer: "/witness"}}
	return f
}

func isErased(err error) bool { return errors.As(err, new(*client.ErasedError)) }

func TestPersonalFieldsGoEveryWayThatAFactDoes(t *testing.T) {
	_, c := start(t)
	key := ed25519.NewKeyFromSeed(noise(ed25519.SeedSize))
	withLargeView := loan()
	withLargeView.View = noise(2 << 20)
	facts := []*client.Fact{loan(), loan(), withLargeView}
	receipts := []*client.Receipt{add(t, c, facts[0]), add(t, c, facts[1], client.SignedBy(key)), add(t, c, facts[2], client.SignedBy(key))}

	read := loan()
	read.Payload = nil
	receipt, err := c.AppendFrom(t.Context(), read, client.Sources{Payload: unseekable([]byte(loanPayload))})
	if err != nil {
		t.Fatal(err)
	}
	var many []*client.Fact // too many to share a message
	for range 20 {
		many = append(many, loan())
	}
	more, err := c.AppendBatch(t.Context(), many)
	if err != nil {
		t.Fatal(err)
	}
	receipts = append(append(receipts, receipt), more...)

	expectRemainders := func(want string) {
		t.Helper()
		for _, payloads := range []bool{true, false} {
			entries := readAll(t, c, &client.Query{Payloads: payloads})
			if len(entries) != len(receipts) {
				t.Fatalf("%d facts for %d receipts", len(entries), len(receipts))
			}
			for i, e := range entries {
				got, err := c.Remainder(t.Context(), e)
				if string(got) != want || isErased(err) != (want == "") || len(receipts[i].GetRemainderSalt()) != 32 {
					t.Fatalf("fact %d: got %q, %v; want %q", e.GetSeq(), got, err, want)
				}
				if _, err := c.Bytes(t.Context(), e.GetPayload()); isErased(err) == (want == loanPayload) {
					t.Fatalf("the payload of fact %d: %v", e.GetSeq(), err)
				}
			}
		}
	}
	expectRemainders(loanPayload)
	if again := add(t, c, facts[0]); !slices.Equal(again.GetRemainderSalt(), receipts[0].GetRemainderSalt()) {
		t.Errorf("a retry got %v", again)
	}

	readBefore := readAll(t, c, nil)[0]
	erase(t, c, &lacunav1.ErasureRequest{Subject: "Cy Dunn"})
	expectRemainders(loanWithoutCy)
	if got, err := c.Remainder(t.Context(), readBefore); string(got) != loanWithoutCy {
		t.Errorf("for an entry that was read before the erasure: %q, %v", got, err)
	}
	before := size(t, c)
	for _, f := range facts {
		if again := add(t, c, f, client.SignedBy(key)); again.GetErased() == nil || len(again.GetRemainderSalt()) > 0 || size(t, c) != before {
			t.Errorf("a retry got %v", again)
		}
	}

	erase(t, c, &lacunav1.ErasureRequest{Stream: "loan-17"})
	if _, err := c.Remainder(t.Context(), readBefore); !isErased(err) {
		t.Errorf("for a fact that is wholly erased: %v", err)
	}
}

func TestAFactWhoseFieldsCannotBeCutUploadsNothing(t *testing.T) {
	_, c := start(t)
	before := size(t, c)
	large := loan()
	large.Payload = []byte(loanPayload + strings.Repeat(" ", lacunav1.MaxInline))
	cited := loan()
	cited.Payload = nil
	cited.PayloadRef = "sha256:" + strings.Repeat("ab", 32)
	astray := loan()
	astray.Personal[0].Pointer = "/nobody"
	for want, bad := range map[string]*client.Fact{"over 1 MiB": large, "an upload or a digest": cited, "/nobody": astray} {
		withView := proto.CloneOf(bad)
		withView.View = noise(2 << 20)
		for _, facts := range [][]*client.Fact{{bad}, {withView}, {fact("s", string(noise(2<<20))), bad}} {
			_, err := c.AppendBatch(t.Context(), facts)
			refusal, _ := errors.AsType[*client.Error](err)
			if !errors.Is(err, client.ErrInvalid) || !strings.Contains(err.Error(), want) || refusal.Fact != len(facts)-1 {
				t.Errorf("got %v, want %q", err, want)
			}
			if after := size(t, c); after != before {
				t.Fatalf("%s: the ledger grew from %d to %d entries", want, before, after)
			}
		}
	}
}

func TestASubscriberByStreamHearsOfTheErasureThatTookItsName(t *testing.T) {
	_, c := start(t)
	first := add(t, c, fact("user-eve-hart", "x", "Eve Hart"))
	position := &client.Subscription{Filter: &client.Filter{Stream: "user-eve-hart"}}
	catchUp := func() (erased []uint64) {
		for event, err := range c.Subscribe(t.Context(), position) {
			if err != nil || len(event.PartlyErasedSeqs()) > 0 {
				t.Fatal(event, err)
			}
			erased = append(erased, event.ErasedSeqs()...)
			position.From, position.Origin, position.SubjectNumbers = event.Next, event.Origin, event.SubjectNumbers
			if event.CaughtUp {
				break
			}
		}
		return erased
	}
	catchUp()
	erase(t, c, &lacunav1.ErasureRequest{Subject: "Eve Hart"})
	if erased := catchUp(); !slices.Equal(erased, []uint64{first.GetSeq()}) {
		t.Errorf("heard of %v", erased)
	}
	e := readAll(t, c, nil)[0]
	if name := e.GetStreamName(); e.GetStream() != "" || name.GetErased() == nil || !slices.Contains(position.GetSubjectNumbers(), name.GetNumber()) {
		t.Errorf("got %v, and the numbers %v", e, position.GetSubjectNumbers())
	}
}

func TestOtherSpellings(t *testing.T) {
	_, c := start(t)
	for _, name := range []string{"Zo\u00eb Kay", "Zoe\u0308  Kay ", "ZO\u00cb KAY", "Zoe Kay"} {
		add(t, c, fact("s", "x", name))
	}
	for subject, want := range map[string]int{"Zo\u00eb Kay": 1, "zo\u00eb kay": 2, "Ada": 0} {
		got, err := c.OtherSpellings(t.Context(), subject)
		if err != nil || len(got) < want || want < 2 && len(got) != want || want > 0 && !slices.Contains(got, "ZO\u00cb KAY") {
			t.Errorf("%s: got %q, %v", subject, got, err)
		}
	}
}
