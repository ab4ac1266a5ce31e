package erasure_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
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

func TestAFactIsNotCompleteWhileAnEarlierErasureHasNotShreddedAPieceOfIt(t *testing.T) {
	for piece, earlier := range map[string]func(*chain.Entry) *request{
		"a part": func(*chain.Entry) *request { return &request{Subject: zoe} },
		"a view": func(e *chain.Entry) *request { return &request{Blob: e.Fact.View.Claim[:]} },
	} {
		t.Run(piece, func(t *testing.T) {
			var failing atomic.Bool
			o := ledgertest.Options(t)
			o.Disk.Intercept = func(op durable.Op, do func() error) error {
				if failing.Load() && strings.Contains(op.Path, "keyring") {
					return syscall.EIO
				}
				return do()
			}
			b := &bench{t: t, l: ledgertest.Open(t, o)}
			b.Eraser = erasure.Start(b.l.State, b.l.Writer, erasure.Options{Retry: time.Hour})
			t.Cleanup(b.Close)
			form := b.upload(true, []byte("form"))
			seq := b.add(with(loan(`"Zoë"`, "1"), func(f *lacunav1.NewFact) { f.ViewRef = ref(form) }))[0]
			e := must(b.l.Entry(chain.Seq(seq)))

			failing.Store(true)
			if _, err := b.try(earlier(e), ""); !errors.Is(err, fault.ErrUnavailable) {
				t.Fatalf("the first erasure ended with %v", err)
			}
			failing.Store(false)
			if resp := b.erase(&request{Facts: []uint64{seq}}); !resp.GetErasure().GetComplete() {
				t.Fatalf("got %v", resp)
			}
			for _, blob := range []chain.BlobRef{e.Fact.View, e.Fact.Parts[0].Blob, e.Fact.Parts[1].Blob} {
				if b.l.Blobs().HasSecret(blob.Number) {
					t.Errorf("the fact's erasure is complete, and blob %d has its secret", blob.Number)
				}
			}
		})
	}
}
