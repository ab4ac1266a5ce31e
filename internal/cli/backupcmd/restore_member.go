package backupcmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/roots"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
)

// A memberRestore is a restore from the folder of a cluster's member.
type memberRestore struct {
	*restoreRun
	folder datadir.Dir
	member *cluster.Stopped
	homes  *roots.Homes
}

// fromMember restores one tenant, or else each that the new folder lacks. One that fails does not stop the others.
func (run *restoreRun) fromMember(ctx context.Context, identity cluster.Identity, only string) error {
	if run.Snapshot != "" {
		return cmdline.Usagef("%s is a member's folder, which has no snapshots; leave --snapshot out", run.from)
	}
	r := &memberRestore{restoreRun: run, folder: datadir.Dir{Path: run.from, Keys: run.Keys}}
	lock, err := durable.Lock(run.from, true)
	if err != nil {
		return fmt.Errorf("stop every member of the cluster first: %w", err)
	}
	defer lock.Close()
	if err := r.readMember(identity); err != nil {
		return err
	}
	tenants, err := r.tenants(only)
	if err != nil {
		return err
	}
	r.homes, err = roots.Open(r.settings.Keys.Root, durable.Disk{})
	if err != nil {
		return err
	}
	defer r.homes.Close()
	var failures []error
	for _, tenant := range tenants {
		if err := r.restoreTenant(ctx, tenant); err != nil {
			failures = append(failures, fmt.Errorf("tenant %s is NOT restored: %w", tenant, err))
		}
	}
	if len(failures) > 0 && len(failures) < len(tenants) {
		failures = append(failures, errors.New("run this again with --add for the tenants that are missing"))
	}
	r.warn()
	return errors.Join(failures...)
}

// readMember makes do with the tenants' own files, if the Raft log says nothing and damage is allowed.
func (r *memberRestore) readMember(identity cluster.Identity) (err error) {
	r.member, err = cluster.ReadStopped(r.folder, identity)
	if err == nil && len(r.member.Tails) == 0 {
		err = fmt.Errorf("member %s had not been given the cluster's ledgers", identity.Name)
	}
	if err == nil {
		return nil
	}
	if !r.AllowDamage {
		return fmt.Errorf("%w; use another member's folder, or --allow-damage takes what its tenants' own files have", err)
	}
	r.out.Noticef("The newest entries, the consumers' positions and the other members' names are LOST: %s", terminal.Safe(err.Error()))
	r.member = &cluster.Stopped{Identity: identity, Tails: map[string]*ledger.Tail{}}
	names, err := r.folder.Tenants()
	for _, name := range names {
		r.member.Tails[name] = new(ledger.Tail)
	}
	return err
}

func (r *memberRestore) tenants(only string) ([]string, error) {
	all := slices.Sorted(maps.Keys(r.member.Tails))
	if only != "" && !slices.Contains(all, only) {
		return nil, fmt.Errorf("member %s has no tenant %q; it has %q", r.member.Name, only, all)
	}
	if only != "" {
		return []string{only}, checkNew(r.dir, only, r.add)
	}
	missing := slices.DeleteFunc(all, func(name string) bool {
		return r.add && ledger.Exists(r.dir.TenantDir(name)) && !ledger.IsRestoring(r.dir.TenantDir(name))
	})
	if len(missing) == 0 {
		return nil, fmt.Errorf("%s has every tenant of member %s already", r.dir.Path, r.member.Name)
	}
	return missing, checkNew(r.dir, missing[0], r.add)
}

func (r *memberRestore) survivor(tenant string) (s restore.Survivor, err error) {
	source, err := r.Source("", r.settings)
	if err != nil {
		return s, err
	}
	configured := r.settings.Tenants[tenant]
	s = restore.Survivor{
		Tenant: tenant, Dir: r.folder.TenantDir(tenant), KeysDir: r.folder.KeysDir(tenant), Roots: r.homes.Roots, Tail: *r.member.Tails[tenant],
		DeletionLedger: configured.DeletionLedger.Path, Identities: source.Identities, Access: source.Access,
	}
	for _, m := range r.member.Holders() {
		s.Members = append(s.Members, snapstore.MemberLocation(m.GetName(), m.GetId()))
	}
	if len(r.member.State.GetMembers()) == 0 {
		s.Members = append(s.Members, snapstore.MemberLocation("of any name in cluster", r.member.Cluster))
	}
	if configured.Snapshots.Store != "" {
		s.Store, err = configured.Snapshots.Options(s.Access).Resolve()
	}
	if err == nil && configured.Tiering.Store != "" {
		s.Tier, err = s.Access.Open(configured.Tiering.Store)
	}
	return s, err
}

