package auditcmd

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/handout"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// exportSummary is what an export of facts wrote. Facts includes those that are damaged, shared or set apart.
type exportSummary struct {
	Out            string           `json:"out"`
	HTML           string           `json:"html"`
	Origin         string           `json:"origin"`
	Export         uint64           `json:"export"`
	Facts          uint64           `json:"facts"`
	Damaged        uint64           `json:"damaged"`
	Complete       bool             `json:"complete"`
	Shared         uint64           `json:"shared"`
	SetApart       []uint64         `json:"set_apart"`
	OtherSpellings []string         `json:"other_spellings"`
	Accesses       *accessesSummary `json:"accesses,omitzero"`
}

// exportFacts writes the facts of subjects or streams as JSON Lines and as a page, once the daemon has recorded that.
func exportFacts(
	ctx context.Context, out *terminal.Terminal, conn *connect.Connection, path string, req *lacunav1.ExportFactsRequest, accesses bool,
) error {
	replaced, err := filesToReplace(path)
	if err != nil {
		return err
	}
	summary := &exportSummary{Out: path, HTML: pagePath(path)}
	err = writeBoth(summary.Out, summary.HTML, func(lines, html io.Writer) error {
		page := handout.New(html, req)
		err := writeFacts(ctx, conn, req, lines, page, summary)
		if err == nil && accesses {
			summary.Accesses, err = writeAccesses(ctx, conn, req, accessesPath(path), page)
		}
		return cmp.Or(err, page.End())
	})
	if err != nil {
		return err
	}
	summary.Complete = summary.Damaged == 0 && !summary.Accesses.isDamaged()
	err = out.PrintResult(summary, "Wrote %s to %s, and to %s for reading. An erasure cannot reach those files.\n",
		present.Counted(summary.Facts, "fact"), terminal.Safe(summary.Out), terminal.Safe(summary.HTML))
	for _, file := range replaced {
		out.Noticef("Replaced the earlier %s.", terminal.Safe(file))
	}
	if earlier, _ := plainFileExists(accessesPath(path)); earlier && !accesses {
		out.Noticef("%s is of an earlier export, and may be about someone else.", terminal.Safe(accessesPath(path)))
	}
	summary.printNotices(out)
	if err == nil && summary.Damaged > 0 {
		return fmt.Errorf(`NOT COMPLETE: the files mark %s as "damaged", and lack what could not be read; `+
			"`lacuna verify --deep` lists the damage", present.Counted(summary.Damaged, "fact"))
	}
	if err == nil && !summary.Complete {
		return errLogDamaged
	}
	return err
}

func writeFacts(
	ctx context.Context, conn *connect.Connection, req *lacunav1.ExportFactsRequest, lines io.Writer, page *handout.Page, summary *exportSummary,
) error {
	for response, err := range lacunav1.Responses(ctx, conn.Compliance().ExportFacts, req) {
		if err != nil {
			return err
		}
		if summary.Export == 0 {
			summary.Export = response.GetExport()
			summary.Origin = response.GetOrigin()
			summary.OtherSpellings = response.GetOtherSpellings()
			page.Begin(response.GetExportedAt())
		}
		summary.Shared += uint64(len(response.GetShared()))
		summary.SetApart = append(summary.SetApart, response.GetSetApart()...)
		for _, fact := range handout.Facts(response) {
			if err := handout.WriteLine(ctx, conn.Client, lines, fact); err != nil {
				return err
			}
			page.Add(fact)
			summary.Facts++
			if present.IsDamaged(fact.Entry) {
				summary.Damaged++
			}
		}
	}
	return nil
}

// printNotices tells the officer what is left for her to decide.
func (s *exportSummary) printNotices(out *terminal.Terminal) {
	if a := s.Accesses; a != nil {
		out.Noticef("Wrote %s of the access log, and %s in it, to %s and to the page. They name those who read; see that they may be named.",
			present.Counted(a.Lines, "line"), present.Counted(a.Gaps, "gap"), terminal.Safe(a.Out))
	}
	for _, spelling := range s.OtherSpellings {
		out.Noticef("Left out, though it differs only in letter case: %q. If that is the same person, add --spellings take.", spelling)
	}
	if separated := s.Shared - uint64(len(s.SetApart)); separated > 0 {
		out.Noticef("Also about others, and written without their names and values: %s.", present.Counted(separated, "fact"))
	}
	if len(s.SetApart) > 0 {
		out.Noticef("REVIEW BY HAND: %s (%s). Each is also about someone else, whose data cannot be told from this person's, "+
			"so the files have only its type, its time and this person's own fields.\n"+
			"`lacuna show SEQ` and `lacuna cat SEQ` give the rest. If the other subject is the same person, add that name with --subject.",
			present.Counted(len(s.SetApart), "fact"), present.Runs(s.SetApart))
	}
}
