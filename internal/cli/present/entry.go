package present

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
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
	case !Opened(payload):
	case LeftOut(payload) || !utf8.Valid(payload.GetData()):
		out.Printf("        (%d bytes, which `lacuna cat %d` gives)\n", payload.GetSize(), e.GetSeq())
	default:
		for line := range strings.Lines(string(payload.GetData())) {
			out.Printf("        %s\n", terminal.SafeLines(strings.TrimRight(line, "\r\n")))
		}
	}
	return err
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
	parts := []string{fmt.Sprintf("%s@%d", e.GetStream(), e.GetRevision()), e.GetType()}
	if e.GetRecord() != nil {
		parts = []string{"(" + e.GetKind() + ")", describeRecord(e.GetRecord())}
	}
	if e.GetErased() == nil && len(e.GetSubjects()) > 0 {
		parts = append(parts, "about "+Names(e.GetSubjects()...))
	}
	if e.GetErased() == nil && e.GetActor() != nil {
		parts = append(parts, "by "+Names(e.GetActor()))
	}
	if e.GetSupersedes() != 0 {
		parts = append(parts, fmt.Sprint("supersedes ", e.GetSupersedes()))
	}
	parts = append(parts, Labels(e.GetLabels()))
	if marker := EntryMarker(e); marker != nil {
		parts = append(parts, fmt.Sprintf("[erased by erasure %d]", marker.GetErasure()))
	}
	if IsDamaged(e) {
		parts = append(parts, "[DAMAGED]")
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
}

func describeRecord(r *entryv1.Record) string {
	const listed = 10
	switch kind := r.GetKind().(type) {
	case *entryv1.Record_Opening:
		return kind.Opening.GetOrigin()
	case *entryv1.Record_Erasure:
		entries := kind.Erasure.GetEntries()
		var seqs []uint64
		for _, erased := range entries[:min(listed, len(entries))] {
			seqs = append(seqs, erased.GetSeq())
		}
		if len(entries) == 0 {
			return "of shared content"
		} else if len(entries) > listed {
			return fmt.Sprintf("of %s and %d more", Seqs(seqs), len(entries)-listed)
		}
		return "of " + Seqs(seqs)
	case *entryv1.Record_Completion:
		return fmt.Sprint("of erasure ", kind.Completion.GetErasure())
	case *entryv1.Record_Release:
		return fmt.Sprint("of hold ", kind.Release.GetHold())
	case *entryv1.Record_Retention:
		return kind.Retention.GetPolicy() + " for " + kind.Retention.GetType()
	case *entryv1.Record_Credential:
		return kind.Credential.GetName() + " as " + strings.Join(kind.Credential.GetRoles(), ", ")
	case *entryv1.Record_Revocation:
		return fmt.Sprint("of credential ", kind.Revocation.GetCredential())
	}
	return ""
}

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
