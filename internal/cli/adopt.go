package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) adoptCommand() *cobra.Command {
	request := new(lacunav1.AdoptRequest)
	cmd := &cobra.Command{
		Use:   "adopt (--moved | --copy)",
		Short: "Say what a data folder that may be a copy is",
		Long: "A data folder that was copied, or moved to another file system, serves but writes to no store\n" +
			"or witness until you say which it is. Its daemon must be running. Either answer is final,\n" +
			"covers every tenant that is in doubt, and needs the first admin token.",
		Example: `  lacuna adopt --moved --data /var/lib/lacuna
  lacuna adopt --copy --data ./staging`,
		Args: cobra.NoArgs,
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, _ []string) error {
			adopted, err := admin.Adopt(ctx, request)
			if err != nil {
				return err
			}
			for _, notice := range adopted.GetNotices() {
				a.noticef("%s", safe(notice))
			}
			tenants := safe(strings.Join(adopted.GetTenants(), ", "))
			switch {
			case a.json:
				return a.printJSON(adopted)
			case tenants == "":
				a.printf("No tenant was in doubt.\n")
			case request.GetCopy():
				a.printf("Adopted as a copy: %s. It leaves the original's stores alone, and no erasure in either reaches the other.\n", tenants)
			default:
				a.printf("Adopted as moved: %s. Never serve the folder that it came from again, and destroy its keys.\n", tenants)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&request.Moved, "moved", false, "this folder takes the place of the one that it came from, stores and all")
	cmd.Flags().BoolVar(&request.Copy, "copy", false, "the original lives on, and keeps its stores")
	cmd.MarkFlagsOneRequired("moved", "copy")
	cmd.MarkFlagsMutuallyExclusive("moved", "copy")
	return cmd
}
