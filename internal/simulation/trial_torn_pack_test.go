package simulation

import (
	"os"
	"path/filepath"
	"testing"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A restore skips billions of blob numbers, so nothing may count through them all.
func TestARestoredLedgerReclaimsAPackWithATornEnd(t *testing.T) {
	err := simulate(t, 1, func(w *world) {
		tr := newTrial(w, map[string]int{})
		defer tr.shutDown(kill)
		tr.boot()
		f, request := tr.invent(4 * large)
		tr.submit([]*personalFact{f}, []*lacunav1.NewFact{request})
		tr.takeSnapshot()
		tr.shutDown(stop)
		tr.must(tr.restoreBackup(tr.backups[0]))
		tr.appendFacts()
		tr.shutDown(stop)

		path := filepath.Join(tr.options().Dir, "blobs", "00000001.pack")
		pack, err := os.ReadFile(path)
		tr.must(err)
		tr.must(os.WriteFile(path, append(pack, "torn"...), 0o600))
		tr.boot()
		tr.erase(&lacunav1.ErasureRequest{Facts: []uint64{uint64(f.seq)}}, func(other *personalFact) bool { return other == f })
		tr.ask()
		tr.require(len(pack) > 4*large, "the fact is in another pack")
		_, err = os.Stat(path)
		tr.require(os.IsNotExist(err), "the pack was not reclaimed: %v", err)
	})
	if err != nil {
		t.Fatal(err)
	}
}
