package ledger_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A batch is held only against the erasures after the size that it saw, so it must not find their names from then on.
func TestNoNameIsFoundOnceItsErasureIsVisible(t *testing.T) {
	l := ledgertest.New(t)
	var batch []*lacunav1.NewFact
	for i := range 10_000 { // so many that hiding them takes a while
		batch = append(batch, fact("s", "x", fmt.Sprint("person ", i)))
	}
	order := plan(l, ledgertest.Append(t, l, batch...)...)
	found := make(chan bool)
	go func(before chain.Seq) {
		for l.Size() == before {
		}
		_, known := l.Name("person 9999")
		found <- known
	}(l.Size())
	seq := must(l.Order(ctx, tester, order))
	if <-found {
		t.Error("a new fact could cite the name")
	}
	complete(t, l, seq)
}

func TestACancellationThatWasInDoubtShredsWhenItIsRepeated(t *testing.T) {
	var failing atomic.Bool
	o := ledgertest.Options(t)
	o.Disk.Intercept = func(op durable.Op, do func() error) error {
		if failing.Load() && op.Action == durable.Sync && strings.HasPrefix(filepath.Base(op.Path), "journal") {
			return syscall.EIO
		}
		return do()
	}
	l := ledgertest.Open(t, o)
	if err := l.ExpireUploads(ctx); err != nil { // so that the next look is an hour away
		t.Fatal(err)
	}
	claim := upload(l, false, time.Hour, noise(100))
	ref, _, _ := l.Past().Claimed(claim)
	failing.Store(true)
	if _, err := l.CancelUpload(ctx, tester, claim); !errors.Is(err, fault.ErrUnavailable) {
		t.Fatal(err)
	}
	failing.Store(false)
	ledgertest.Append(t, l, fact("s", "x")) // the expiry lands first
	if _, err := l.CancelUpload(ctx, tester, claim); err != nil || l.Blobs().HasSecret(ref.Number) {
		t.Errorf("the second call gave %v, and the secret is there: %v", err, l.Blobs().HasSecret(ref.Number))
	}
}

func TestADamagedPartOfAnErasureSparesNoOtherPart(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	seqs := ledgertest.Append(t, l, repeated(10_000, "s")...)
	erasure := must(l.Order(ctx, tester, plan(l, seqs...)))
	part := slices.Clone(must(l.Stored(erasure + 1)).Encoded)
	ledgertest.Append(t, l, repeated(40, "s")...)
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	flipInEntry(t, o, must(os.ReadFile(filepath.Join(o.Dir, "chain.db"))), part, len(part)-1)
	l = must(ledger.Open(o))
	defer l.Close()
	if err := l.Shred(ctx, erasure); !errors.Is(err, fault.ErrDamaged) {
		t.Errorf("shredding gave %v", err)
	}
	for _, seq := range []chain.Seq{seqs[0], seqs[len(seqs)-1]} {
		if l.Blobs().HasSecret(must(l.Entry(seq)).Fact.Payload.Number) {
			t.Errorf("fact %d has its secret", seq)
		}
	}
}