// memberJSON is what a restore from a member's folder adds to its report.
type memberJSON struct {
	Name      string `json:"name"`
	Voter     bool   `json:"voter"`
	RaftTerm  uint64 `json:"raft_term"`
	RaftIndex uint64 `json:"raft_index"`
	// Behind is set if the member is known to lack entries that the cluster had.
	Behind      bool      `json:"behind"`
	Unconfirmed chain.Seq `json:"unconfirmed"`
	Dropped     chain.Seq `json:"dropped"`
	Unreached   []string  `json:"unreached"`
}

func (r *memberRestore) restoreTenant(ctx context.Context, tenant string) error {
	survivor, err := r.survivor(tenant)
	if err != nil {
		return err
	}
	var done restore.Survived
	err = r.build(tenant, func(into ledger.Options, o restore.Options) (err error) {
		done, err = survivor.Restore(ctx, into, o)
		return err
	})
	if err != nil {
		return err
	}
	for _, unread := range done.Unread {
		r.out.Noticef("Tenant %s may have ERASED DATA BACK, since %s", tenant, terminal.Safe(unread.Error()))
	}
	// A member that was fetching the tenant again knows of more entries than it has.
	known := chain.Seq(r.member.State.GetTenants()[tenant].GetSize())
	if had := done.From.Size + done.Dropped; known > had {
		done.Lost = max(done.Lost, known-done.From.Size)
	}
	if done.Lost > 0 {
		r.out.Noticef("Member %s was BEHIND: of tenant %s, the cluster had at least %s more. Another member's folder, or the newest snapshot, may have them.",
			r.member.Name, tenant, present.Entries(done.Lost))
	}
	done.From.ID = ""
	return r.print(tenant, done.Restored, &memberJSON{
		Name: r.member.Name, Voter: r.member.Votes(), RaftTerm: r.member.Term, RaftIndex: r.member.Index, Behind: done.Lost > 0,
		Unconfirmed: done.Unconfirmed, Dropped: done.Dropped, Unreached: survivor.Members,
	})
}

func (m *memberJSON) describe(rows *terminal.Fields) {
	rows.Add("member", fmt.Sprintf("%s, at Raft term %d and index %d", m.Name, m.RaftTerm, m.RaftIndex))
	if m.Unconfirmed > 0 {
		rows.Add("unconfirmed", fmt.Sprintf("the last %s, which it never saw committed, so a client may or may not have been told so", present.Entries(m.Unconfirmed)))
	}
	if m.Dropped > 0 {
		rows.Add("dropped", present.Entries(m.Dropped)+" that it never saw committed, since a store knows that the cluster went on")
	}
	for _, member := range m.Unreached {
		rows.Add("no erasure reaches", member)
	}
}

// warn says what no folder can know of itself.
func (r *memberRestore) warn() {
	name := r.member.Name
	switch {
	case r.member.WasRemoved():
		r.out.Noticef("Member %s was NO LONGER IN THE CLUSTER, so it lacks all that came after, completed erasures too.", name)
	case len(r.member.State.GetMembers()) > 0 && !r.member.Votes():
		r.out.Noticef("Member %s was a LEARNER, for which no call waited, so it may lack any number of acknowledged entries.", name)
	default:
		r.out.Noticef("The other members may have acknowledged entries that never reached %s. If several folders are left, `lacuna verify` tells which has most.", name)
	}
	if r.config == "" {
		r.out.Noticef("Without --config, no deletion ledger was read, and only the snapshot stores that %s had heard of.", name)
	}
}
