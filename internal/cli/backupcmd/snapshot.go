// Package backupcmd has the commands that take and restore snapshots.
package backupcmd

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func SnapshotCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("snapshot", "Take, list and forget backups that erasures reach",
		snapshotCreateCommand(out, conn), snapshotListCommand(out, conn), snapshotForgetCommand(out, conn),
		snapshotStoresCommand(out, conn), snapshotRetireCommand(out, conn))
}

func snapshotCreateCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Copy what is new to the tenant's snapshot store",
		Long: "Takes a snapshot while appends go on. The daemon's configuration names the store, in\n" +
			"snapshots.store. One that is interrupted keeps what it had copied, for the next.",
		Example: "  lacuna snapshot create",
	}
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		made, err := createSnapshot(ctx, out, conn)
		if err != nil {
			return err
		}
		s := made.GetSnapshot()
		created := createdJSON{s.GetId(), s.GetSize(), s.GetTakenAt().AsTime(), s.GetOrigin(), made.GetWritten(), made.GetDamaged()}
		err = out.PrintResult(created, "Took snapshot %s of %d entries, writing %s.\n",
			terminal.Safe(s.GetId()), s.GetSize(), humanize.IBytes(made.GetWritten()))
		if err == nil && made.GetDamaged() > 0 {
			return fmt.Errorf("the snapshot lacks %s that the ledger cannot open; `lacuna verify --deep` names the facts",
				present.Counted(made.GetDamaged(), "blob"))
		}
		return err
	})
}

type createdJSON struct {
	ID      string    `json:"id"`
	Size    uint64    `json:"size"`
	TakenAt time.Time `json:"taken_at"`
	Origin  string    `json:"origin"`
	Written uint64    `json:"written"`
	Damaged uint64    `json:"damaged"`
}

func createSnapshot(ctx context.Context, out *terminal.Terminal, conn *connect.Connection) (*lacunav1.CreateSnapshotResponse, error) {
	stream, err := conn.Admin().CreateSnapshot(ctx, &lacunav1.CreateSnapshotRequest{Tenant: conn.Tenant})
	if err != nil {
		return nil, err
	}
	bar := out.Progress("copying")
	defer bar.Close()
	for {
		resp, err := stream.Recv()
		if err != nil || resp.GetSnapshot() != nil {
			return resp, err
		}
		bar.Set(chain.Seq(resp.GetCopied()), chain.Seq(resp.GetSize()))
	}
}

func snapshotListCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("snapshot list", "List the snapshots in the tenant's store", func(ctx context.Context) error {
		var all []*lacunav1.Snapshot
		req := &lacunav1.ListSnapshotsRequest{Tenant: conn.Tenant}
		for {
			page, err := conn.Admin().ListSnapshots(ctx, req)
			if err != nil {
				return err
			}
			all = append(all, page.GetSnapshots()...)
			if !page.GetMore() {
				break
			}
			req.After = all[len(all)-1].GetId()
		}
		return terminal.PrintList(out, all, []string{"ID", "TAKEN", "ENTRIES"}, func(s *lacunav1.Snapshot) []string {
			return []string{s.GetId(), present.Time(s.GetTakenAt()), fmt.Sprint(s.GetSize())}
		})
	})
}

func snapshotForgetCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "forget ID",
		Short: "Remove a snapshot from the tenant's store",
		Long: "Removes a snapshot, so that it can no longer be restored. Later snapshots build on its\n" +
			"data, so room is given back only with the last snapshot of an origin.",
		Example: "  lacuna snapshot forget 3f9a1c2e77d0-1042",
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, id string) error {
		question := fmt.Sprintf("Snapshot %s will no longer be there to restore. Forget it?", terminal.Safe(id))
		if err := connectAndConfirm(ctx, out, conn, yes, question); err != nil {
			return err
		}
		req := &lacunav1.ForgetSnapshotRequest{Tenant: conn.Tenant, Id: id}
		if _, err := conn.Admin().ForgetSnapshot(ctx, req); err != nil {
			return err
		}
		return out.PrintResult(map[string]string{"id": id}, "Forgot snapshot %s.\n", terminal.Safe(id))
	})
}

func snapshotStoresCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("snapshot stores", "List the stores that the chain records, which every erasure must reach", func(ctx context.Context) error {
		listed, err := conn.Admin().ListStores(ctx, &lacunav1.ListStoresRequest{Tenant: conn.Tenant})
		if err != nil {
			return err
		}
		return terminal.PrintList(out, listed.GetStores(), []string{"SEQ", "STATE", "KEYS", "DATA"}, func(s *lacunav1.SnapshotStore) []string {
			state := "in force"
			if s.GetRetired() != 0 {
				state = fmt.Sprint("retired by entry ", s.GetRetired())
			}
			return []string{fmt.Sprint(s.GetSeq()), state, s.GetKeys(), s.GetData()}
		})
	})
}

func snapshotRetireCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var yes bool
	var reason string
	cmd := &cobra.Command{
		Use:   "retire STORE",
		Short: "Give up a store that is lost for good",
		Long: "Records that erasures no longer reach a store, which lets those that wait for it complete.\n" +
			"The store is not touched, and every later certificate says that it may still hold secrets.\n" +
			"STORE is the seq or the keys location that `lacuna snapshot stores` shows.",
		Example: "  lacuna snapshot retire /mnt/backup/default --reason 'the disk failed and was destroyed'",
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, in `TEXT` that is sealed like any content")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	_ = cmd.MarkFlagRequired("reason") // the flag exists
	return cmdline.WithOneArg(cmd, func(ctx context.Context, store string) error {
		question := fmt.Sprintf("No erasure will reach %s, and certificates will say so. Retire it?", terminal.Safe(store))
		if err := connectAndConfirm(ctx, out, conn, yes, question); err != nil {
			return err
		}
		req := &lacunav1.RetireStoreRequest{Tenant: conn.Tenant, Store: store, Reason: reason}
		resp, err := conn.Admin().RetireStore(ctx, req)
		if err != nil {
			return err
		}
		return out.PrintResult(resp.GetStore(), "Retired %s in entry %d. Erasures that waited for it complete by themselves.\n",
			terminal.Safe(resp.GetStore().GetKeys()), resp.GetStore().GetRetired())
	})
}

// connectAndConfirm asks nothing if there is no daemon to act on the answer.
func connectAndConfirm(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, yes bool, question string) error {
	if _, err := conn.Connect(ctx); err != nil {
		return err
	}
	return out.Confirm(ctx, yes, question)
}
