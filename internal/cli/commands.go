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

type commandGroup struct {
	title    string
	commands []*cobra.Command
}

// commands lists every command, in the order that help shows them.
func commands(out *terminal.Terminal, conn *connect.Connection) []commandGroup {
	return []commandGroup{
		{"Run", []*cobra.Command{
			runcmd.ServeCommand(out, conn),
			runcmd.StatusCommand(out, conn),
			runcmd.DemoCommand(out, run),
			runcmd.ConsoleCommand(out, conn),
		}},
		{"Write", []*cobra.Command{
			writecmd.AppendCommand(out, conn),
			writecmd.ImportCommand(out, conn),
			writecmd.BlobCommand(out, conn),
		}},
		{"Read", []*cobra.Command{
			readcmd.CatCommand(out, conn),
			readcmd.ShowCommand(out, conn),
			readcmd.LogCommand(out, conn),
			readcmd.FindCommand(out, conn),
		}},
		{"Audit", []*cobra.Command{
			auditcmd.VerifyCommand(out, conn),
			auditcmd.CheckpointCommand(out, conn),
			auditcmd.ProveCommand(out, conn),
			auditcmd.CheckCommand(out),
			auditcmd.ExportCommand(out, conn),
		}},
		{"Forget", []*cobra.Command{
			forgetcmd.EraseCommand(out, conn),
			forgetcmd.ErasuresCommand(out, conn),
			forgetcmd.CertificateCommand(out, conn),
			forgetcmd.HoldCommand(out, conn),
			forgetcmd.RetentionCommand(out, conn),
			forgetcmd.DeletionLedgerCommand(out),
		}},
		{"Back up", []*cobra.Command{
			backupcmd.SnapshotCommand(out, conn),
			backupcmd.RestoreCommand(out, conn),
		}},
		{"Administer", []*cobra.Command{
			admincmd.TokenCommand(out, conn),
			admincmd.TenantCommand(out, conn),
			admincmd.AdoptCommand(out, conn),
			admincmd.ReindexCommand(out, conn),
			versionCommand(out),
		}},
	}
}

func versionCommand(out *terminal.Terminal) *cobra.Command {
	return cmdline.Bare("version", "Print this program's version", func(context.Context) error {
		return out.PrintResult(map[string]string{"version": server.Version()}, "lacuna %s\n", server.Version())
	})
}
