package backupcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/roots"
)

// maxRestoreFindings is how many findings a restore prints.
const maxRestoreFindings = 20

type restoreOptions struct {
	restore.Options
	cmdline.StoreFlags
	from, config string
	add          bool
}

func RestoreCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var o restoreOptions
	cmd := &cobra.Command{
		Use:   "restore --from STORE --data NEW_DIR",
		Short: "Make a new data folder from a snapshot",
		Long: "Verifies a snapshot while it copies it into a folder that is new or empty, and applies the\n" +
			"erasures, holds, retention rules and revocations that came after it. The ledger goes on under\n" +
			"a new origin and key. The store is only read. docs/backups.md has a drill.\n\n" +
			"After a cluster has lost its majority, STORE can be the folder of a stopped member. Every\n" +
			"tenant is then restored, unless --tenant names one, and --keys is that member's keys.dir.",
		Example: `  lacuna restore --from /mnt/backup/default --data /var/lib/lacuna
  lacuna restore --from /mnt/tape/default --keys /mnt/backup/default --data /var/lib/lacuna
  lacuna restore --from s3://backups/default --identity backup.key --data ./drill --drill
  lacuna restore --from /var/lib/lacuna --data /var/lib/lacuna-new --config lacuna.yaml   # a member's folder`,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.from, "from", "", "the `STORE`: a folder, s3://BUCKET/PREFIX, or a member's data folder")
	o.Register(cmd)
	flags.StringVar(&o.Snapshot, "snapshot", "", "the snapshot's `ID` (default the newest)")
	flags.StringVar(&o.config, "config", os.Getenv("LACUNA_CONFIG"), "the daemon's configuration `FILE`, for keys and s3 [$LACUNA_CONFIG]")
	flags.BoolVar(&o.Drill, "drill", false, "cut the new ledger off from the stores, because the old one is still in use")
	flags.BoolVar(&o.add, "add", false, "add the tenant to a data folder that has others")
	flags.BoolVar(&o.AllowDamage, "allow-damage", false, "restore a sound chain even if some of its blobs are damaged")
	flags.BoolVar(&o.AllowOldKeys, "allow-old-keys", false, "take an old copy of the keys half, which brings back what was erased since")
	_ = cmd.MarkFlagRequired("from") // the flag exists
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		var tenant string
		if cmd.Flags().Changed("tenant") || conn.Tenant != datadir.DefaultTenant {
			tenant = conn.Tenant
		}
		return restoreFolder(ctx, out, conn.Data, tenant, o)
	})
}

// A restoreRun is one run of the command.
type restoreRun struct {
	restoreOptions
	out      *terminal.Terminal
	settings config.Config
	dir      datadir.Dir // the new one
}

// restoreFolder takes the tenant that was asked for, or "".
func restoreFolder(ctx context.Context, out *terminal.Terminal, data, tenant string, o restoreOptions) error {
	c, err := cmdline.OptionalConfig(o.config)
	if err != nil {
		return err
	}
	run := &restoreRun{restoreOptions: o, out: out, settings: c, dir: c.Dir(data)}
	if restore.IsStore(o.from) {
		return run.fromStore(ctx, tenant)
	}
	member, err := cluster.ReadIdentity(datadir.Dir{Path: o.from})
	if err != nil {
		return err
	}
	if member.Cluster != 0 {
		return run.fromMember(ctx, member, tenant)
	}
	return run.fromStore(ctx, tenant)
}

func (run *restoreRun) fromStore(ctx context.Context, tenant string) error {
	source, err := run.Source(run.from, run.settings)
	if err != nil {
		return err
	}
	from, err := source.Find(ctx, run.Snapshot)
	if err != nil {
		return err
	}
	run.Snapshot = from.ID
	tenant = cmp.Or(tenant, from.Tenant)
	if err := errors.Join(datadir.ValidateTenant(tenant), checkNew(run.dir, tenant, run.add)); err != nil {
		return err
	}
	var restored restore.Restored
	err = run.build(tenant, func(into ledger.Options, o restore.Options) (err error) {
		restored, err = source.Restore(ctx, into, o)
		return err
	})
	if err != nil {
		return err
	}
	return run.print(tenant, restored, nil)
}

// build has fill make one tenant of the new folder, and shows its progress and findings.
func (run *restoreRun) build(tenant string, fill func(ledger.Options, restore.Options) error) error {
	out, dir, o := run.out, run.dir, run.Options
	disk := durable.ForOwnerOf(dir.Path)
	homes, err := homesForRestore(run.settings, dir.Path, o.Drill, disk)
	if err != nil {
		return err
	}
	defer homes.Close()

	bar := out.Progress("restoring")
	findings := 0
	o.Progress = bar.Set
	o.Report = func(f chain.Finding) {
		findings++
		if findings <= maxRestoreFindings {
			out.Noticef("%s", terminal.Safe(f.String()))
		}
	}
	into := ledger.Options{Dir: dir.TenantDir(tenant), KeysDir: dir.KeysDir(tenant), Tenant: tenant, Roots: homes.Roots, Disk: disk}
	err = fill(into, o)
	bar.Close()
	if findings > maxRestoreFindings {
		out.Noticef("… and %d more, which `lacuna verify --deep` lists.", findings-maxRestoreFindings)
	}
	if err != nil || !o.Drill {
		return err
	}
	// The daemon of a copy leaves the original's stores alone, even if its configuration names them.
	if err := ledger.WriteMarker(disk, into.Dir, true); err != nil {
		return fmt.Errorf("the drill's folder could not be marked as a copy, so remove it and do not serve it: %w", err)
	}
	return nil
}

