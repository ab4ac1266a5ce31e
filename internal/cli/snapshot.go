package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) snapshotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshot", Short: "Take, list and forget backups that erasures reach"}
	cmd.AddCommand(a.snapshotCreateCommand(), a.snapshotListCommand(), a.snapshotForgetCommand(), a.snapshotStoresCommand(), a.snapshotRetireCommand())
	return cmd
}

func (a *app) snapshotCreateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "create",
		Short: "Copy what is new to the tenant's snapshot store",
		Long: "Takes a snapshot while appends go on. The daemon's configuration names the store, in\n" +
			"snapshots.store. One that is interrupted keeps what it had copied, for the next.",
		Example: "  lacuna snapshot create",
		Args:    cobra.NoArgs,
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, _ []string) error {
			made, err := a.createSnapshot(ctx, admin)
			if err != nil {
				return err
			}
			s := made.GetSnapshot()
			if !a.json {
				a.printf("Took snapshot %s of %d entries, writing %s.\n", safe(s.GetId()), s.GetSize(), humanize.IBytes(made.GetWritten()))
			} else if err := a.printJSON(createdJSON{s.GetId(), s.GetSize(), s.GetTakenAt().AsTime(), s.GetOrigin(), made.GetWritten(), made.GetDamaged()}); err != nil {
				return err
			}
			if made.GetDamaged() > 0 {
				return fmt.Errorf("the snapshot lacks %s that the ledger cannot open; `lacuna verify --deep` names the facts", counted(made.GetDamaged(), "blob"))
			}
			return nil
		}),
	}
}

type createdJSON struct {
	ID      string    `json:"id"`
	Size    uint64    `json:"size"`
	TakenAt time.Time `json:"taken_at"`
	Origin  string    `json:"origin"`
	Written uint64    `json:"written"`
	Damaged uint64    `json:"damaged"`
}

func (a *app) createSnapshot(ctx context.Context, admin lacunav1.AdminServiceClient) (*lacunav1.CreateSnapshotResponse, error) {
	stream, err := admin.CreateSnapshot(ctx, &lacunav1.CreateSnapshotRequest{Tenant: a.tenant})
	if err != nil {
		return nil, err
	}
	bar := a.entryBar("copying")
	defer bar.close()
	for {
		resp, err := stream.Recv()
		if err != nil || resp.GetSnapshot() != nil {
			return resp, err
		}
		bar.set(resp.GetCopied(), resp.GetSize())
	}
}

func (a *app) snapshotListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the snapshots in the tenant's store",
		Example: "  lacuna snapshot list",
		Args:    cobra.NoArgs,
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, _ []string) error {
			var all []*lacunav1.Snapshot
			for req := (&lacunav1.ListSnapshotsRequest{Tenant: a.tenant}); ; req.After = all[len(all)-1].GetId() {
				page, err := admin.ListSnapshots(ctx, req)
				if err != nil {
					return err
				}
				if all = append(all, page.GetSnapshots()...); !page.GetMore() {
					break
				}
			}
			return printList(a, all, []string{"ID", "TAKEN", "ENTRIES"}, func(s *lacunav1.Snapshot) []string {
				return []string{s.GetId(), s.GetTakenAt().AsTime().Format(time.RFC3339), fmt.Sprint(s.GetSize())}
			})
		}),
	}
}

func (a *app) snapshotForgetCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "forget ID",
		Short: "Remove a snapshot from the tenant's store",
		Long: "Removes a snapshot, so that it can no longer be restored. Later snapshots build on its\n" +
			"data, so room is given back only with the last snapshot of an origin.",
		Example: "  lacuna snapshot forget 3f9a1c2e77d0-1042",
		Args:    cobra.ExactArgs(1),
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, args []string) error {
			if err := a.confirm(ctx, yes, fmt.Sprintf("Snapshot %s will no longer be there to restore. Forget it?", safe(args[0]))); err != nil {
				return err
			}
			if _, err := admin.ForgetSnapshot(ctx, &lacunav1.ForgetSnapshotRequest{Tenant: a.tenant, Id: args[0]}); err != nil {
				return err
			}
			if a.json {
				return a.printJSON(map[string]string{"id": args[0]})
			}
			a.printf("Forgot snapshot %s.\n", safe(args[0]))
			return nil
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func (a *app) snapshotStoresCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stores",
		Short:   "List the stores that the chain records, which every erasure must reach",
		Example: "  lacuna snapshot stores",
		Args:    cobra.NoArgs,
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, _ []string) error {
			listed, err := admin.ListStores(ctx, &lacunav1.ListStoresRequest{Tenant: a.tenant})
			if err != nil {
				return err
			}
			return printList(a, listed.GetStores(), []string{"SEQ", "STATE", "KEYS", "DATA"}, func(s *lacunav1.SnapshotStore) []string {
				state := "in force"
				if s.GetRetired() != 0 {
					state = fmt.Sprint("retired by entry ", s.GetRetired())
				}
				return []string{fmt.Sprint(s.GetSeq()), state, s.GetKeys(), s.GetData()}
			})
		}),
	}
}

func (a *app) snapshotRetireCommand() *cobra.Command {
	var yes bool
	var reason string
	cmd := &cobra.Command{
		Use:   "retire STORE",
		Short: "Give up a store that is lost for good",
		Long: "Records that erasures no longer reach a store, which lets those that wait for it complete.\n" +
			"The store is not touched, and every later certificate says that it may still hold secrets.\n" +
			"STORE is the seq or the keys location that `lacuna snapshot stores` shows.",
		Example: "  lacuna snapshot retire /mnt/backup/default --reason 'the disk failed and was destroyed'",
		Args:    cobra.ExactArgs(1),
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, args []string) error {
			if err := a.confirm(ctx, yes, fmt.Sprintf("No erasure will reach %s, and certificates will say so. Retire it?", safe(args[0]))); err != nil {
				return err
			}
			resp, err := admin.RetireStore(ctx, &lacunav1.RetireStoreRequest{Tenant: a.tenant, Store: args[0], Reason: reason})
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(resp.GetStore())
			}
			a.printf("Retired %s in entry %d. Erasures that waited for it complete by themselves.\n", safe(resp.GetStore().GetKeys()), resp.GetStore().GetRetired())
			return nil
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, in `TEXT` that is sealed like any content")
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	_ = cmd.MarkFlagRequired("reason") // the flag exists
	return cmd
}

// An entryBar is a progress bar that learns its total from the first report.
type entryBar struct {
	open func(total int64) *progressbar.ProgressBar
	bar  *progressbar.ProgressBar
}

func (a *app) entryBar(title string) *entryBar {
	return &entryBar{open: func(total int64) *progressbar.ProgressBar { return a.progress(title, total, false) }}
}

func (b *entryBar) set(done, all uint64) {
	if b.bar == nil {
		b.bar = b.open(int64(all))
	}
	_ = b.bar.Set64(int64(min(done, all-1))) // it stays until the work after the last entry is done
}

func (b *entryBar) close() {
	if b.bar != nil {
		_ = b.bar.Close()
	}
}
