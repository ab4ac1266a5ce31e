package search_test

import (
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/search"
)

func BenchmarkNoMatch(b *testing.B) {
	const order = `{"id": "7f3a9c21-55d0", "status": "confirmed", "candidate": {"name": "Maria Lindqvist", "city": "Uppsala"},
  "lines": [{"sku": "A-1042", "quantity": 2, "price": 19.95}], "note": "Please leave it with a neighbour if nobody is in"}`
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
