package ledger_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func TestFoldersThatAreNotAPairAreRefusedUntouched(t *testing.T) {
	o, foreign := ledgertest.Options(t), ledgertest.Options(t)
	ledgertest.Close(t, must(ledger.Open(foreign)))
	l := must(ledger.Open(o))
	ledgertest.Append(t, l, fact("s", "first", "name"))
	ledgertest.Close(t, l)
	stopped := copyOf(t, o)
	l = must(ledger.Open(o))
	ledgertest.Append(t, l, fact("s", "second"))
	flush(t, l)
	running := copyOf(t, o)
	ledgertest.Append(t, l, fact("s", "third"))
	flush(t, l)
	killed := copyOf(t, o)
	ledgertest.Close(t, l)

	for name, mixed := range map[string]ledger.Options{
		"old data":                   {Dir: stopped.Dir, KeysDir: o.KeysDir},
		"old data of the same lease": {Dir: running.Dir, KeysDir: killed.KeysDir},
		"old keys":                   {Dir: o.Dir, KeysDir: stopped.KeysDir},
		"another ledger's keys":      {Dir: o.Dir, KeysDir: foreign.KeysDir},
		"an empty keys volume":       {Dir: o.Dir, KeysDir: t.TempDir()},
		"no keys volume":             {Dir: o.Dir, KeysDir: filepath.Join(t.TempDir(), "absent")},
		"an empty data volume":       {Dir: t.TempDir(), KeysDir: o.KeysDir},
		"new data, unused keys":      {Dir: t.TempDir(), KeysDir: foreign.KeysDir},
	} {
		before := contents(mixed.Dir, mixed.KeysDir)
		_, err := ledger.Open(mixed)
		if !errors.Is(err, blobstore.ErrMismatch) {
			t.Errorf("%s: got %v", name, err)
		}
		if after := contents(mixed.Dir, mixed.KeysDir); !maps.Equal(before, after) {
			t.Errorf("%s: %d files became %d others", name, len(before), len(after))
		}
	}
	if got := payload(ledgertest.Open(t, o), 3); string(got.GetData()) != "third" {
		t.Errorf("afterwards the true pair reads %v", got)
	}
}

func TestOlderKeysDoNotBringAnErasedSecretBack(t *testing.T) {
	o := ledgertest.Options(t)
	l := ledgertest.Open(t, o)
	ledgertest.Append(t, l, fact("s", "1"), fact("s", "2"), fact("s", "3"))
	flush(t, l)
	old := copyOf(t, o)
	erase(t, l, 1)
	erase(t, l, 2)
	flush(t, l)
	mixed := copyOf(t, o)
	mixed.KeysDir = old.KeysDir

	files := must(ledger.Inspect(mixed.Dir, mixed.KeysDir))
	findings := ledgertest.Findings(t, files.Source())
	if err := files.Close(); err != nil || len(findings) != 2 || findings[0].Damage != chain.DamageSecret {
		t.Errorf("offline, the secrets are reported as %v, %v", findings, err)
	}
	reopened := ledgertest.Open(t, mixed)
	hasSecret := func(seq chain.Seq) bool { return reopened.Blobs().HasSecret(must(l.Entry(seq)).Fact.Payload.Number) }
	if hasSecret(1) || hasSecret(2) || !hasSecret(3) {
		t.Error("opening did not destroy exactly the erased secrets")
	}
}

func TestASecondProcessIsRefused(t *testing.T) {
	o := ledgertest.Options(t)
	ledgertest.Open(t, o)
	_, again := ledger.Open(o)
	_, offline := ledger.Inspect(o.Dir, o.KeysDir)
	_, sameKeys := ledger.Open(ledger.Options{Dir: copyOf(t, o).Dir, KeysDir: o.KeysDir})
	for _, err := range []error{again, offline, sameKeys} {
		if !errors.Is(err, durable.ErrLocked) {
			t.Errorf("got %v", err)
		}
	}
}

// takeTableAndRoot gives a ledger the page keys and the signing key of another.
func takeTableAndRoot(o, other ledger.Options) {
	for _, path := range must(filepath.Glob(filepath.Join(other.KeysDir, "[tr]*"))) {
		must(0, os.WriteFile(filepath.Join(o.KeysDir, filepath.Base(path)), must(os.ReadFile(path)), 0o600))
	}
}

func TestAnotherSigningKeyIsRefused(t *testing.T) {
	o, other := ledgertest.Options(t), ledgertest.Options(t)
	ledgertest.Close(t, must(ledger.Open(o)))
	ledgertest.Close(t, must(ledger.Open(other)))
	takeTableAndRoot(o, other)
	if _, err := ledger.Open(o); err == nil || !strings.Contains(err.Error(), "signing key") {
		t.Errorf("got %v", err)
	}
}

func TestEveryEntryProvesAtEverySize(t *testing.T) {
	l := ledgertest.New(t)
	for size := chain.Seq(2); size <= 70; size++ {
		ledgertest.Append(t, l, fact("s", ""))
		if size%23 == 0 {
			flush(t, l) // so that proofs span bbolt and the tail
		}
		signed, _, err := l.Checkpoint()
		if err != nil {
			t.Fatal(err)
		}
		root := must(chain.OpenCheckpoint(signed, l.Key())).Root
		for seq := range int64(size) {
			leaf := tlog.RecordHash(must(l.Stored(chain.Seq(seq))).Encoded)
			if err := tlog.CheckRecord(must(tlog.ProveRecord(int64(size), seq, l)), int64(size), root, seq, leaf); err != nil {
				t.Fatalf("entry %d of %d: %v", seq, size, err)
			}
		}
	}
}
