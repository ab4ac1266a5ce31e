package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"strings"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func Example() {
	addr, token, stop := exampleDaemon()
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(addr, client.Options{Token: token})
	check(err)
	defer c.Close()

	receipt, err := c.Append(ctx, &client.Fact{
		Stream: "loan-17", Type: "loan.requested",
		Subjects: []string{"Ada Byron"}, Payload: []byte(`{"amount": 120}`),
	})
	check(err)
	fmt.Println("revision", receipt.Revision)

	for entry, err := range c.Read(ctx, &client.Query{Filter: &client.Filter{Stream: "loan-17"}, Payloads: true}) {
		check(err)
		payload, err := c.Bytes(ctx, entry.Payload)
		check(err)
		fmt.Printf("%s %s\n", entry.Type, payload)
	}
	// Output:
	// revision 1
	// loan.requested {"amount": 120}
}

// Of two writers who decided from the same revision, one is refused.
func ExampleRevisionError() {
	ctx := context.Background()
	c, stop := exampleClient()
	defer stop()

	for _, guest := range []string{"Ada", "Charles"} {
		_, err := c.Append(ctx, &client.Fact{Stream: "seat-4", Type: "seat.booked", Subjects: []string{guest}, ExpectedRevision: new(uint64(0))})
		if stale, ok := errors.AsType[*client.RevisionError](err); ok {
			fmt.Println(guest, "is too late: the seat is at revision", stale.Actual)
			continue
		}
		check(err)
		fmt.Println(guest, "has the seat")
	}
	// Output:
	// Ada has the seat
	// Charles is too late: the seat is at revision 1
}

// Erasing the guarantor leaves the amount, and a projection takes what is left.
func ExampleClient_Remainder() {
	ctx := context.Background()
	c, stop := exampleClient()
	defer stop()

	_, err := c.Append(ctx, &client.Fact{
		Stream: "loan-17", Type: "loan.guaranteed", Subjects: []string{"Ada Byron"},
		Payload:  []byte(`{"amount": 120, "guarantor": {"name": "Cy Dunn"}}`),
		Personal: []*client.PersonalField{{Subject: "Cy Dunn", Pointer: "/guarantor"}},
	})
	check(err)

	loans := map[uint64]string{}
	take := func(entry *client.Entry) {
		text, err := c.Remainder(ctx, entry)
		if _, erased := errors.AsType[*client.ErasedError](err); !erased {
			check(err)
			loans[entry.Seq] = string(text)
		}
		fmt.Println(loans)
	}
	for event, err := range c.Subscribe(ctx, &client.Subscription{Filter: &client.Filter{Stream: "loan-17"}, Payloads: true}) {
		check(err)
		if event.Entry.GetPayload() != nil {
			take(event.Entry)
		}
		for _, seq := range event.ErasedSeqs() {
			delete(loans, seq)
		}
		for _, seq := range event.PartlyErasedSeqs() {
			entry, err := c.GetUnder(ctx, event.Origin, seq, client.WithPayload)
			check(err)
			take(entry)
			return // a real projection goes on
		}
		if event.CaughtUp {
			_, err := lacunav1.NewComplianceServiceClient(c.Conn()).ErasePayload(ctx, &lacunav1.ErasePayloadRequest{
				Erasure: &lacunav1.ErasureRequest{Subject: "Cy Dunn", Reason: "he asked"},
			})
			check(err)
		}
	}
	// Output:
	// map[1:{"amount": 120, "guarantor": {"name": "Cy Dunn"}}]
	// map[1:{"amount": 120, "guarantor": null}]
}

// A page that thousands are shown is stored once.
func ExampleClient_Upload() {
	ctx := context.Background()
	c, stop := exampleClient()
	defer stop()

	terms, err := c.Upload(ctx, strings.NewReader("<h1>Terms</h1>"), client.UploadOptions{Shared: true})
	check(err)
	receipt, err := c.Append(ctx, &client.Fact{Stream: "account-9", Type: "terms.accepted", ViewRef: terms.Ref})
	check(err)

	entry, err := c.GetUnder(ctx, receipt.Origin, receipt.Seq, client.WithContext)
	check(err)
	fmt.Printf("%s\n", entry.View.Data)
	// Output: <h1>Terms</h1>
}

// A projection keys what it holds by seq, so that it can forget what the ledger forgets,
// by an erasure or in a restore.
func ExampleClient_Subscribe() {
	ctx := context.Background()
	c, stop := exampleClient()
	defer stop()
	for _, name := range []string{"Ada", "Charles"} {
		_, err := c.Append(ctx, &client.Fact{Stream: "notes", Type: "noted", Subjects: []string{name}, Payload: []byte("about " + name)})
		check(err)
	}

	notes := map[uint64]string{}
	position := &client.Subscription{Filter: &client.Filter{Type: "noted"}, Payloads: true}
	var catchUp func()
	catchUp = func() {
		for event, err := range c.Subscribe(ctx, position) {
			if restored, ok := errors.AsType[*client.RestoredError](err); ok {
				maps.DeleteFunc(notes, func(seq uint64, _ string) bool { return seq >= restored.Resume })
				position.From, position.Origin = restored.Resume, restored.Origin
				catchUp()
				return
			}
			check(err)
			for _, seq := range event.ErasedSeqs() {
				delete(notes, seq)
			}
			if payload := event.Entry.GetPayload(); payload != nil {
				text, err := c.Bytes(ctx, payload)
				if _, erased := errors.AsType[*client.ErasedError](err); !erased {
					check(err)
					notes[event.Entry.Seq] = string(text)
				}
			}
			// A real projection stores these in the same transaction as its change, and never leaves the loop.
			position.From, position.Origin, position.SubjectNumbers = event.Next, event.Origin, event.SubjectNumbers
			if event.CaughtUp {
				return
			}
		}
	}
	catchUp()
	fmt.Println(notes)

	_, err := lacunav1.NewComplianceServiceClient(c.Conn()).ErasePayload(ctx, &lacunav1.ErasePayloadRequest{
		Erasure: &lacunav1.ErasureRequest{Subject: "Ada", Reason: "she asked"},
	})
	check(err)
	catchUp()
	fmt.Println(notes)
	// Output:
	// map[1:about Ada 2:about Charles]
	// map[2:about Charles]
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
