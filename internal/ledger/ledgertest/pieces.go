package ledgertest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// ErasePart erases one part of a fact, by its index, and leaves its subject's name alive.
// A shared view survives, so an earlier fact must cite it.
func ErasePart(t testing.TB, l *ledger.Ledger, seq chain.Seq, part int) {
	t.Helper()
	past := l.Past()
	e, err := l.Entry(seq)
	if err != nil {
		t.Fatal(err)
	}
	footprint := e.Footprint()
	erased := &entryv1.Erased{Seq: uint64(seq), Partly: true}
	for _, id := range footprint.Taken([]chain.BlobNumber{footprint.Parts[part].Blob}, past.Shredded) {
		erased.Blobs = append(erased.Blobs, id.Proto())
	}
	erasure := &entryv1.Erasure{Target: entryv1.Target_TARGET_SUBJECT, DecidedBy: Tester.Proto(), Entries: []*entryv1.Erased{erased}}
	order := records.Order{Erasure: erasure, Basis: past}
	if view := e.Fact.View; view.Sharing == chain.SharedContent {
		erasure.Surviving = []uint64{uint64(view.Number)}
		order.Keepers = slices.Collect(past.Citing(view))[:1]
	}
	by, err := l.Order(t.Context(), Tester, order)
	if err != nil {
		t.Fatal(err)
	}
	if err := l.Shred(t.Context(), by); err != nil {
		t.Fatal(err)
	}
	completion := &entryv1.Record{Kind: &entryv1.Record_Completion{Completion: &entryv1.Completion{Erasure: uint64(by)}}}
	if _, err := l.Record(t.Context(), Tester, records.Draft{Record: completion}); err != nil {
		t.Fatal(err)
	}
}

// WithDamagedSecret runs a test on a ledger that was closed, while the secret of one of its first blobs has a flipped byte.
func WithDamagedSecret(t testing.TB, o ledger.Options, blob chain.BlobNumber, test func(*ledger.Ledger)) {
	t.Helper()
	const secretSize = 32
	flip := func() {
		path := filepath.Join(o.KeysDir, "keyring.000000")
		secrets, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		secrets[secretSize*blob] ^= 1
		if err := os.WriteFile(path, secrets, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	flip()
	defer flip()
	l, err := ledger.Open(o)
	if err != nil {
		t.Fatal(err)
	}
	test(l)
	if err := l.Close(); err != nil {
		t.Error(err)
	}
}
