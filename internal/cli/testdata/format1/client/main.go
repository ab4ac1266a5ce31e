// This program is built against the client of release 0.1, and follows that release's manual.
//
//	append STREAM SUBJECT PAYLOAD   prints the receipt
//	read STREAM                     prints each fact
//	project FILE STREAM             brings a projection up to date, and prints it; "" is every stream
//	follow FILE STREAM              goes on from there until an erasure comes
//	await FILE                      returns once a projection exists
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/client"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	token := strings.TrimSpace(string(must(os.ReadFile("lacuna-data/admin.token"))))
	c := must(client.Dial(os.Getenv("ADDR"), client.Options{Token: token}))
	switch args := os.Args[2:]; os.Args[1] {
	case "append":
		fact := &client.Fact{Stream: args[0], Type: "noted", Subjects: []string{args[1]}, Payload: []byte(args[2])}
		receipt := must(c.Append(ctx, fact, client.WithProof()))
		fmt.Printf("seq %d, revision %d\n", receipt.GetSeq(), receipt.GetRevision())
	case "read":
		for e, err := range c.Read(ctx, &client.Query{Filter: &client.Filter{Stream: args[0]}, Payloads: true}) {
			check(err)
			payload, err := c.Bytes(ctx, e.GetPayload())
			if _, erased := errors.AsType[*client.ErasedError](err); erased && e.GetErased() != nil {
				payload, err = []byte("erased"), nil
			}
			check(err)
			fmt.Printf("%d %s %s\n", e.GetSeq(), e.GetStream(), payload)
		}
	case "project", "follow":
		project(ctx, c, args[0], args[1], os.Args[1] == "follow")
	case "await":
		for _, err := os.Stat(args[0]); err != nil; _, err = os.Stat(args[0]) {
			check(ctx.Err())
			time.Sleep(10 * time.Millisecond)
		}
	}
}

type projection struct {
	Rows           map[uint64]string
	Next           uint64
	SubjectNumbers []uint64
}

func project(ctx context.Context, c *client.Client, path, stream string, untilErasure bool) {
	p := projection{Rows: map[uint64]string{}}
	if stored, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		check(errors.Join(err, json.Unmarshal(stored, &p)))
	}
	from := &client.Subscription{Filter: &client.Filter{Stream: stream}, From: p.Next, SubjectNumbers: p.SubjectNumbers, Payloads: true}
	for event, err := range c.Subscribe(ctx, from) {
		check(err)
		if e := event.Entry; e != nil && e.GetRecord() == nil && e.GetErased() == nil {
			p.Rows[e.GetSeq()] = string(must(c.Bytes(ctx, e.GetPayload())))
		}
		for _, seq := range event.ErasedSeqs() {
			delete(p.Rows, seq)
		}
		p.Next, p.SubjectNumbers = event.Next, event.SubjectNumbers
		if event.CaughtUp {
			check(os.WriteFile(path, must(json.Marshal(p)), 0o600))
		}
		if untilErasure && len(event.ErasedSeqs()) > 0 || !untilErasure && event.CaughtUp {
			break
		}
	}
	fmt.Println(p.Rows)
}
