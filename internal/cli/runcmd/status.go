package runcmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func StatusCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Describe the running daemon and its ledger",
		Long:  "Describes the ledger, and whatever needs an operator. It exits 0 once the daemon serves,\nand in a cluster only with a leader.",
		Example: `  lacuna status
  lacuna status --json | jq -r .key     # the key that checks proofs`,
	}
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		s, err := conn.Status(ctx)
		if err != nil {
			return err
		}
		return out.PrintFields(s, describeStatus(s))
	})
}

func describeStatus(s *lacunav1.GetStatusResponse) terminal.Fields {
	var rows terminal.Fields
	rows.Add("tenant", s.GetTenant())
	rows.Add("entries", fmt.Sprint(s.GetSize()))
	rows.Add("facts", fmt.Sprintf("%d, of which %d erased", s.GetFacts(), s.GetErased()))
	rows.Add("origin", s.GetOrigin())
	rows.Add("key", s.GetKey())
	rows.Add("member", s.GetMember())
	rows.Add("leader", s.GetLeader())
	rows.Add("gRPC", s.GetAddr())
	rows.Add("HTTP", s.GetHttpAddr())
	rows.Add("version", s.GetVersion())
	var roles []string
	for _, role := range s.GetCaller().GetRoles() {
		roles = append(roles, role.Name())
	}
	rows.Add("you are", fmt.Sprintf("%s (%s)", s.GetCaller().GetPrincipal().GetName(), strings.Join(roles, ", ")))
	for _, w := range s.GetWitnesses() {
		rows.Add("witness", describeWitness(w))
	}
	if v := s.GetVerification(); v.GetFindingCount() > 0 {
		rows.Add("FINDINGS", fmt.Sprintf("%d in the last verification; `lacuna verify --deep` lists them all", v.GetFindingCount()))
		for _, finding := range v.GetFindings()[:min(5, len(v.GetFindings()))] {
			rows.Add(" ", fmt.Sprintf("seq %d: %s: %s", finding.GetSeq(), finding.GetDamage(), finding.GetDetail()))
		}
	} else if v != nil {
		rows.Add("verified", fmt.Sprintf("%d entries at %s, with no finding", v.GetSize(), terminal.FormatTime(v.GetFinishedAt())))
	} else {
		rows.Add("verified", "not yet")
	}
	if s.GetRequireApproval() || s.GetWaitingRequests() > 0 {
		rows.Add("approvals", fmt.Sprintf("%d waiting; `lacuna approvals` lists them", s.GetWaitingRequests()))
	}
	for _, c := range s.GetConsumers() {
		rows.Add("consumer", fmt.Sprintf("%s: lag %d; unconfirmed: %s", c.GetName(), c.GetLag(), present.Unconfirmed(c)))
	}
	if s.GetCopy() {
		rows.Add("folder", "a copy, which leaves the original's stores and witnesses alone")
	}
	for _, trouble := range s.GetTroubles() {
		rows.Add("TROUBLE", trouble.GetKind()+": "+trouble.GetSummary())
		rows.Add(" ", trouble.GetCause())
	}
	if s.GetOwed() > 0 {
		rows.Add("owed", fmt.Sprintf("%d, which erasures left of their targets; `lacuna erasures --owed` lists those", s.GetOwed()))
	}
	if s.GetOwedFree() > 0 {
		rows.Add("OWED AND FREE TO GO", fmt.Sprintf("%d, which nothing keeps any more; `lacuna erase --rest SEQ` takes them", s.GetOwedFree()))
	}
	if s.GetOwedUnsure() {
		rows.Add("OWED", "more may be, since something could not be read; `lacuna verify --deep` says what")
	}
	rows.Add("INCOMPLETE ERASURES", present.Seqs(s.GetIncompleteErasures()))
	rows.Add("APPENDS ARE REFUSED", s.GetUnwritableReason())
	return rows
}

func describeWitness(w *lacunav1.WitnessStatus) string {
	text := w.GetName() + " has cosigned nothing yet"
	if w.GetCosignedAt() != nil {
		text = fmt.Sprintf("%s cosigned %d entries at %s", w.GetName(), w.GetSize(), terminal.FormatTime(w.GetCosignedAt()))
	}
	if w.GetError() != "" {
		text += "; its last attempt failed: " + w.GetError()
	}
	return text
}
