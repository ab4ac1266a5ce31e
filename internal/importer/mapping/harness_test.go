package mapping

import (
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func withDefaults(o Options) Options {
	if o.Stream+o.StreamFrom == "" {
		o.Stream = "s"
	}
	if o.Type+o.TypeFrom == "" {
		o.Type = "t"
	}
	return o
}

// check makes the first pass over a file.
func check(t *testing.T, o Options, text string) (m *Mapping, facts []*lacunav1.NewFact, err error) {
	t.Helper()
	m, err = New(withDefaults(o))
	if err != nil {
		t.Fatal(err)
	}
	file := rowfile.File{Wanted: m.ColumnNames()}
	checker := m.NewChecker(false)
	read := func(out *rowfile.Chunker) error { return file.Read(strings.NewReader(text), out) }
	err = rowfile.Scan(t.Context(), read, func(c *rowfile.Chunk) error {
		if err := checker.Bind(c.Header); err != nil {
			return err
		}
		for _, r := range c.Rows {
			fact, err := checker.Check(r, "id", new(chain.Fact))
			if err != nil {
				return err
			}
			facts = append(facts, fact)
		}
		return nil
	})
	if err == nil {
		_, err = checker.Finish()
	}
	return m, facts, err
}

func factsOf(t *testing.T, o Options, text string) []*lacunav1.NewFact {
	t.Helper()
	_, facts, err := check(t, o, text)
	if err != nil {
		t.Fatal(err)
	}
	return facts
}

// refused checks that the error has each of wants, and not the mark that tests put in content.
func refused(t *testing.T, o Options, text string, wants ...string) {
	t.Helper()
	_, _, err := check(t, o, text)
	if err == nil || strings.Contains(err.Error(), "MARK") {
		t.Fatalf("%.100s: got %v, want an error with %q and no content", text, err, wants)
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("error %q lacks %q", err, want)
		}
	}
}
