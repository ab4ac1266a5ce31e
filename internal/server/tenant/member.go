package tenant

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/cluster/replicas"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// Host is the set as its cluster sees it. The cluster opens and closes the ledgers, and says when this member leads.
type Host struct {
	set *Set
	// founders returns the names of a new cluster's tenants.
	founders func() ([]string, error)

	mu sync.Mutex
	// parts has each tenant that the cluster has asked for, and following those that it serves, without their duties.
	parts     map[string]*local
	following map[string]*Tenant
	lead      *cluster.Lead
	leading   []*Tenant
}

// JoinCluster makes the set a member's, and from then on keeps its tenants' credentials in tokens. It takes the place of Open.
func (s *Set) JoinCluster(o cluster.Options, tokens *auth.Tokens, founders func() ([]string, error)) (_ *cluster.Cluster, err error) {
	s.tokens = tokens
	s.host = &Host{set: s, founders: founders, parts: map[string]*local{}, following: map[string]*Tenant{}}
	o.Host = s.host
	s.cluster, err = cluster.New(o)
	return s.cluster, err
}

func (h *Host) partsOf(name string) *local {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.parts[name] == nil {
		h.parts[name] = h.set.newLocal(name)
	}
	return h.parts[name]
}

// LedgerOptions says where a tenant's ledger is.
func (h *Host) LedgerOptions(name string) ledger.Options { return h.set.ledgerOptions(h.partsOf(name)) }

