package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Describe the running daemon and its ledger",
		Long:  "Describes the ledger, and whatever needs an operator. It exits 0 once the daemon serves.",
		Example: `  lacuna status
  lacuna status --json | jq -r .key     # the key that checks proofs`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			s, err := lacunav1.NewAdminServiceClient(c.Conn()).GetStatus(cmd.Context(), &lacunav1.GetStatusRequest{Tenant: a.tenant})
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(s)
			}
			a.printTable(describeStatus(s))
			return nil
		},
	}
}

func describeStatus(s *lacunav1.GetStatusResponse) fields {
	var rows fields
	rows.add("tenant", s.GetTenant())
	rows.add("entries", fmt.Sprint(s.GetSize()))
	rows.add("facts", fmt.Sprintf("%d, of which %d erased", s.GetFacts(), s.GetErased()))
	rows.add("origin", s.GetOrigin())
	rows.add("key", s.GetKey())
	rows.add("gRPC", s.GetAddr())
	rows.add("HTTP", s.GetHttpAddr())
	rows.add("version", s.GetVersion())
	var roles []string
	for _, role := range s.GetCaller().GetRoles() {
		roles = append(roles, role.Name())
	}
	rows.add("you are", fmt.Sprintf("%s (%s)", s.GetCaller().GetPrincipal().GetName(), strings.Join(roles, ", ")))
	for _, w := range s.GetWitnesses() {
		rows.add("witness", describeWitness(w))
	}
	if v := s.GetVerification(); v.GetFindingCount() > 0 {
		rows.add("FINDINGS", fmt.Sprintf("%d in the last verification; `lacuna verify --deep` lists them all", v.GetFindingCount()))
		for _, finding := range v.GetFindings()[:min(5, len(v.GetFindings()))] {
			rows.add(" ", fmt.Sprintf("seq %d: %s: %s", finding.GetSeq(), finding.GetDamage(), finding.GetDetail()))
		}
	} else if v != nil {
		rows.add("verified", fmt.Sprintf("%d entries at %s, with no finding", v.GetSize(), formatTime(v.GetFinishedAt())))
	} else {
		rows.add("verified", "not yet")
	}
	if s.GetCopy() {
		rows.add("folder", "a copy, which leaves the original's stores and witnesses alone")
	}
	for _, trouble := range s.GetTroubles() {
		rows.add("TROUBLE", trouble.GetKind()+": "+trouble.GetSummary())
		rows.add(" ", trouble.GetCause())
	}
	rows.add("INCOMPLETE ERASURES", joinSeqs(s.GetIncompleteErasures()))
	rows.add("APPENDS ARE REFUSED", s.GetUnwritableReason())
	return rows
}

func describeWitness(w *lacunav1.WitnessStatus) string {
	text := w.GetName() + " has cosigned nothing yet"
	if w.GetCosignedAt() != nil {
		text = fmt.Sprintf("%s cosigned %d entries at %s", w.GetName(), w.GetSize(), formatTime(w.GetCosignedAt()))
	}
	if w.GetError() != "" {
		text += "; its last attempt failed: " + w.GetError()
	}
	return text
}
