package snapshot_test

import (
	"os"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestARestoreReportsWhatItCannotRepeat(t *testing.T) {
	s, source := newSite(t)
	s.fill(1, 10, "ada")
	s.snapshot()
	shard := source.Store + "/keys/secrets/00000000"
	before := must(os.ReadFile(shard))

	nameless := s.hold(&lacunav1.PlaceHoldRequest{Subject: "bob"})
	reasonless := s.hold(&lacunav1.PlaceHoldRequest{Subject: "ada"})
	s.release(s.hold(&lacunav1.PlaceHoldRequest{Subject: "cy"}))
	s.hold(&lacunav1.PlaceHoldRequest{Facts: []uint64{uint64(s.fill(1, 10, "dee")[0])}})
	check(s.Follow(ctx))
	check(os.WriteFile(shard, before, 0o600))

	_, restored := restoreSite(t, source, restore.Options{Drill: true}, snapshot.Options{})
	got := restored.Omitted
	if len(got) != 2 || got[0].Seq != chain.Seq(nameless) || !strings.Contains(got[0].Problem, "NOT in force") || got[0].Origin != s.Origin() ||
		got[1].Seq != chain.Seq(reasonless) || !strings.Contains(got[1].Problem, "reason") {
		t.Errorf("omitted: %+v", got)
	}
	if restored.Repeated[chain.KindHold] != 1 || restored.Moot[chain.KindHold] != 1 {
		t.Errorf("repeated %v, and moot are %v", restored.Repeated, restored.Moot)
	}
}