// OpenLedger waits for a key service that is down.
func (h *Host) OpenLedger(o ledger.Options) (l *ledger.Ledger, err error) {
	defer refusal.RecoverAs(&err, o.Log)
	l, err = h.set.openLedger(o, true)
	if err != nil {
		return nil, ledger.MarkUnopened(err)
	}
	if err := h.set.useTier(l, h.set.Config.Tenants[o.Tenant].Tiering); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Serve adds a tenant to the set.
func (h *Host) Serve(name string, l *ledger.Ledger) error {
	t := newTenant(h.partsOf(name))
	t.Ledger = l
	if err := h.set.startLocalWork(t); err != nil {
		return errors.Join(err, t.close())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.following[name] = t
	h.set.watchCredentials(t)
	if h.lead == nil {
		h.set.add(t) // a leader adds it with its duties
	}
	return nil
}

// Verify does not rest, since another member waits for the outcome.
func (h *Host) Verify(ctx context.Context, name string) error {
	h.mu.Lock()
	t := h.following[name]
	h.mu.Unlock()
	return t.verifyPaced(ctx, 1)
}

// Found describes the tenants of a new cluster.
func (h *Host) Found() (all []*clusterv1.Tenant, _ error) {
	names, err := h.founders()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		t, err := h.build(name, h.set.New)
		if err != nil {
			return nil, err
		}
		all = append(all, t)
	}
	return all, nil
}

// build makes a ledger as a single daemon would, unless it is there, and describes it.
func (h *Host) build(name string, anew bool) (*clusterv1.Tenant, error) {
	s := h.set
	o := h.LedgerOptions(name)
	if !ledger.Exists(o.Dir) {
		t := s.open(name, anew, false)
		if t.Failure != nil {
			return nil, errNotOpened(t)
		}
		if err := t.close(); err != nil {
			return nil, err
		}
	}
	described, err := replicas.Describe(name, o)
	if err != nil {
		return nil, err
	}
	described.Positions, err = os.ReadFile(filepath.Join(o.Dir, consumers.FileName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return described, nil
}

// create is called during a lead.
func (h *Host) create(name string, anew bool) (*Tenant, error) {
	h.mu.Lock()
	lead := h.lead
	h.mu.Unlock()
	if err := lead.CreateTenant(name, func() (*clusterv1.Tenant, error) { return h.build(name, anew) }); err != nil {
		return nil, err
	}
	t, err := h.takeUpDuties(h.partsOf(name), lead)
	if err != nil {
		return nil, fmt.Errorf("tenant %s is made, and opens with the next leader: %w", name, err)
	}
	t.log.Info("made a tenant")
	return t, nil
}

// Lead gives every tenant its duties.
func (h *Host) Lead(lead *cluster.Lead) error {
	if err := lead.Announce(h.set.Now()); err != nil {
		return err
	}
	h.mu.Lock()
	h.lead = lead
	h.mu.Unlock()
	for _, following := range h.set.All() {
		if _, err := h.takeUpDuties(following.local, lead); err != nil {
			return fmt.Errorf("tenant %s: %w", following.Name, err)
		}
	}
	return nil
}

func (h *Host) takeUpDuties(parts *local, lead *cluster.Lead) (t *Tenant, err error) {
	defer refusal.RecoverAs(&err, parts.log)
	t = newTenant(parts)
	t.lead = lead
	context.AfterFunc(lead, t.stop)
	h.mu.Lock()
	h.leading = append(h.leading, t)
	h.mu.Unlock()
	t.leadAccesses()
	if err := t.Ledger.ExtendHolds(t.ctx); err != nil {
		return nil, err
	}
	t.run(t.Ledger.RunExpiry)
	if err := h.set.startDuties(t); err != nil {
		return nil, err
	}
	h.set.add(t)
	return t, nil
}

// BeforeHandOver commits the consumers' positions, so that the next leader sends nothing twice that was acknowledged.
func (h *Host) BeforeHandOver() {
	var saving sync.WaitGroup
	for _, t := range h.set.All() {
		if t.hasDuties() {
			saving.Go(func() { t.report(positionsFailed, t.Consumers.Save(t.ctx)) })
		}
	}
	saving.Wait()
}

// StepDown returns once the duties have ended. No call of the lead is under way.
func (h *Host) StepDown() {
	h.mu.Lock()
	leading := h.leading
	h.leading = nil
	h.lead = nil
	for _, t := range h.following {
		h.set.add(t)
	}
	h.mu.Unlock()
	for _, t := range leading {
		if err := t.close(); err != nil {
			t.log.Error("the leader's duties did not end cleanly", "error", err)
		}
	}
}

// Troubles lists the kinds that any tenant has here.
func (h *Host) Troubles() (kinds []string) {
	h.mu.Lock()
	served := slices.Collect(maps.Values(h.following))
	h.mu.Unlock()
	checks := h.set.MemberChecks()
	for _, t := range served {
		checks = append(checks, t.Checks()...)
		if t.verification.outcome().GetFindingCount() > 0 {
			kinds = append(kinds, "findings")
		}
		if t.Ledger.Status().Unwritable != nil || t.Ledger.Keys().FillFailure.Err() != nil {
			kinds = append(kinds, cluster.Unwritable)
		}
	}
	for _, trouble := range TroublesOf(checks, false) {
		kinds = append(kinds, trouble.GetKind())
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

var (
	memberBehind  = Trouble{"member_behind", "this member does not keep up with the leader, so it neither counts towards a majority nor leads"}
	memberDamaged = Trouble{"member_damaged", "this member has a damaged copy of a tenant, and fetches another once the leader's is sound and the others are a majority"}
	memberUpkeep  = Trouble{"member_upkeep", "this member has secrets that it must destroy, or its Raft log is not compacted"}
)

// MemberChecks lists the troubles of a member of a cluster. A single daemon has none.
func (s *Set) MemberChecks() []Check {
	if s.cluster == nil {
		return nil
	}
	return []Check{{memberBehind, s.cluster.Problem()}, {memberUpkeep, s.cluster.Upkeep()}, {memberDamaged, s.cluster.Damage()}}
}

// confirmLead comes before a write to a store that all members share.
func (t *Tenant) confirmLead() error {
	if t.lead == nil {
		return nil
	}
	return t.lead.ConfirmRecently(t.lead)
}

type sharedPositions struct {
	lead   *cluster.Lead
	tenant string
}

func (p sharedPositions) Read() ([]byte, error) {
	if file := p.lead.Positions(p.tenant); len(file) > 0 {
		return file, nil
	}
	return nil, fs.ErrNotExist
}

func (p sharedPositions) Write(file []byte) error { return p.lead.KeepPositions(p.tenant, file) }

// membersAndStores are the copies of a cluster's secrets.
type membersAndStores struct{ *Tenant }

// Scrub comes last to the stores, since an earlier leader may have been writing to them until it answered.
func (t membersAndStores) Scrub(ctx context.Context, erasure chain.Seq) (scrubbed, retired []string, _ error) {
	members, _ := t.lead.Members()
	if err := t.awaitMembers(ctx); err != nil {
		return nil, nil, fmt.Errorf("wait for the members to shred: %w", err)
	}
	scrubbed, retired, err := t.Snapshots.Scrub(ctx, erasure)
	now, removed := t.lead.Members()
	for _, m := range members {
		if slices.ContainsFunc(now, func(still *clusterv1.Member) bool { return still.GetId() == m.GetId() }) {
			scrubbed = append(scrubbed, "member "+m.GetName())
		}
	}
	for _, m := range removed {
		retired = append(retired, snapstore.MemberLocation(m.GetName(), m.GetId()))
	}
	return scrubbed, retired, err
}
