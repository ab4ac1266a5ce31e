package tenant

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestOnlyALaterPassThatFinishesClearsFindings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "verification.json")
	r := loadVerifications(durable.Disk{}, path)
	want := func(when string, count uint64) {
		t.Helper()
		if got := loadVerifications(durable.Disk{}, path).outcome().GetFindingCount(); got != count {
			t.Errorf("%s there are %d findings, want %d", when, got, count)
		}
	}
	slow := r.begin()
	quick := r.begin()
	r.found(&lacunav1.Verification{FindingCount: 2})
	want("while a pass is under way", 2)
	r.finished(quick, &lacunav1.Verification{FindingCount: 2})
	r.finished(slow, new(lacunav1.Verification))
	want("after a pass that began before the damage", 2)

	r.begin()
	r.found(&lacunav1.Verification{FindingCount: 1})
	r.brokeOff(errors.New("the tier is out of reach"))
	want("after a pass that broke off", 2)

	r.finished(r.begin(), new(lacunav1.Verification))
	want("after a clean pass", 0)
}
