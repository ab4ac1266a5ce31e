package cli

import "github.com/spf13/cobra"

type commandGroup struct {
	title    string
	commands []*cobra.Command
}

// commands lists every command, in the order that help shows them.
func (a *app) commands() []commandGroup {
	return []commandGroup{
		{"Run", []*cobra.Command{
			a.serveCommand(),
			a.statusCommand(),
			a.demoCommand(),
			a.consoleCommand(),
		}},
		{"Write", []*cobra.Command{
			a.appendCommand(),
			a.importCommand(),
			a.blobCommand(),
		}},
		{"Read", []*cobra.Command{
			a.catCommand(),
			a.showCommand(),
			a.logCommand(),
			a.findCommand(),
		}},
		{"Audit", []*cobra.Command{
			a.verifyCommand(),
			a.checkpointCommand(),
			a.proveCommand(),
			a.checkCommand(),
			a.exportCommand(),
		}},
		{"Forget", []*cobra.Command{
			a.eraseCommand(),
			a.erasuresCommand(),
			a.certificateCommand(),
			a.holdCommand(),
			a.retentionCommand(),
			a.deletionLedgerCommand(),
		}},
		{"Back up", []*cobra.Command{
			a.snapshotCommand(),
			a.restoreCommand(),
		}},
		{"Administer", []*cobra.Command{
			a.tokenCommand(),
			a.tenantCommand(),
			a.adoptCommand(),
			a.reindexCommand(),
			a.versionCommand(),
		}},
	}
}