// homesForRestore says where the restored ledger makes its root. A drill keeps its own in its folder, so that removing that leaves nothing.
func homesForRestore(c config.Config, data string, drill bool, disk durable.Disk) (*roots.Homes, error) {
	if drill {
		c.Keys.Root = ""
	}
	if err := c.ValidateKeys(data); err != nil {
		return nil, err
	}
	homes, err := roots.Open(c.Keys.Root, disk)
	if err == nil {
		err = homes.CheckWritable()
	}
	return homes, err
}

// checkNew refuses a folder that holds anything but what a restore of this tenant left.
func checkNew(dir datadir.Dir, tenant string, add bool) error {
	member, err := cluster.ReadIdentity(dir)
	if member.Cluster != 0 {
		return fmt.Errorf("%s belongs to a member of a cluster, whose tenants come only from that cluster; "+
			"restore into a new folder, from which a new cluster can be founded", dir.Path)
	}
	if add || err != nil {
		return err
	}
	entries, err := os.ReadDir(dir.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	tenants, err := dir.Tenants()
	foreign := slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return !slices.Contains([]string{"tenants", "keys", "lost+found"}, e.Name())
	})
	otherTenants := slices.ContainsFunc(tenants, func(name string) bool { return name != tenant })
	if (foreign || otherTenants) && !ledger.IsRestoring(dir.TenantDir(tenant)) {
		return fmt.Errorf("%s is not empty, and a restore overwrites nothing; "+
			"name a new folder, or give --add to put another tenant in this one", dir.Path)
	}
	return err
}

type restoredJSON struct {
	// One of Snapshot and Member is set.
	Snapshot string      `json:"snapshot,omitempty"`
	Member   *memberJSON `json:"member,omitempty"`
	Tenant   string      `json:"tenant"`
	Restored chain.Seq   `json:"restored"`
	// Lost counts the later entries that the store knew of. LostInAll is always "unknown".
	Lost      chain.Seq          `json:"lost"`
	LostInAll string             `json:"lost_in_all"`
	LastHeard time.Time          `json:"last_heard"`
	Size      chain.Seq          `json:"size"`
	Origin    string             `json:"origin"`
	Key       string             `json:"key"`
	Repeated  map[chain.Kind]int `json:"repeated"`
	Moot      map[chain.Kind]int `json:"moot"`
	Omitted   []restore.Omission `json:"omitted"`
	Damaged   uint64             `json:"damaged"`
	Stores    []string           `json:"stores"`
}

// print takes a member if the ledger is not from a snapshot.
func (run *restoreRun) print(tenant string, r restore.Restored, member *memberJSON) error {
	out := run.out
	var stores []string
	for _, s := range r.Stores {
		stores = append(stores, s.Keys)
	}
	if r.Overtaken && len(stores) > 0 {
		out.Noticef("The store has later snapshots. No erasure in this ledger removes the facts that only they hold; " +
			"`lacuna snapshot forget` does.")
	}
	for _, o := range r.Omitted {
		out.Noticef("The %s that %s recorded at %s, as entry %d of %s, %s.",
			o.Kind, terminal.Safe(o.By), o.Time.Format(time.RFC3339), o.Seq, terminal.Safe(o.Origin), o.Problem)
	}
	if out.JSON {
		return out.PrintJSON(restoredJSON{
			Snapshot: r.From.ID, Member: member, Tenant: tenant, Restored: r.From.Size, Lost: r.Lost, LostInAll: "unknown", LastHeard: r.LastHeard,
			Size: r.Size, Origin: r.Origin, Key: r.Key, Repeated: r.Repeated, Moot: r.Moot,
			Omitted: r.Omitted, Damaged: r.Damaged, Stores: stores,
		})
	}
	out.Printf("Restored the tenant %s into %s.\n", tenant, terminal.Safe(run.dir.Path))
	var rows terminal.Fields
	if member != nil {
		member.describe(&rows)
	} else {
		rows.Add("snapshot", fmt.Sprintf("%s, taken %s", r.From.ID, r.From.Time.Format(time.RFC3339)))
	}
	lost := "how many later ones are lost is unknown"
	if r.Lost > 0 {
		lost = fmt.Sprintf("at least %d later ones are lost, and how many more is unknown", r.Lost)
	}
	rows.Add("entries", fmt.Sprintf("%d restored; %s", r.From.Size, lost))
	rows.Add("last heard", r.LastHeard.Format(time.RFC3339)+"; order again any erasure, hold or revocation from after that")
	for _, kind := range slices.Sorted(maps.Keys(r.Repeated)) {
		rows.Add("applied", present.Counted(r.Repeated[kind], "later "+string(kind)))
	}
	for _, kind := range slices.Sorted(maps.Keys(r.Moot)) {
		rows.Add("moot", present.Counted(r.Moot[kind], "later "+string(kind))+", about nothing that was restored")
	}
	if len(r.Omitted) > 0 {
		rows.Add("INCOMPLETE", present.Counted(len(r.Omitted), "later record")+" could not be repeated in full")
	}
	if r.Damaged > 0 {
		rows.Add("DAMAGED", present.Counted(r.Damaged, "finding")+"; `lacuna verify --deep` names the facts")
	}
	rows.Add("new origin", r.Origin)
	rows.Add("new key", r.Key)
	for _, store := range stores {
		rows.Add("erasures reach", store)
	}
	out.PrintTable(rows)
	return nil
}
