// Package readcmd has the commands that read entries and their content.
package readcmd

import (
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func ShowCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show SEQ",
		Short: "Describe one entry",
		Long: "Describes a fact or any other entry. An erased fact keeps its permanent fields, and names its erasure.\n" +
			"Of an entry that fails its check it gives only the seq, and exits 1. An auditor gets no people's names.",
		Example: `  lacuna show 1
  lacuna show 1 --json | jq .erased`,
	}
	return cmdline.WithSeq(cmd, func(ctx context.Context, seq uint64, origin string) error {
		e, err := getEntryOrOutline(ctx, conn, seq, origin)
		if damage, ok := errors.AsType[*client.DamagedEntryError](err); ok {
			return errors.Join(err, present.PrintEntry(out, damage.Entry))
		}
		if err != nil {
			return err
		}
		return printEntryInFull(out, e)
	})
}

const originAdvice = "its origin is now %[2]s"

func getEntry(ctx context.Context, conn *connect.Connection, seq uint64, origin string, include ...client.Include) (*client.Entry, error) {
	c, err := conn.Connect(ctx)
	if err != nil {
		return nil, err
	}
	e, err := c.GetUnder(ctx, origin, seq, include...)
	return e, connect.ExplainRestore(err, originAdvice)
}

func seesOutlines(ctx context.Context, conn *connect.Connection) (bool, error) {
	return conn.SeesOutlines(ctx, lacunav1.Role_ROLE_READER, lacunav1.Role_ROLE_COMPLIANCE)
}

func getEntryOrOutline(ctx context.Context, conn *connect.Connection, seq uint64, origin string) (*client.Entry, error) {
	outlines, err := seesOutlines(ctx, conn)
	if err != nil {
		return nil, err
	}
	if !outlines {
		return getEntry(ctx, conn, seq, origin, client.WithPayload, client.WithContext)
	}
	// Backwards, since the origin of a read that goes forwards vouches only for the entries before it.
	query := &client.Query{Filter: &lacunav1.Filter{All: true}, From: &seq, Origin: origin, Reverse: true, Limit: 1}
	for e, err := range conn.Client.ReadOutlines(ctx, query) {
		if found, _ := orDamaged(e, err); found == nil || found.GetSeq() == seq {
			return e, connect.ExplainRestore(err, originAdvice)
		}
	}
	return nil, fmt.Errorf("entry %d is not found", seq)
}

// printEntryInFull prints every field of an entry but its content.
func printEntryInFull(out *terminal.Terminal, e *lacunav1.Entry) error {
	j := present.NewEntryJSON(e)
	j.Payload = nil
	j.PayloadBase64 = ""
	j.Remainder = ""
	var rows terminal.Fields
	rows.Add("seq", fmt.Sprint(j.Seq))
	rows.Add("origin", j.Origin)
	rows.Add("kind", j.Kind)
	if marker := present.EntryMarker(e); present.IsPartlyErased(e) {
		rows.Add("state", "partly "+present.Marker(marker))
	} else if marker != nil {
		rows.Add("state", present.Marker(marker))
	}
	rows.Add("recorded", terminal.FormatTime(e.GetRecordedAt()))
	rows.Add("principal", strings.TrimSpace(fmt.Sprintf("%s (%s) %s", j.Principal.Name, j.Principal.Source, j.Principal.Issuer)))
	rows.Add("hash", hex.EncodeToString(j.Hash))
	if e.GetRecord() == nil {
		addFact(&rows, e)
	} else {
		record, err := terminal.MarshalJSON(e.GetRecord())
		if err != nil {
			return err
		}
		if words := present.Record(e.GetRecord()); words != "" {
			rows.Add("summary", j.Kind+" "+words)
		}
		rows.Add("record", string(record))
	}
	return out.PrintFields(j, rows)
}

func addFact(f *terminal.Fields, e *lacunav1.Entry) {
	f.Add("id", e.GetId())
	f.Add("stream", present.Stream(e))
	f.Add("revision", fmt.Sprint(e.GetRevision()))
	f.Add("type", e.GetType())
	f.Add("media type", e.GetMediaType())
	f.Add("labels", present.Labels(e.GetLabels()))
	if present.ShowsNames(e) {
		withoutFields := func(subject *lacunav1.Name) bool { return !subject.GetPersonal() }
		f.Add("subjects", present.Names(e.GetSubjects()...))
		f.Add("personal fields of", present.Names(slices.DeleteFunc(slices.Clone(e.GetSubjects()), withoutFields)...))
		f.Add("actor", present.Names(e.GetActor()))
	}
	f.Add("valid from", terminal.FormatTime(e.GetValidFrom()))
	f.Add("valid to", terminal.FormatTime(e.GetValidTo()))
	f.Add("derived from", present.Seqs(e.GetDerivedFrom()))
	if e.GetSupersedes() != 0 {
		f.Add("supersedes", fmt.Sprint(e.GetSupersedes()))
	}
	f.Add("payload", describeContent(e.GetPayload()))
	f.Add("remainder", describeRemainder(e))
	f.Add("view", describeContent(e.GetView()))
	f.Add("projection", describeContent(e.GetProjection()))
	f.Add("engine commit", e.GetEngineCommit())
	if data := e.GetSignature().GetData(); len(data) > ed25519.PublicKeySize {
		f.Add("signed by", "ed25519:"+hex.EncodeToString(data[:ed25519.PublicKeySize]))
	} else {
		f.Add("signature", describeContent(e.GetSignature()))
	}
}

func describeRemainder(e *lacunav1.Entry) string {
	remainder := e.GetRemainder()
	switch {
	case remainder == nil:
		return ""
	case remainder.GetDamaged():
		return "DAMAGED"
	case len(remainder.GetData()) == 0:
		return "retained"
	}
	return fmt.Sprintf("%d bytes, with null for %s; `lacuna cat %d --remainder` writes it",
		len(remainder.GetData()), present.Counted(len(remainder.GetGaps()), "erased value"), e.GetSeq())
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
	case present.Opened(c):
		return fmt.Sprintf("%s, %d bytes", text, c.GetSize())
	}
	return text
}
