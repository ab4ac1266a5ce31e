package importer

import (
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/importer/mapping"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	"github.com/lacuna-ledger/lacuna/internal/importer/timetext"
)

func TestWrongUsageIsFoundBeforeAnyFileIsOpened(t *testing.T) {
	for _, o := range []Options{
		{Mapping: mapping.Options{IDFrom: "f"}, Source: "s"},
		{Mapping: mapping.Options{IDFrom: "a{b"}},
		{Mapping: mapping.Options{Optional: []string{""}}},
		{Mapping: mapping.Options{Optional: []string{"other"}}, Reading: rowfile.Options{Rows: "Records"}},
		{Reading: rowfile.Options{Format: "xml"}},
	} {
		_, err := check(t.Context(), []string{"never-opened"}, withDefaults(o))
		if !errors.As(err, new(UsageError)) {
			t.Errorf("%+v: got %v", o, err)
		}
	}
}

func TestOptionalAppliesToRows(t *testing.T) {
	const pages = `{"entry":[{"resource":{"n":1}},{"request":{}}]} {"total":0}`
	o := Options{Reading: rowfile.Options{Rows: "entry.#.resource"}}
	refused(t, o, pages, `--optional "entry.#.resource"`)
	o.Mapping.Optional = []string{"entry.#.resource"}
	if got := payloads(factsOf(t, o, pages)); len(got) != 1 || got[0] != `{"n":1}` {
		t.Errorf("got %q", got)
	}
}

func TestBothPassesReadADateInTheOrderThatALaterOneShows(t *testing.T) {
	o := withDefaults(Options{Mapping: mapping.Options{TimeFrom: "w", Times: timetext.Options{Zone: "UTC"}}})
	const text = "w\n01/02/1970\n01/31/1970\n"
	plan, err := check(t.Context(), []string{write(t, "rows", text)}, o)
	if err != nil {
		t.Fatal(err)
	}
	if shown, got := plan.First.GetValidFrom().GetSeconds(), factsOf(t, o, text)[0].GetValidFrom().GetSeconds(); shown != 86400 || got != shown {
		t.Errorf("the check shows %d, and the fact has %d", shown, got)
	}
	refused(t, o, "w\n01/02/1970\n", "rows: line 2", `--time-from "w" is ambiguous`)
}

func gzipped(t *testing.T, text string, level int) string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, level)
	_, err := w.Write([]byte(text))
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestAFileThatWasCompressedSinceIsNotNew(t *testing.T) {
	text := numbered(3000)
	packed := gzipped(t, text, gzip.BestSpeed)
	var l memoryLedger
	l.mustLoad(t, Result{Imported: 3000}, Options{}, dated(t, "audit.jsonl", text))
	l.mustLoad(t, Result{Skipped: 3000}, Options{}, dated(t, "audit.jsonl.gz", packed))
	l.mustLoad(t, Result{Imported: 3000}, Options{Stdin: strings.NewReader(packed)}, stdinPath)
	l.mustLoad(t, Result{Skipped: 3000}, Options{Stdin: strings.NewReader(text)}, stdinPath)
	refused(t, Options{}, packed[:len(packed)-1], "cut short")
}
