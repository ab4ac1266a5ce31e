package console_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// fill appends over 25 days, so that a ledger of any size
// spans the chart. Each stream and each subject has 25.
func fill(b *testing.B, d *servertest.Daemon, wait func(time.Duration), facts int) {
	ledger, batch := d.Ledger(), facts/100
	for first := 0; first < facts; first += batch {
		request := new(lacunav1.AppendRequest)
		for i := first; i < first+batch; i++ {
			n := i % (facts / 25)
			request.Facts = append(request.Facts, loan(fmt.Sprint("loan/", n), fmt.Sprint("person ", n)))
		}
		if _, err := ledger.Append(b.Context(), request); err != nil {
			b.Fatal(err)
		}
		wait(6 * time.Hour)
	}
}

func BenchmarkPages(b *testing.B) {
	for _, facts := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprint("facts=", facts), func(b *testing.B) {
			d, wait := startWithClock(b)
			fill(b, d, wait, facts)
			d.Restart() // so that nothing is timed beside the applier
			officer, outsider := signInAs(b, d, compliance), signInAs(b, d, auditor)
			officer.post("/console/holds", "kind", "subject", "text", "person 1", "reason", "dispute")
			officer.post("/console/retention", "policy", "p", "type", "invoice", "rule", "keep", "days", "1")
			fact := fmt.Sprint("/console/entries/", facts/2)
			for _, page := range []struct {
				name, path string
				by         *browser
			}{
				{"overview", "/console/", officer},
				{"subject", officer.post("/console/search", "kind", "subject", "text", "person 2").path, officer},
				{"plan", officer.plan("subject", "person 2", "cascade", "on").path, officer},
				{"certificate", officer.confirm(officer.plan("subject", "person 3")).says("25 facts").path, officer},
				{"entries", "/console/entries", officer},
				{"timeline", fact + "/stream", officer},
				{"fact", fact, officer},
				{"view", fact + "/view", officer},
				{"proof", fact + "/proof", officer},
				{"erasures", "/console/erasures", officer},
				{"holds", "/console/holds", officer},
				{"retention", "/console/retention", officer},
				{"verification", "/console/verification", officer},
				{"outlines", "/console/entries", outsider},
			} {
				b.Run(page.name, func(b *testing.B) {
					for b.Loop() {
						page.by.get(page.path).is(http.StatusOK)
					}
				})
			}
		})
	}
}
