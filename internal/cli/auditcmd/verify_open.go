package auditcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// A verifiable is a chain, wherever it is kept.
type verifiable struct {
	checkpoint []byte
	// source is nil for a store, whose snapshots deep reads, with or without --deep.
	source chain.Source
	// deep verifies the chain and its content. It is nil if there is no content.
	deep func(context.Context, chain.Verifier) (audit.DeepSummary, error)
	// byDaemon is set if the result of deep rests on the daemon's word.
	byDaemon     bool
	unsignedTail bool
	// noKeysHalf is set by deep, for a store that has only its data half.
	noKeysHalf bool
	// files is nil if there is nothing to close.
	files io.Closer
}

// An unopenedError is damage that leaves nothing to verify.
type unopenedError struct{ chain.Finding }

func (e unopenedError) Error() string { return e.String() }

func openTarget(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, o verifyOptions, args []string) (*verifiable, error) {
	if len(args) == 0 {
		if _, err := conn.Locate(); err != nil && ledger.Exists(datadir.Dir{Path: conn.Data}.TenantDir(conn.Tenant)) {
			return nil, fmt.Errorf("no daemon serves %s; `lacuna verify %[1]s` checks it while it is stopped", conn.Data)
		}
		return openDaemon(ctx, conn, len(o.witnesses) > 0)
	}
	target, err := openOffline(ctx, out, conn, o, args[0])
	if errors.Is(err, durable.ErrLocked) {
		out.Noticef("%s is in use, so the entries come from its daemon.", terminal.Safe(args[0]))
		conn.Data = args[0]
		conn.Addr = ""
		return openDaemon(ctx, conn, len(o.witnesses) > 0)
	}
	return target, err
}

func openOffline(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, o verifyOptions, path string) (*verifiable, error) {
	if restore.IsStore(path) {
		return openStore(ctx, o, path)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return openExport(path)
	}
	tenants, _ := datadir.Dir{Path: path}.Tenants() // a folder that has none is something else
	if len(tenants) > 0 {
		return openFolder(ctx, out, conn, o, path, tenants)
	}
	return nil, fmt.Errorf("%s is neither a data folder, which has tenants/, nor a snapshot store, which has data/ and keys/", path)
}

