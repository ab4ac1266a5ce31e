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
			// serve, status, demo
		}},
		{"Write", []*cobra.Command{
			// append, import, blob
		}},
		{"Read", []*cobra.Command{
			// cat, show, log, find
		}},
		{"Audit", []*cobra.Command{
			// verify, checkpoint, prove, check, export
		}},
		{"Forget", []*cobra.Command{
			// erase, erasures, certificate, hold, retention, deletion-ledger
		}},
		{"Back up", []*cobra.Command{
			// snapshot, restore
		}},
		{"Administer", []*cobra.Command{
			// token, tenant, version
		}},
	}
}
