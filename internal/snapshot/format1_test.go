package snapshot_test

import (
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
)

// Of two restores of a ledger of format 1, one has a stream as text, and the other begins it under a sealed name.
func TestAHoldCoversAStreamThatIsTextInOneEraAndSealedInAnother(t *testing.T) {
	dir := t.TempDir()
	must(ledgertest.UnpackKilled(durable.Disk{}, dir))
	source := restore.Source{Store: filepath.Join(dir, "store")}
	keeper := snapshot.Options{Store: source.Store}
	text, _ := restoreSite(t, source, restore.Options{Snapshot: ledgertest.KilledLate, Drill: true}, keeper)
	sealed, _ := restoreSite(t, source, restore.Options{Snapshot: ledgertest.KilledEarly, Drill: true}, keeper)
	facts := map[string][]chain.Seq{}
	asSealed := []chain.Seq{sealed.add("loan-3"), sealed.add("loan-4")}
	facts[sealed.snapshot().ID] = asSealed
	facts[text.snapshot().ID] = []chain.Seq{6, 7}
	text.holdNames(records.Hold{Streams: []string{"loan-3"}})
	sealed.holdNames(records.Hold{Streams: []string{"loan-4"}})
	check(text.Follow(ctx))
	check(sealed.Follow(ctx))

	for id, seqs := range facts {
		r, _ := restoreSite(t, source, restore.Options{Snapshot: id, Drill: true}, snapshot.Options{})
		for i, stream := range []string{"loan-3", "loan-4"} {
			next := must(r.Entry(r.add(stream)))
			if !r.isHeld(seqs[i]) || !r.isHeld(next.Seq) || next.Fact.Revision != 2 {
				t.Errorf("in %s, %s is not held, or goes on with revision %d", id, stream, next.Fact.Revision)
			}
		}
	}
}