func openExport(path string) (*verifiable, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	export, err := chain.OpenExport(file)
	if errors.Is(err, chain.ErrNotExport) {
		err = fmt.Errorf("%w; `lacuna check` is for proofs and certificates", err)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return &verifiable{source: export, checkpoint: export.Checkpoint(), files: file}, nil
}

func openFolder(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, o verifyOptions, path string, tenants []string) (*verifiable, error) {
	if !slices.Contains(tenants, conn.Tenant) {
		return nil, fmt.Errorf("%s has no tenant %q; give --tenant one of: %s", path, conn.Tenant, strings.Join(tenants, ", "))
	} else if len(tenants) > 1 {
		out.Noticef("This verifies the tenant %s, one of %d in the folder; --tenant picks another.", conn.Tenant, len(tenants))
	}
	dir, err := o.Folder(path)
	if err != nil {
		return nil, err
	}
	files, err := ledger.Inspect(dir.TenantDir(conn.Tenant), dir.KeysDir(conn.Tenant))
	if err == nil {
		err = addRaftLog(ctx, out, dir, conn.Tenant, files)
	} else if _, damaged := ledger.AsFinding(err); damaged && !ledger.Exists(dir.TenantDir(conn.Tenant)) && isJoining(dir) {
		return nil, errNothingCopied
	}
	if err != nil {
		if finding, damaged := ledger.AsFinding(err); damaged && !errors.Is(err, errNothingCopied) {
			return nil, unopenedError{finding}
		}
		return nil, err
	}
	deep := func(ctx context.Context, v chain.Verifier) (audit.DeepSummary, error) {
		if _, err := os.Stat(dir.KeysRoot()); err != nil {
			return audit.DeepSummary{}, fmt.Errorf("--deep needs the keys; if they are kept elsewhere, give --config or --keys-dir: %w", err)
		}
		homes, err := o.Homes(durable.Disk{})
		if err != nil {
			return audit.DeepSummary{}, err
		}
		defer homes.Close()
		files.UseRoots(homes.Roots)
		if err := o.useTier(files, conn.Tenant); err != nil {
			return audit.DeepSummary{}, err
		}
		return accesslog.VerifyAfter(v,
			func(v chain.Verifier) (audit.DeepSummary, error) { return files.VerifyStopped(ctx, v) },
			func(known *accesslog.Digests) ([]chain.Finding, error) {
				return accesslog.Verify(ctx, bucket.Folder{Dir: dir.TenantDir(conn.Tenant)}, known, time.Now)
			})
	}
	source := files.Source()
	return &verifiable{source: source, checkpoint: source.Checkpoint(), deep: deep, unsignedTail: true, files: files}, nil
}

var errNothingCopied = errors.New("this member was stopped while it joined its cluster, and has no entry of the tenant to verify yet; " +
	"start it again, and it copies them")

// isJoining reports whether a folder is that of a member whose Raft log has not begun. It begins once the history is copied.
func isJoining(dir datadir.Dir) bool {
	identity, err := cluster.ReadIdentity(dir)
	if err != nil || identity.Cluster == 0 {
		return false
	}
	member, err := cluster.ReadStopped(dir, identity)
	return err == nil && member.Index == 0
}

// addRaftLog gives a member's files the entries that only its Raft log has. It closes them if it fails.
func addRaftLog(ctx context.Context, out *terminal.Terminal, dir datadir.Dir, tenant string, files *ledger.Files) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, files.Close())
		}
	}()
	identity, err := cluster.ReadIdentity(dir)
	if err != nil || identity.Cluster == 0 {
		return err
	}
	member, err := cluster.ReadStopped(dir, identity)
	if err != nil {
		return err
	}
	if member.Index == 0 {
		if files.Source().Size() == 0 {
			return errNothingCopied
		}
		out.Noticef("This member was stopped while it joined its cluster, so it may have only the start of the history.")
	}
	out.Noticef("This is the copy of member %s, with its Raft log up to term %d, index %d. The cluster may have later entries, "+
		"whose erasures explain blobs that are missing here, and may have replaced unsigned ones.", terminal.Safe(identity.Name), member.Term, member.Index)
	tail := cmp.Or(member.Tails[tenant], new(ledger.Tail))
	if err := errors.Join(files.AddTail(ctx, tail.Confirmed), files.AddTail(ctx, tail.Unconfirmed)); err != nil {
		return err
	}
	if size, known := files.Source().Size(), member.State.GetTenants()[tenant].GetSize(); uint64(size) < known {
		out.Noticef("It has only %d of the %d entries that its Raft log counts, and must fetch the rest.", size, known)
	}
	return nil
}

func (o verifyOptions) useTier(files *ledger.Files, tenant string) error {
	c, err := cmdline.OptionalConfig(o.Config)
	tiering := c.Tenants[tenant].Tiering
	if err != nil || tiering.Store == "" {
		return err
	}
	tier, err := c.S3.Access().Open(tiering.Store)
	if err != nil {
		return err
	}
	return files.UseTier(tier, blobstore.MinCacheSize*8)
}

// openStore gives `verify` a snapshot store.
func openStore(ctx context.Context, o verifyOptions, location string) (*verifiable, error) {
	c, err := cmdline.OptionalConfig(o.Config)
	if err != nil {
		return nil, err
	}
	source, err := o.Source(location, c)
	if err != nil {
		return nil, err
	}
	newest, err := source.Find(ctx, "")
	if errors.Is(err, snapstore.ErrDamaged) {
		return nil, unopenedError{chain.Finding{Damage: chain.DamageStore, Detail: err.Error()}}
	} else if err != nil {
		return nil, err
	}
	store := &verifiable{checkpoint: newest.Checkpoint}
	store.deep = func(ctx context.Context, v chain.Verifier) (audit.DeepSummary, error) {
		summary, err := source.Verify(ctx, v, o.deep)
		if err != nil || summary.Findings > 0 {
			return summary, err
		}
		hasKeys, err := source.HasKeysHalf(ctx)
		store.noKeysHalf = !hasKeys
		return summary, err
	}
	return store, nil
}
