package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
)

func (a *app) reindexCommand() *cobra.Command {
	var where folderFlags
	cmd := &cobra.Command{
		Use:   "reindex",
		Short: "Rebuild a stopped ledger's indexes",
		Long: "Rebuilds all that a tenant derives from its entries and packs: the index, the Merkle tree\n" +
			"and the places of blobs. It changes no entry and no content, and can be interrupted.\n" +
			"The daemon must be stopped, and the disk needs room for a second copy of chain.db.",
		Example: `  lacuna reindex
  lacuna reindex --data /var/lib/lacuna --config /etc/lacuna/lacuna.yaml --tenant loans`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := where.folder(a.data)
			if err != nil {
				return err
			}
			o := ledger.Options{Dir: dir.TenantDir(a.tenant), KeysDir: dir.KeysDir(a.tenant)}
			if !ledger.Exists(o.Dir) {
				return fmt.Errorf("%s has no tenant %q", a.data, a.tenant)
			}
			bar := a.progress("reindexing", -1, false)
			done, err := ledger.Reindex(cmd.Context(), o, func(done, all chain.Seq) {
				bar.ChangeMax64(int64(all))
				_ = bar.Set64(int64(done))
			})
			if _ = bar.Close(); err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]uint64{"size": uint64(done.Size), "relocated": uint64(done.Relocated)})
			}
			a.printf("Rebuilt the indexes of %d entries, and found %d blobs again.\n", done.Size, done.Relocated)
			return nil
		},
	}
	where.register(cmd)
	return cmd
}
