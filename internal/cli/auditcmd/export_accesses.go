package auditcmd

import (
	"context"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/handout"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// accessesSummary is what an export wrote of the access log.
type accessesSummary struct {
	Out     string `json:"out"`
	Lines   uint64 `json:"lines"`
	Gaps    uint64 `json:"gaps"`
	Damaged bool   `json:"damaged"`
}

func (s *accessesSummary) isDamaged() bool { return s != nil && s.Damaged }

// accessesPath returns where the person's list goes for a file of JSON Lines.
func accessesPath(path string) string { return strings.TrimSuffix(path, ".jsonl") + ".accesses.jsonl" }

// writeAccesses writes who was given the exported person's facts, this export included, to a file and to the page.
func writeAccesses(
	ctx context.Context, conn *connect.Connection, export *lacunav1.ExportFactsRequest, path string, page *handout.Page,
) (*accessesSummary, error) {
	req := &lacunav1.ListAccessesRequest{
		Tenant: export.GetTenant(), Subjects: lacunav1.OneAndMore(export.GetSubject(), export.GetSubjects()), Spellings: export.GetSpellings(),
	}
	summary := &accessesSummary{Out: path}
	var gaps []*lacunav1.AccessGap
	err := writeWhole(path, func(w wholeFile) error {
		page.BeginAccesses()
		for response, err := range lacunav1.Responses(ctx, conn.Accesses().ListAccesses, req) {
			if err != nil {
				return err
			}
			gaps = append(gaps, response.GetGaps()...)
			for _, a := range response.GetAccesses() {
				if err := terminal.WriteJSON(w, newAccessJSON(a)); err != nil {
					return err
				}
				page.AddAccess(a)
				summary.Lines++
			}
		}
		for _, gap := range gaps {
			if err := terminal.WriteJSON(w, newGapJSON(gap)); err != nil {
				return err
			}
			summary.Gaps++
			summary.Damaged = summary.Damaged || isDamage(gap)
		}
		page.EndAccesses(gaps)
		return nil
	})
	return summary, err
}
