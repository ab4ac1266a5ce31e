package console_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestDamagedEntriesTakeNoListAway(t *testing.T) {
	d, wait := startWithClock(t)
	token := d.Token(compliance)
	for n := range 60 {
		fact := loan("loan/1", "ada")
		// A ledger whose last entries are damaged does not open.
		if n%3 == 0 && n < 36 {
			fact.EngineCommit = "the-commit"
		}
		record(t, d, fact)
		wait(time.Hour)
	}
	d.Stop()
	path := filepath.Join(d.Dir.TenantDir("default"), "chain.db")
	chain, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, bytes.ReplaceAll(chain, []byte("the-commit"), []byte("the-comm1t")), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	d.Damaged = true
	d.Restart()

	b := signIn(t, d, token)
	b.get("/console/").says("Facts retained", "part of the ledger could not be read")
	b.get("/console/entries?from=24").is(http.StatusOK).says("#2 Damaged", "#3 loan.approved")
	b.post("/console/search", "kind", "stream", "text", "loan/1").is(http.StatusOK).says("#2 Damaged", "#3 loan.approved")
	b.get("/console/entries/3/stream?known=2026-03-02T15:00").is(http.StatusOK).lacks("No fact fits")
	b.post("/console/search", "kind", "subject", "text", "ada").is(http.StatusOK).says("12 entries fail their check", "48 facts")
	b.post("/console/search", "kind", "text", "text", "payload").is(http.StatusOK).says("not complete")
	b.post("/console/holds", "kind", "stream", "text", "loan/1", "reason", "dispute").says("is in place")
	b.plan("subject", "ada", "skip_held", "on").is(http.StatusOK).says("12 damaged entries could not be searched")
	verified(b).says("problems found")
	b.get("/console/entries/2").says("The ledger is damaged", "damaged or was altered")
	b.get("/console/entries/3").says("private payload").lacks("Do not rely")
}

func TestEveryPageOpensAfterARestore(t *testing.T) {
	d := servertest.StartBackedUp(t)
	record(t, d.Daemon, loan("loan/1", "ada"), loan("loan/2", "bob"))
	d.TakeSnapshot()
	b := signIn(t, d.Daemon, d.AdminToken)
	lost := fmt.Sprint("/console/entries/", record(t, d.Daemon, loan("loan/3", "eve")), "?origin=", b.get("/console/").field("origin"))
	b.post(b.post("/console/holds", "kind", "subject", "text", "ada", "reason", "settled soon").path+"/release", "release_reason", "settled")
	b.post("/console/holds", "kind", "subject", "text", "ada", "reason", "dispute")
	b.post("/console/retention", "policy", "tax", "type", "invoice", "rule", "keep", "days", "9")
	b.confirm(b.plan("subject", "bob")).says("The erasure is complete")
	d.LoseAndRestore()

	b = signIn(t, d.Daemon, d.AdminToken)
	b.get(lost).says("was restored")
	b.get("/console/holds").says("dispute", "Repeated by a restore")
	b.post("/console/search", "kind", "subject", "text", "ada").says("keeps 1 fact", "The record of reads has a gap")
	b.post("/console/search", "kind", "subject", "text", "case 7").says("Erasure #")
	b.crawl()
}
