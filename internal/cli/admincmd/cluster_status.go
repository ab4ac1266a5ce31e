package admincmd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func clusterStatusCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Describe every member, with or without a leader",
		Long: "Shows who leads, who votes, how many entries each member lacks, and who holds an erasure up.\n" +
			"If the member that answers knows of no leader, it prints all that and exits 1.",
		Example: `  lacuna cluster status
  lacuna cluster status --json | jq -e 'all(.members[]; .voter and .problem == "")'`,
	}
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		s, err := conn.Cluster().GetClusterStatus(ctx, &lacunav1.GetClusterStatusRequest{Tenant: conn.Tenant})
		if err != nil {
			return err
		}
		if err := out.PrintFields(s, describeCluster(s)); err != nil {
			return err
		}
		if !out.JSON {
			printMembers(out, s)
		}
		if s.GetLeader() == "" {
			return fmt.Errorf("member %s knows of no leader", s.GetMember())
		}
		return nil
	})
}

func describeCluster(s *lacunav1.GetClusterStatusResponse) (rows terminal.Fields) {
	rows.Add("cluster", s.GetCluster())
	rows.Add("member", s.GetMember())
	rows.Add("leader", cmp.Or(s.GetLeader(), "NONE"))
	if s.GetTerm() > 0 {
		rows.Add("term", fmt.Sprint(s.GetTerm()))
	}
	rows.Add("WAITING", s.GetWaiting())
	for _, m := range s.GetRemoved() {
		rows.Add("removed", fmt.Sprintf("%s (%s) at %s: %s", m.GetName(), m.GetId(), present.Time(m.GetRemovedAt()), m.GetReason()))
	}
	return rows
}

func printMembers(out *terminal.Terminal, s *lacunav1.GetClusterStatusResponse) {
	if len(s.GetMembers()) == 0 {
		return
	}
	table := [][]string{{"NAME", "ROLE", "LAG", "ADDRESS", "VERSION", "ID"}}
	var problems terminal.Fields
	for _, m := range s.GetMembers() {
		lag := "unknown"
		if m.GetReachable() {
			lag = fmt.Sprint(m.GetLag())
		}
		table = append(table, []string{m.GetName(), roleOf(m, s.GetLeader()), lag, cmp.Or(m.GetAddr(), "-"), cmp.Or(m.GetVersion(), "-"), m.GetId()})
		problems = append(problems, problemsOf(m)...)
	}
	out.Printf("\n")
	out.PrintTable(table)
	if len(problems) > 0 {
		out.Printf("\n")
		out.PrintTable(problems)
	}
}

func roleOf(m *lacunav1.ClusterMember, leader string) string {
	switch {
	case m.GetName() == leader:
		return "leader"
	case m.GetVoter():
		return "voter"
	}
	return "catching up"
}

func problemsOf(m *lacunav1.ClusterMember) (rows terminal.Fields) {
	if !m.GetReachable() {
		rows.Add("NO ANSWER", m.GetName()+": "+m.GetProblem())
	} else if m.GetProblem() != "" {
		rows.Add("PROBLEM", m.GetName()+": "+m.GetProblem())
	}
	for _, kind := range m.GetTroubles() {
		rows.Add("TROUBLE", m.GetName()+": "+kind)
	}
	for _, held := range m.GetHoldsUp() {
		rows.Add("HOLDS UP", fmt.Sprintf("%s: %s of the tenant %s: %s",
			m.GetName(), present.Counted(len(held.GetErasures()), "erasure"), held.GetTenant(), present.Runs(held.GetErasures())))
	}
	return rows
}
