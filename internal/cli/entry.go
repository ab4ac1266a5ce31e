package cli

import (
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// printEntry prints an entry of a list: one line, and its payload if that came with it.
func (a *app) printEntry(e *lacunav1.Entry) error {
	if e.GetDamaged() {
		return a.printDamagedEntry(e)
	}
	if a.json {
		return a.printJSON(newEntryJSON(e))
	}
	_, err := fmt.Fprintf(a.stdout, "%6d  %s  %s\n", e.GetSeq(), e.GetRecordedAt().AsTime().Format(time.RFC3339), safe(summarize(e)))
	switch payload := e.GetPayload(); {
	case !opened(payload):
	case leftOut(payload) || !utf8.Valid(payload.GetData()):
		a.printf("        (%d bytes, which `lacuna cat %d` gives)\n", payload.GetSize(), e.GetSeq())
	default:
		for line := range strings.Lines(string(payload.GetData())) {
			a.printf("        %s\n", safeLines(strings.TrimRight(line, "\r\n")))
		}
	}
	return err
}

func (a *app) printDamagedEntry(e *lacunav1.Entry) error {
	marker := e.GetErased()
	if a.json {
		return a.printJSON(damagedEntryJSON{
			Seq: e.GetSeq(), Kind: kindDamaged, Erased: marker != nil, Marker: newMarkerJSON(marker), Damaged: true, Origin: e.GetOrigin(),
		})
	}
	line := fmt.Sprintf("%6d  [DAMAGED: the entry fails its check]", e.GetSeq())
	if marker != nil {
		line += fmt.Sprintf("  [erased by erasure %d]", marker.GetErasure())
	}
	_, err := fmt.Fprintln(a.stdout, line)
	return err
}

func summarize(e *lacunav1.Entry) string {
	parts := []string{fmt.Sprintf("%s@%d", e.GetStream(), e.GetRevision()), e.GetType()}
	if e.GetRecord() != nil {
		parts = []string{"(" + e.GetKind() + ")", describeRecord(e.GetRecord())}
	}
	if e.GetErased() == nil && len(e.GetSubjects()) > 0 {
		parts = append(parts, "about "+describeNames(e.GetSubjects()...))
	}
	if e.GetErased() == nil && e.GetActor() != nil {
		parts = append(parts, "by "+describeNames(e.GetActor()))
	}
	if e.GetSupersedes() != 0 {
		parts = append(parts, fmt.Sprint("supersedes ", e.GetSupersedes()))
	}
	parts = append(parts, describeLabels(e.GetLabels()))
	if marker := entryMarker(e); marker != nil {
		parts = append(parts, fmt.Sprintf("[erased by erasure %d]", marker.GetErasure()))
	}
	if isDamaged(e) {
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
			return fmt.Sprintf("of %s and %d more", joinSeqs(seqs), len(entries)-listed)
		}
		return "of " + joinSeqs(seqs)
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

func describeNames(names ...*lacunav1.Name) string {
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

func describeLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, " ")
}

// printEntryInFull prints every field of an entry but its content.
func (a *app) printEntryInFull(e *lacunav1.Entry) error {
	j := newEntryJSON(e)
	if a.json {
		j.Payload, j.PayloadBase64 = nil, ""
		return a.printJSON(j)
	}
	var rows fields
	rows.add("seq", fmt.Sprint(j.Seq))
	rows.add("origin", j.Origin)
	rows.add("kind", j.Kind)
	if marker := entryMarker(e); marker != nil {
		rows.add("state", describeMarker(marker))
	}
	rows.add("recorded", formatTime(e.GetRecordedAt()))
	rows.add("principal", strings.TrimSpace(fmt.Sprintf("%s (%s) %s", j.Principal.Name, j.Principal.Source, j.Principal.Issuer)))
	rows.add("hash", hex.EncodeToString(j.Hash))
	if e.GetRecord() == nil {
		rows.addFact(e)
	} else {
		record, err := marshalJSON(e.GetRecord())
		if err != nil {
			return err
		}
		rows.add("record", string(record))
	}
	a.printTable(rows)
	return nil
}

func (f *fields) addFact(e *lacunav1.Entry) {
	f.add("id", e.GetId())
	f.add("stream", e.GetStream())
	f.add("revision", fmt.Sprint(e.GetRevision()))
	f.add("type", e.GetType())
	f.add("media type", e.GetMediaType())
	f.add("labels", describeLabels(e.GetLabels()))
	if e.GetErased() == nil {
		f.add("subjects", describeNames(e.GetSubjects()...))
		f.add("actor", describeNames(e.GetActor()))
	}
	f.add("valid from", formatTime(e.GetValidFrom()))
	f.add("valid to", formatTime(e.GetValidTo()))
	f.add("derived from", joinSeqs(e.GetDerivedFrom()))
	if e.GetSupersedes() != 0 {
		f.add("supersedes", fmt.Sprint(e.GetSupersedes()))
	}
	f.add("payload", describeContent(e.GetPayload()))
	f.add("view", describeContent(e.GetView()))
	f.add("projection", describeContent(e.GetProjection()))
	f.add("engine commit", e.GetEngineCommit())
	if data := e.GetSignature().GetData(); len(data) > ed25519.PublicKeySize {
		f.add("signed by", "ed25519:"+hex.EncodeToString(data[:ed25519.PublicKeySize]))
	} else {
		f.add("signature", describeContent(e.GetSignature()))
	}
}

func describeContent(c *lacunav1.Content) string {
	if c == nil {
		return ""
	}
	text := lacunav1.ClaimPrefix + hex.EncodeToString(c.GetClaim())
	if c.GetShared() {
		text += ", shared"
	}
	switch {
	case c.GetErased() != nil:
		return fmt.Sprintf("%s, erased by erasure %d", text, c.GetErased().GetErasure())
	case c.GetDamaged():
		return text + ", DAMAGED"
	case c.GetDigestOnly():
		return strings.TrimSpace(text + ", only the digest " + string(c.GetData()))
	case opened(c):
		return fmt.Sprintf("%s, %d bytes", text, c.GetSize())
	}
	return text
}
