package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/admincmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/auditcmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/backupcmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/forgetcmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/readcmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/runcmd"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/cli/writecmd"
	"github.com/lacuna-ledger/lacuna/internal/server"
)

// addCommands adds every command, in the order that help shows them.
func addCommands(root *cobra.Command, out *terminal.Terminal, conn *connect.Connection) {
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	addGroup("Run",
		runcmd.ServeCommand(out, conn),
		runcmd.StatusCommand(out, conn),
		runcmd.DemoCommand(out, run),
		runcmd.ConsoleCommand(out, conn),
	)
	addGroup("Write",
		writecmd.AppendCommand(out, conn),
		writecmd.ImportCommand(out, conn),
		writecmd.BlobCommand(out, conn),
	)
	addGroup("Read",
		readcmd.CatCommand(out, conn),
		readcmd.ShowCommand(out, conn),
		readcmd.LogCommand(out, conn),
		readcmd.FindCommand(out, conn),
		readcmd.ConsumerCommand(out, conn),
	)
	addGroup("Audit",
		auditcmd.VerifyCommand(out, conn),
		auditcmd.CheckpointCommand(out, conn),
		auditcmd.ProveCommand(out, conn),
		auditcmd.CheckCommand(out),
		auditcmd.ExportCommand(out, conn),
		auditcmd.AccessesCommand(out, conn),
	)
	addGroup("Forget",
		forgetcmd.EraseCommand(out, conn),
		forgetcmd.ErasuresCommand(out, conn),
		forgetcmd.CertificateCommand(out, conn),
		forgetcmd.HoldCommand(out, conn),
		forgetcmd.RetentionCommand(out, conn),
		forgetcmd.ApprovalsCommand(out, conn),
		forgetcmd.ApproveCommand(out, conn),
		forgetcmd.RejectCommand(out, conn),
		forgetcmd.DeletionLedgerCommand(out),
	)
	addGroup("Back up",
		backupcmd.SnapshotCommand(out, conn),
		backupcmd.RestoreCommand(out, conn),
	)
	addGroup("Administer",
		admincmd.TokenCommand(out, conn),
		admincmd.TenantCommand(out, conn),
		admincmd.KeysCommand(out, conn),
		admincmd.ClusterCommand(out, conn),
		admincmd.AdoptCommand(out, conn),
		admincmd.ReindexCommand(out, conn),
		versionCommand(out),
	)
}

func versionCommand(out *terminal.Terminal) *cobra.Command {
	return cmdline.Bare("version", "Print this program's version", func(context.Context) error {
		return out.PrintResult(map[string]string{"version": server.Version()}, "lacuna %s\n", server.Version())
	})
}
