package admincmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func AdoptCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	request := new(lacunav1.AdoptRequest)
	cmd := &cobra.Command{
		Use:   "adopt (--moved | --copy)",
		Short: "Say what a data folder that may be a copy is",
		Long: "A data folder that was copied, or moved to another file system, serves but writes to no store\n" +
			"or witness until you say which it is. Its daemon must be running. Either answer is final,\n" +
			"covers every tenant that is in doubt, and needs the first admin token.",
		Example: `  lacuna adopt --moved --data /var/lib/lacuna
  lacuna adopt --copy --data ./staging`,
	}
	cmd.Flags().BoolVar(&request.Moved, "moved", false, "this folder takes the place of the one that it came from, stores and all")
	cmd.Flags().BoolVar(&request.Copy, "copy", false, "the original lives on, and keeps its stores")
	cmd.MarkFlagsOneRequired("moved", "copy")
	cmd.MarkFlagsMutuallyExclusive("moved", "copy")
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		adopted, err := conn.Admin().Adopt(ctx, request)
		if err != nil {
			return err
		}
		for _, notice := range adopted.GetNotices() {
			out.Noticef("%s", terminal.Safe(notice))
		}
		tenants := terminal.Safe(strings.Join(adopted.GetTenants(), ", "))
		switch {
		case out.JSON:
			return out.PrintJSON(adopted)
		case tenants == "":
			out.Printf("No tenant was in doubt.\n")
		case request.GetCopy():
			out.Printf("Adopted as a copy: %s. It leaves the original's stores and root key alone, and no erasure in either reaches the other.\n", tenants)
		default:
			out.Printf("Adopted as moved: %s. Never serve the folder that it came from again, and destroy its keys.\n", tenants)
		}
		return nil
	})
}
