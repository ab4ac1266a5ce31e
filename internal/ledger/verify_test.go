package ledger_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

func stoppedFindings(t *testing.T, o ledger.Options) (findings []chain.Finding) {
	files := must(ledger.Inspect(o.Dir, o.KeysDir))
	defer files.Close()
	summary := must(files.VerifyStopped(t.Context(), chain.Verifier{Report: func(f chain.Finding) { findings = append(findings, f) }}))
	if (summary.Trust == nil) != (len(findings) > 0) {
		t.Errorf("the trust file would move after %v", findings)
	}
	return findings
}

func TestOperatorWhoChangesTheKeys(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	ledgertest.Append(t, l, ledgertest.Fact("loan", "kept"), ledgertest.Fact("loan", "erased"))
	keyring := must(filepath.Glob(filepath.Join(o.KeysDir, "keyring.*")))[0]
	before := must(os.ReadFile(keyring))
	ledgertest.Close(t, l)
	elsewhere := copyOf(t, o)
	for _, c := range []struct {
		o   ledger.Options
		seq chain.Seq
	}{{o, 2}, {elsewhere, 1}} {
		l := must(ledger.Open(c.o))
		erase(t, l, c.seq)
		ledgertest.Close(t, l)
	}
	other := ledgertest.Options(t)
	ledgertest.Close(t, must(ledger.Open(other)))
	read := func(o ledger.Options, name string) []byte { return must(os.ReadFile(filepath.Join(o.KeysDir, name))) }
	withoutBoth, name := read(o, filepath.Base(keyring)), filepath.Base(keyring)
	for i, b := range read(elsewhere, name)[:len(before)] {
		withoutBoth[i] &= b
	}
	putBack := append(before, read(o, name)[len(before):]...)

	for what, c := range map[string]struct {
		file    string
		content []byte
		want    chain.Finding
	}{
		"a secret is destroyed with no erasure": {name, withoutBoth, chain.Finding{Seq: 1, Damage: chain.DamageMissingBlob}},
		"an erased secret is put back":          {name, putBack, chain.Finding{Seq: 3, Damage: chain.DamageSecret}},
		"a copy of the table is cut short":      {"table.1", read(o, "table.1")[:500], chain.Finding{Damage: chain.DamageStore}},
		"the keys are of another ledger":        {"pair", read(other, "pair"), chain.Finding{Damage: chain.DamageStore}},
	} {
		changed := copyOf(t, o)
		must(0, os.WriteFile(filepath.Join(changed.KeysDir, c.file), c.content, 0o600))
		if got := stoppedFindings(t, changed); len(got) != 1 || got[0].Seq != c.want.Seq || got[0].Damage != c.want.Damage {
			t.Errorf("%s: got %v, want %v", what, got, c.want)
		}
	}
	changed := copyOf(t, o)
	takeTableAndRoot(changed, other)
	if got := stoppedFindings(t, changed); len(got) == 0 {
		t.Error("another ledger's table and root went unnoticed")
	}
	if got := stoppedFindings(t, o); len(got) > 0 {
		t.Error(got)
	}
}

func TestOnlyDamageIsAFinding(t *testing.T) {
	o := ledgertest.Options(t)
	ledgertest.Open(t, o)
	_, inUse := ledger.Inspect(o.Dir, o.KeysDir)
	_, gone := ledger.Inspect(t.TempDir(), o.KeysDir)
	denied := errors.Join(&os.PathError{Op: "open", Path: "chain.db", Err: os.ErrPermission})
	for i, err := range []error{gone, inUse, denied, chain.ErrUnsupported} {
		if _, found := ledger.AsFinding(err); found != (i == 0) {
			t.Errorf("%v: a finding is %v", err, found)
		}
	}
}
