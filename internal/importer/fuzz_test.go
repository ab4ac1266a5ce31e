package importer

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/importer/mapping"
)

// A file is imported whole or not at all, as JSON, and importing it again adds nothing.
func FuzzImport(f *testing.F) {
	for _, seed := range []string{
		"{\"a\": 1, \"when\": \"2024-01-31T09:30:00Z\"}\n{\"a\": \"é\", \"when\": 1706693400}\n",
		`[{"a": {"b": [1.50]}}, {"a": null}]`,
		"\ufeffVisits\r\n\r\nA;When\r\n\"x;\"\"y\";31/01/2024 09:30\r\n",
		`{"Records": [{"a": 1, "when": "Wed Jan 31 09:30:00 UTC 2024"}]}`,
		"sep=,\na,when\n1,2024-01-31\n",
		"\xff\xfea\x00\t\x00b\x00\n\x001\x00\t\x002\x00",
	} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, text string, mapped bool) {
		var l memoryLedger
		var o Options
		if mapped {
			o = Options{Mapping: mapping.Options{StreamFrom: "case/{a}", TimeFrom: "when"}}
		}
		path := write(t, "rows", text)
		if _, err := l.load(t, o, path); err != nil {
			if len(l.facts) > 0 {
				t.Fatalf("%d facts were appended before: %v", len(l.facts), err)
			}
			return
		}
		for _, fact := range l.facts {
			if !json.Valid(fact.Payload) || !bytes.HasPrefix(fact.Payload, []byte("{")) {
				t.Fatalf("the payload %q is not a JSON object", fact.Payload)
			}
		}
		rows := len(l.facts)
		if _, err := l.load(t, o, path); err != nil || len(l.facts) != rows {
			t.Fatalf("a second import made %d facts of %d: %v", len(l.facts), rows, err)
		}
	})
}
