// Package ledgertest opens ledgers for tests, and deep-verifies each at the end.
package ledgertest

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Tester is the principal of the entries that tests append.
var Tester = chain.Principal{Name: "tester", Source: entryv1.Source_SOURCE_TOKEN}

// Options returns the options of a new ledger in a temporary folder.
func Options(t testing.TB) ledger.Options {
	dir := t.TempDir()
	return ledger.Options{Dir: filepath.Join(dir, "data"), KeysDir: filepath.Join(dir, "keys"), Tenant: "test"}
}

// New opens a new ledger, which is verified and closed when the test ends.
func New(t testing.TB) *ledger.Ledger { return Open(t, Options(t)) }

// Open opens a ledger, which is verified and closed when the test ends.
func Open(t testing.TB, o ledger.Options) *ledger.Ledger {
	t.Helper()
	l, err := ledger.Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { Close(t, l) })
	return l
}

// Close verifies a ledger that did not come from Open, and closes it.
func Close(t testing.TB, l *ledger.Ledger) {
	t.Helper()
	Verify(t, l)
	if err := l.Close(); err != nil {
		t.Error(err)
	}
}

// Verify fails the test if a deep verification finds anything.
func Verify(t testing.TB, l *ledger.Ledger) {
	t.Helper()
	source, err := l.Source()
	if err != nil {
		t.Fatal(err)
	}
	for _, finding := range Findings(t, source) {
		t.Error(finding)
	}
}

// Findings returns what a deep verification finds.
func Findings(t testing.TB, source audit.Source) (findings []chain.Finding) {
	t.Helper()
	report := func(f chain.Finding) { findings = append(findings, f) }
	if _, err := source.VerifyDeep(context.Background(), chain.Verifier{Report: report}); err != nil {
		t.Fatal(err)
	}
	return findings
}

// Append appends one batch, and returns the seq of each fact.
func Append(t testing.TB, l *ledger.Ledger, facts ...*lacunav1.NewFact) []chain.Seq {
	t.Helper()
	receipts, err := l.Append(context.Background(), Tester, facts)
	if err != nil {
		t.Fatal(err)
	}
	seqs := make([]chain.Seq, len(receipts))
	for i, receipt := range receipts {
		seqs[i] = chain.Seq(receipt.GetSeq())
	}
	return seqs
}

// Fact returns a fact of type "noted".
func Fact(stream, payload string, subjects ...string) *lacunav1.NewFact {
	return &lacunav1.NewFact{Stream: stream, Type: "noted", Payload: []byte(payload), Subjects: subjects}
}
