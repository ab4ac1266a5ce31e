package tiles_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	objects "github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/tiles"
)

func TestALongerHistoryIsNotPublishedOverAnother(t *testing.T) {
	original, copied := ledgertest.Options(t), ledgertest.Options(t)
	l, err := ledger.Open(original)
	if err != nil {
		t.Fatal(err)
	}
	ledgertest.Close(t, l)
	for from, to := range map[string]string{original.Dir: copied.Dir, original.KeysDir: copied.KeysDir} {
		if err := os.CopyFS(to, os.DirFS(from)); err != nil {
			t.Fatal(err)
		}
	}
	to := objects.Folder{Dir: t.TempDir()}
	publish := func(l *ledger.Ledger, payload string) error {
		ledgertest.Append(t, l, ledgertest.Fact("s", payload))
		signed, _, err := l.Checkpoint()
		if err != nil {
			t.Fatal(err)
		}
		return tiles.Publish(t.Context(), l, to, signed)
	}
	if err := publish(ledgertest.Open(t, copied), "one history"); err != nil {
		t.Fatal(err)
	}
	l = ledgertest.Open(t, original)
	for range 2 { // as long, and then longer
		if err := publish(l, "another"); err == nil || !strings.Contains(err.Error(), "another history") {
			t.Errorf("with %d entries: %v", l.Size(), err)
		}
	}
}

func TestADamagedEntryIsNotPublished(t *testing.T) {
	where := ledgertest.Options(t)
	l, err := ledger.Open(where)
	if err != nil {
		t.Fatal(err)
	}
	marked := ledgertest.Fact("s", "x")
	marked.Type = "the-type"
	ledgertest.Append(t, l, marked)
	for range 40 {
		ledgertest.Append(t, l, ledgertest.Fact("filler", "x"))
	}
	ledgertest.Close(t, l)
	path := filepath.Join(where.Dir, "chain.db")
	stored, err := os.ReadFile(path)
	if err := errors.Join(err, os.WriteFile(path, bytes.ReplaceAll(stored, []byte("the-type"), []byte("the-hype")), 0o600)); err != nil {
		t.Fatal(err)
	}
	if l, err = ledger.Open(where); err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	signed, _, err := l.Checkpoint()
	if err := errors.Join(err, tiles.Publish(t.Context(), l, objects.Folder{Dir: t.TempDir()}, signed)); !errors.Is(err, fault.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}
