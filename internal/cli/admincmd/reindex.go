package admincmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
)

func ReindexCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var where cmdline.FolderFlags
	cmd := &cobra.Command{
		Use:   "reindex",
		Short: "Rebuild a stopped ledger's indexes",
		Long: "Rebuilds all that a tenant derives from its entries and packs: the index, the Merkle tree\n" +
			"and the places of blobs. It changes no entry and no content, and can be interrupted.\n" +
			"The daemon must be stopped, and the disk needs room for a second copy of chain.db.",
		Example: `  lacuna reindex
  lacuna reindex --data /var/lib/lacuna --config /etc/lacuna/lacuna.yaml --tenant loans`,
	}
	where.Register(cmd)
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		dir, err := where.Folder(conn.Data)
		if err != nil {
			return err
		}
		disk := dir.Disk()
		homes, err := where.Homes(disk)
		if err != nil {
			return err
		}
		defer homes.Close()
		o := ledger.Options{Dir: dir.TenantDir(conn.Tenant), KeysDir: dir.KeysDir(conn.Tenant), Roots: homes.Roots, Disk: disk}
		if !ledger.Exists(o.Dir) {
			return fmt.Errorf("%s has no tenant %q", conn.Data, conn.Tenant)
		}
		bar := out.Progress("reindexing")
		done, err := ledger.Reindex(ctx, o, bar.Set)
		bar.Close()
		if err != nil {
			return err
		}
		if errors.Is(cluster.RefuseAlone(dir), ledger.ErrMember) {
			out.Noticef("Entries that only this member's Raft log has are not counted. Its next start indexes them.")
		}
		return out.PrintResult(map[string]uint64{"size": uint64(done.Size), "relocated": uint64(done.Relocated)},
			"Rebuilt the indexes of %d entries, and found %d blobs again.\n", done.Size, done.Relocated)
	})
}
