package admincmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/cluster/peers"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func ClusterCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("cluster", "See and change the members of a cluster",
		clusterKeygenCommand(out), clusterStatusCommand(out, conn),
		clusterAddCommand(out, conn), clusterRemoveCommand(out, conn), clusterTransferCommand(out, conn))
}

func clusterKeygenCommand(out *terminal.Terminal) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Print a new key for the members of a cluster to share",
		Long: "Prints a key for cluster.key_file. Whoever has it can join the members, and is given every secret,\n" +
			"so let only the daemons read it.",
		Example: `  (umask 077; lacuna cluster keygen > cluster.key)`,
	}
	return cmdline.WithNoArgs(cmd, func(context.Context) error {
		key := peers.NewKey()
		return out.PrintResult(map[string]string{"key": key}, "%s\n", key)
	})
}

func clusterAddCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME ADDR",
		Short: "Add a daemon that is running on an empty folder",
		Long: "Adds the daemon whose cluster.name is NAME, and which the other members reach at ADDR. It must be running\n" +
			"with the cluster's key, on an empty folder. It votes once it has caught up, which this does not wait for.",
		Example: `  lacuna cluster add d 10.0.0.4:7413`,
		Args:    cobra.ExactArgs(2),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		added, err := conn.Cluster().AddMember(cmd.Context(), &lacunav1.AddMemberRequest{Name: args[0], Addr: args[1]})
		if err != nil {
			return err
		}
		member := added.GetMember()
		if member.GetVoter() {
			return out.PrintResult(member, "%s is a member already.\n", terminal.Safe(member.GetName()))
		}
		return out.PrintResult(member, "Added %s. It votes once it has caught up; `lacuna cluster status` shows how far it is.\n",
			terminal.Safe(member.GetName()))
	}
	return cmd
}

func clusterRemoveCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "remove NAME --reason TEXT",
		Short: "Give a member up for good",
		Long: "Removes a member, with whatever secrets its folder holds. Erasures stop waiting for it, and every later\n" +
			"certificate names it. That folder cannot join again; its name can, on an empty one.\nRun this on another member than NAME.",
		Example: `  lacuna cluster remove c --reason "its disk failed, and was destroyed"`,
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` that says why, and what became of its folder; kept for ever, so name no person")
	cobra.CheckErr(cmd.MarkFlagRequired("reason"))
	return cmdline.WithOneArg(cmd, func(ctx context.Context, name string) error {
		removed, err := conn.Cluster().RemoveMember(ctx, &lacunav1.RemoveMemberRequest{Name: name, Reason: reason})
		if err != nil {
			return err
		}
		return out.PrintResult(removed.GetMember(), "Removed %s. No later erasure reaches it, so destroy its keys folder and its root keys.\n", terminal.Safe(name))
	})
}

func clusterTransferCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "transfer NAME",
		Short:   "Make a member the leader",
		Example: `  lacuna cluster transfer b`,
	}
	return cmdline.WithOneArg(cmd, func(ctx context.Context, name string) error {
		transferred, err := conn.Cluster().TransferLead(ctx, &lacunav1.TransferLeadRequest{Name: name})
		if err != nil {
			return err
		}
		return out.PrintResult(transferred, "%s leads.\n", terminal.Safe(transferred.GetLeader()))
	})
}
