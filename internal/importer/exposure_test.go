package importer

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/importer/mapping"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// dated writes a file that has the modification time of every other.
func dated(t *testing.T, name, text string) string {
	path := write(t, name, text)
	if err := os.Chtimes(path, time.Time{}, time.Unix(1700000000, 0)); err != nil {
		t.Fatal(err)
	}
	return path
}

// holding returns a ledger that has a fact already.
func holding(f *lacunav1.NewFact) *memoryLedger {
	f.MediaType = mapping.MediaType
	return &memoryLedger{byID: map[string]*lacunav1.NewFact{f.GetId(): f}}
}

func TestARowThatWouldKeepANameForEverIsRefusedBeforeAnyLands(t *testing.T) {
	const rows = `{"who":"Bo Dahl","f":"first","s":"s"}` + "\n" + `{"who":"MARK Hart","f":"user-mark_hart","s":"case-4711"}`
	for want, o := range map[string]Options{
		"leave out --id-from":      {Mapping: mapping.Options{IDFrom: "f"}},
		`--type-from "f" holds`:    {Mapping: mapping.Options{TypeFrom: "f"}},
		"--label-from holds":       {Mapping: mapping.Options{LabelFrom: []string{"k=f"}}},
		"--source holds":           {Source: "markhart-2024"},
		"--source that names nobo": {Mapping: mapping.Options{StreamFrom: "s"}, Source: "case_4711"},
	} {
		o.Mapping.Personal = []string{"who=who"}
		refused(t, o, rows, "rows: line 2", want)
		plan, err := check(t.Context(), []string{write(t, "rows", rows)}, withDefaults(o))
		if err != nil {
			t.Fatal(err)
		}
		mentions(t, plan.Exposure(), "rows: line 2", want)
	}
	refused(t, Options{Mapping: mapping.Options{SubjectFrom: []string{"who"}}}, `{"who":"0000000001"}`, "the row's number")
	factsOf(t, Options{Mapping: mapping.Options{Stream: "orders"}, Source: "orders-2024"}, rows)
}

func TestDefaultIDsDoNotDependOnASubjectOrAStream(t *testing.T) {
	o := Options{Mapping: mapping.Options{StreamFrom: "stream", SubjectFrom: []string{"who"}}}
	row := func(stream, who string) string { return fmt.Sprintf(`{"stream":%q,"who":%q}`, stream, who) }
	for _, pair := range [][2][2]string{
		{{stdinPath, row("user-eve", "Eve")}, {stdinPath, row("user-bob", "Bob")}},
		{{"eve_hart.jsonl", row("s", "Eve Hart")}, {"bob_dahl.jsonl", row("s", "Bob Dahl")}},
		{{"may-case-17.json", row("case/17", "x")}, {"may-case-18.json", row("case/18", "x")}},
		{{"4711.json.gz", row("s", "Patient/4711")}, {"4712.json.gz", row("s", "Patient/4712")}},
		{{"4711.json", row("s", "Patient/4711")}, {"4712.json", row("s", "Patient/4712")}},
	} {
		load := func(l *memoryLedger, want Result, input [2]string) {
			o.Stdin = strings.NewReader(input[1])
			if input[0] != stdinPath {
				input[0] = dated(t, input[0], input[1])
			}
			l.mustLoad(t, want, o, input[0])
		}
		var one, other memoryLedger
		load(&one, Result{Imported: 1}, pair[0])
		load(&other, Result{Imported: 1}, pair[1])
		if one.facts[0].GetId() != other.facts[0].GetId() {
			t.Errorf("the id tells %q from %q", pair[0], pair[1])
		}
		load(&one, Result{Imported: 1}, pair[1])
		load(&one, Result{Skipped: 1}, pair[0])
		load(&one, Result{Skipped: 1}, pair[1])
	}
}

func TestOneRunTakesAnyNumberOfFilesThatAreNamedAfterPeople(t *testing.T) {
	var paths []string
	for n := range maxLikeInputs + 2 {
		paths = append(paths, dated(t, fmt.Sprintf("p%04d.json", n), fmt.Sprintf(`{"who":"p%04d"}`, n)))
	}
	var l memoryLedger
	l.mustLoad(t, Result{Imported: int64(len(paths))}, Options{Mapping: mapping.Options{SubjectFrom: []string{"who"}}}, paths...)
}

// The ids here are those that release 0.1 gave.
func TestWhatTheFirstReleaseImportedIsKnown(t *testing.T) {
	const row = `{"who":"eve-hart"}`
	for _, c := range []struct {
		id, path string
		o        Options
	}{
		{"df49ef3c6e90379e499e-0000000001", dated(t, "eve-hart.jsonl", row), Options{}},
		{"bbfa557416555be02e54-0000000001", dated(t, "rows", row), Options{Source: "eve-hart"}},
		{"eve-hart", dated(t, "rows", row), Options{Mapping: mapping.Options{IDFrom: "who"}}},
	} {
		c.o.Mapping.SubjectFrom = []string{"who"}
		l := holding(&lacunav1.NewFact{Id: c.id, Stream: "s", Type: "t", Subjects: []string{"eve-hart"}, Payload: []byte(row)})
		l.mustLoad(t, Result{Skipped: 1}, c.o, c.path)
	}
}
