package words_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/internal/console/words"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func TestMessagesLoseTheirJargonAndTheirCommands(t *testing.T) {
	for message, want := range map[string]string{
		"seq 4 is not a fact":                                     "Entry 4 is not a fact.",
		"blob 12 of entry 3 is damaged":                           "A piece of content of entry 3 is damaged.",
		"the daemon's log has the cause":                          "The ledger's log has the cause.",
		"hold 3 keeps it; --skip-held erases the rest; ask again": "Hold 3 keeps it; ask again.",
		"no such name (`lacuna log --subject` names those)":       "No such name.",
		`policy "blob \" daemon" has no erase_after rule`:         `Policy "blob \" daemon" has no erasing rule.`,
		"a sequel (of blobby words)":                              "A sequel (of blobby words).",
	} {
		if got := words.Plain(message); got != want {
			t.Errorf("%q becomes %q", message, got)
		}
	}
}

func TestEveryKindOfRecordIsPutIntoWords(t *testing.T) {
	kinds := new(entryv1.Record).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range kinds.Len() {
		record := new(entryv1.Record)
		record.ProtoReflect().Set(kinds.Get(i), protoreflect.ValueOfMessage(record.ProtoReflect().NewField(kinds.Get(i)).Message()))
		if words.Summary(record) == "" {
			t.Errorf("a record of the kind %s has no summary; it has %v", kinds.Get(i).Name(), words.Details(record))
		}
	}
}

func TestATypedTimeStandsForAllOfItsUnit(t *testing.T) {
	for text, want := range map[string][2]string{
		"2024":                      {"2024-01-01 00:00:00", "2025-01-01 00:00:00"},
		"feb 2024":                  {"2024-02-01 00:00:00", "2024-03-01 00:00:00"},
		" 2024-2-29":                {"2024-02-29 00:00:00", "2024-03-01 00:00:00"},
		"March 3, 2024":             {"2024-03-03 00:00:00", "2024-03-04 00:00:00"},
		"2024-03-03T09:30":          {"2024-03-03 09:30:00", "2024-03-03 09:31:00"},
		"3 Mar 2024, 09:30:15 UTC":  {"2024-03-03 09:30:15", "2024-03-03 09:30:16"},
		"2024-03-03T09:30:15+02:00": {"2024-03-03 07:30:15", "2024-03-03 07:30:16"},
	} {
		span, err := words.ParseSpan(text)
		if got := [2]string{span.From.UTC().Format(time.DateTime), span.To.UTC().Format(time.DateTime)}; err != nil || got != want {
			t.Errorf("%q is %v: %v", text, got, err)
		}
	}
	for _, text := range []string{"03/04/2024", "2023-02-29", "soon", "24"} {
		if span, err := words.ParseSpan(text); err == nil {
			t.Errorf("%q is taken for %v", text, span)
		}
	}
}
