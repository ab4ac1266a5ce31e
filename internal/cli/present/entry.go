package present

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// PrintEntry prints an entry of a list: one line, and its payload if that came with it.
func PrintEntry(out *terminal.Terminal, e *lacunav1.Entry) error {
	if e.GetDamaged() {
		return printDamagedEntry(out, e)
	}
	if out.JSON {
		return out.PrintJSON(NewEntryJSON(e))
	}
	_, err := fmt.Fprintf(out.Stdout, "%6d  %s  %s\n", e.GetSeq(), Time(e.GetRecordedAt()), terminal.Safe(summarize(e)))
	payload := e.GetPayload()
	switch {
	case e.GetRemainder() != nil:
		printIndented(out, e.GetRemainder().GetData())
	case !Opened(payload):
	case LeftOut(payload) || !utf8.Valid(payload.GetData()):
		out.Printf("        (%d bytes, which `lacuna cat %d` gives)\n", payload.GetSize(), e.GetSeq())
	default:
		printIndented(out, payload.GetData())
	}
	return err
}

func printIndented(out *terminal.Terminal, text []byte) {
	for line := range strings.Lines(string(text)) {
		out.Printf("        %s\n", terminal.SafeLines(strings.TrimRight(line, "\r\n")))
	}
}

func printDamagedEntry(out *terminal.Terminal, e *lacunav1.Entry) error {
	marker := e.GetErased()
	if out.JSON {
		return out.PrintJSON(damagedEntryJSON{
			Seq: e.GetSeq(), Kind: kindDamaged, Erased: marker != nil, Marker: newMarkerJSON(marker), Damaged: true, Origin: e.GetOrigin(),
		})
	}
	line := fmt.Sprintf("%6d  [DAMAGED: the entry fails its check]", e.GetSeq())
	if marker != nil {
		line += fmt.Sprintf("  [erased by erasure %d]", marker.GetErasure())
	}
	_, err := fmt.Fprintln(out.Stdout, line)
	return err
}

func summarize(e *lacunav1.Entry) string {
	words := []string{fmt.Sprintf("%s@%d", Stream(e), e.GetRevision()), e.GetType()}
	if e.GetRecord() != nil {
		words = []string{"(" + e.GetKind() + ")", Record(e.GetRecord())}
	}
	if ShowsNames(e) && len(e.GetSubjects()) > 0 {
		words = append(words, "about "+Names(e.GetSubjects()...))
	}
	if ShowsNames(e) && e.GetActor() != nil {
		words = append(words, "by "+Names(e.GetActor()))
	}
	if e.GetSupersedes() != 0 {
		words = append(words, fmt.Sprint("supersedes ", e.GetSupersedes()))
	}
	words = append(words, Labels(e.GetLabels()))
	if marker := EntryMarker(e); IsPartlyErased(e) {
		words = append(words, fmt.Sprintf("[partly erased by erasure %d]", marker.GetErasure()))
	} else if marker != nil {
		words = append(words, fmt.Sprintf("[erased by erasure %d]", marker.GetErasure()))
	}
	if IsDamaged(e) {
		words = append(words, "[DAMAGED]")
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), "  ")
}

// Stream gives the name of a fact's stream, or what became of it. The number tells one such stream from another.
func Stream(e *lacunav1.Entry) string {
	name := e.GetStreamName()
	switch {
	case name.GetDamaged():
		return fmt.Sprintf("[DAMAGED stream name %d]", name.GetNumber())
	case name.GetErased() != nil:
		return fmt.Sprintf("[erased stream name %d]", name.GetNumber())
	}
	return e.GetStream()
}

// IsPartlyErased reports whether a fact has lost personal fields, and keeps its remainder.
func IsPartlyErased(e *lacunav1.Entry) bool { return e.GetErased() != nil && e.GetRemainder() != nil }

// ShowsNames reports whether a fact still has its subjects and its actor.
func ShowsNames(e *lacunav1.Entry) bool { return e.GetErased() == nil || IsPartlyErased(e) }

func Names(names ...*lacunav1.Name) string {
	var texts []string
	for _, name := range names {
		switch {
		case name == nil:
		case name.GetDamaged():
			texts = append(texts, "[DAMAGED]")
		case name.GetErased() != nil:
			texts = append(texts, "[erased]")
		case name.GetName() == "":
			texts = append(texts, "[not shown]")
		default:
			texts = append(texts, name.GetName())
		}
	}
	return strings.Join(texts, ", ")
}

func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, " ")
}
