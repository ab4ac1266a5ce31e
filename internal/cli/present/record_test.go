package present

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestRecordsInWords(t *testing.T) {
	const until = ", until 1970-01-01T00:00:00Z"
	for text, want := range map[string]string{
		`erasure {entries {seq: 1} entries {seq: 2 partly: true} owed {seq: 3}}`: "of 1; of personal fields in 2; 1 left owed",
		`erasure {named {sharing: SHARING_STREAM} rest_of: 4}`:                   "of 1 stream name; the rest of erasure 4",
		`erasure {named {sharing: SHARING_NAME}}`:                                "of 1 name",
		`erasure {named {sharing: SHARING_CONTENT} approval {by {name: "bo"}}}`:  "of shared content; approved by bo",
		`upgrade {}`:                            "to format 2, from this entry on",
		`extension {hold: 3 names {} names {}}`: "of hold 3 to 2 more names",
		`repeal {rule: 5}`:                      "of retention rule 5",
		`rejection {request: 6 expired: true}`:  "of request 6, which expired",
		`request {erasure: true}`:               "for approval to erase" + until,
		`request {release {hold: 3}}`:           "for approval to release hold 3" + until,
		`request {repeal {rule: 5}}`:            "for approval to remove retention rule 5" + until,
		`request {retention {policy: "p" type: "t" from_type: "closed"}}`: "for approval to set the retention rule p for t, " +
			"counted from the stream's closed" + until,
	} {
		record := new(entryv1.Record)
		if err := prototext.Unmarshal([]byte(text), record); err != nil {
			t.Fatal(err)
		}
		if got := Record(record); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestADamagedStreamNameOrRemainderIsShownAsDamage(t *testing.T) {
	name := &lacunav1.Entry{StreamName: &lacunav1.Name{Number: 4, Damaged: true}}
	remainder := &lacunav1.Entry{Erased: &lacunav1.Marker{Erasure: 2}, Remainder: &lacunav1.Remainder{Damaged: true}}
	for _, e := range []*lacunav1.Entry{name, remainder} {
		if !NewEntryJSON(e).Damaged || !strings.HasSuffix(summarize(e), "[DAMAGED]") {
			t.Errorf("%v is shown as %s", e, summarize(e))
		}
	}
	if Stream(name) != "[DAMAGED stream name 4]" || !NewEntryJSON(name).StreamName.Damaged {
		t.Errorf("the stream is shown as %s", Stream(name))
	}
}
