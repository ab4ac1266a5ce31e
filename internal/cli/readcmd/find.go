package readcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func FindCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	req := new(lacunav1.FindRequest)
	cmd := &cobra.Command{
		Use:   "find TEXT",
		Short: "List the retained facts whose content holds a text",
		Long: `Searches every retained payload, view, projection and name. TEXT matches inside words too, in any
letter case, across any white space, with any kind of apostrophe or dash, and where JSON, HTML
or a URL escapes it. It does not match inside base64, compressed or encrypted content, or text
that is not UTF-8. Streams whose names hold TEXT are listed on standard error.`,
		Example: `  lacuna find ada@example.org
  lacuna find "Ada Byron" --json | jq .seq`,
	}
	cmd.Flags().Uint64Var(&req.Limit, "limit", 0, "stop after `N` facts; 0 is no limit")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, text string) error {
		req.Tenant = conn.Tenant
		req.Text = text
		bar := out.Progress("Searching")
		defer bar.Close()
		var damaged []uint64
		var found, streams int
		for page, err := range lacunav1.Responses(ctx, conn.Compliance().Find, req) {
			if err != nil {
				return err
			}
			bar.Clear()
			for _, e := range page.GetEntries() {
				e.Origin = page.GetOrigin()
				if err := present.PrintEntry(out, e); err != nil {
					return err
				}
			}
			if err := out.Stdout.Flush(); err != nil {
				return err
			}
			for _, stream := range page.GetStreams() {
				out.Noticef("The name of a stream holds this text: %s", terminal.Safe(stream))
			}
			streams += len(page.GetStreams())
			damaged = append(damaged, page.GetDamaged()...)
			found += len(page.GetEntries())
			bar.Set(chain.Seq(page.GetNext()), chain.Seq(page.GetSize()))
		}
		switch {
		case len(damaged) > 0:
			return fmt.Errorf("%s could not be searched, being damaged (%s); `lacuna verify --deep` lists them all",
				present.Counted(len(damaged), "fact"), present.FirstSeqs(damaged))
		case found == 0 && streams > 0 && !out.JSON:
			out.Noticef("No content of a retained fact holds it. `lacuna log --stream` lists a stream's facts.")
		case found == 0 && !out.JSON:
			out.Noticef("No retained fact holds this text.")
		}
		return nil
	})
}
