package search_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/search"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const order = `{"id": "7f3a9c21-55d0", "status": "confirmed", "candidate": {"name": "Maria Lindqvist", "city": "Uppsala"},
  "lines": [{"sku": "A-1042", "quantity": 2, "price": 19.95}], "note": "Please leave it with a neighbour if nobody is in"}`

func BenchmarkNoMatch(b *testing.B) {
	for _, content := range []struct{ name, text string }{
		{"plain", order},
		{"escaped", strings.Replace(order, "Please", `\"Please\"\n`, 1)},
		{"accented", strings.ReplaceAll(order, "Uppsala", "Västerås")},
	} {
		for _, name := range []string{"Ida Fenn", "Zoë Müller", "ida@example.org"} {
			b.Run(content.name+"/"+name, func(b *testing.B) {
				text := search.Name(name)
				data := []byte(strings.Repeat(content.text, 4))
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					if text.In(data) {
						b.Fatal("it matches")
					}
				}
			})
		}
	}
}

// Find also opens the name of each stream, which Facts does not.
func BenchmarkALedgerWithNoMatch(b *testing.B) {
	const count = 150_000
	for _, perStream := range []int{1, 20} {
		l := ledgertest.New(b)
		var facts []*lacunav1.NewFact
		for i := range count {
			facts = append(facts, ledgertest.Fact(fmt.Sprint("order-", i/perStream), order, fmt.Sprint("customer:", i%1000)))
		}
		for batch := range slices.Chunk(facts, 5000) {
			ledgertest.Append(b, l, batch...)
		}
		b.Run(fmt.Sprint(perStream, "-a-stream/Facts"), func(b *testing.B) {
			for b.Loop() {
				find(b, l, "Ida Fenn")
			}
		})
		b.Run(fmt.Sprint(perStream, "-a-stream/Find"), func(b *testing.B) {
			for b.Loop() {
				ask(b, l, "Ida Fenn")
			}
		})
	}
}
