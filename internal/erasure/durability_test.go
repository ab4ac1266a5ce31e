package erasure_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestErasingASubjectAgainFailsWhileTheFirstOrderIsNotDurable(t *testing.T) {
	var failing atomic.Bool
	o := ledgertest.Options(t)
	o.Disk.Intercept = func(op durable.Op, do func() error) error {
		if failing.Load() && strings.Contains(op.Path, "journal") {
			return syscall.EIO
		}
		return do()
	}
	b := &bench{t: t, l: ledgertest.Open(t, o)}
	b.Eraser = erasure.Start(b.l.State, b.l.Writer, erasure.Options{})
	t.Cleanup(b.Close)
	seq := b.add(fact("s", "p", "ada"))[0]

	failing.Store(true)
	for range 2 {
		if resp, err := b.try(&request{Subject: "ada"}, ""); !errors.Is(err, fault.ErrUnavailable) {
			t.Errorf("the fact still reads as %q, and its erasure returned %v, %v", b.get(seq).GetPayload().GetData(), resp, err)
		}
	}
	failing.Store(false)
	b.add(fact("s", "after the repair"))
	b.erase(&request{Facts: []uint64{seq}})
}
