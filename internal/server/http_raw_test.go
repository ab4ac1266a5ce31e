package server_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestTheContentOfADamagedEntryIsNotCalledAbsent(t *testing.T) {
	d := servertest.Start(t)
	fact := ledgertest.Fact("s", "x")
	fact.View, fact.Projection, fact.EngineCommit = []byte("v"), []byte("p"), "the-engine"
	batch := batchOf(fact)
	for range 300 { // a start checks the last entries, and would refuse
		batch.Facts = append(batch.Facts, ledgertest.Fact("s", "y"))
	}
	sure(d.Ledger().Append(t.Context(), batch))
	d.Stop()
	path := filepath.Join(d.Dir.TenantDir(datadir.DefaultTenant), "chain.db")
	succeed(t, os.WriteFile(path, bytes.ReplaceAll(sure(os.ReadFile(path)), []byte("the-engine"), []byte("the-forger")), 0o600))
	d.Damaged = true
	d.Restart()
	for _, part := range []string{"payload", "view", "projection"} {
		wantText(t, httpAs(t, d, d.AdminToken).do("GET", "entries/1/"+part, "").body, "damaged")
	}
}

func TestASecondActorIsRefusedAndNotDropped(t *testing.T) {
	d := servertest.Start(t)
	caller := httpAs(t, d, d.AdminToken)
	request := caller.request("POST", "facts/raw?stream=s&type=t", strings.NewReader("x"), "Lacuna-Actor", "Ada", "Lacuna-Actor", "Bob")
	response, err := caller.client.Do(request)
	succeed(t, err)
	succeed(t, response.Body.Close())
	if response.StatusCode != http.StatusBadRequest {
		t.Errorf("got %s", response.Status)
	}
}
