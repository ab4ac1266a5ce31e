package tenant

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
)

// storeWait is how long a start waits to learn what a tenant's stores hold.
const storeWait = 30 * time.Second

// What a ledger leaves at the top of each kind of location.
var (
	tierFolder    = regexp.MustCompile(`^[0-9a-f]{16}(-[0-9a-f]{16})?$`)
	publishedName = regexp.MustCompile(`^(checkpoint|tile)$`)
)

// CheckFirstStart covers the configured tenants that a first start does not make, since it is they that may be lost.
func (s *Set) CheckFirstStart() error {
	var refusals []error
	for _, name := range slices.Sorted(maps.Keys(s.Config.Tenants)) {
		refusals = append(refusals, s.checkNewLedger(name))
	}
	return errors.Join(refusals...)
}

// checkNewLedger refuses to begin a ledger where the tenant's stores hold one, or
// may. That usually means a folder that is lost or not mounted, and the new ledger
// would call erasures complete while the backups hold the person. It writes nothing.
func (s *Set) checkNewLedger(tenant string) error {
	ctx, cancel := context.WithTimeout(s.ctx, storeWait)
	defer cancel()
	c := s.Config.Tenants[tenant]
	err := errors.Join(
		s.checkNoSnapshots(ctx, c.Snapshots),
		s.checkUnused(ctx, "tier", c.Tiering.Store, tierFolder.MatchString),
		s.checkUnused(ctx, "published log", c.Publish.Store, publishedName.MatchString),
		s.checkUnused(ctx, "deletion ledger", c.DeletionLedger.Path, deletionledger.IsSegment))
	if err != nil {
		return fmt.Errorf("tenant %s has no ledger in %s, and a new one is refused: %w; if its folder is not mounted, mount it; "+
			"if it is lost, `lacuna restore` brings it back; to begin a new ledger all the same, give --new", tenant, s.Dir.Path, err)
	}
	return nil
}

func (s *Set) checkNoSnapshots(ctx context.Context, c config.Snapshots) error {
	if c.Store == "" {
		return nil
	}
	ledgers, err := c.Options(s.access()).Ledgers(ctx)
	return refuseUsed("snapshot store", c.Store, len(ledgers) > 0, err)
}

func (s *Set) checkUnused(ctx context.Context, what, location string, isLeft func(name string) bool) error {
	if location == "" {
		return nil
	}
	used, err := s.access().HasName(ctx, location, isLeft)
	return refuseUsed(what, location, used, err)
}

func refuseUsed(what, location string, used bool, err error) error {
	switch {
	case used:
		return fmt.Errorf("the %s %s holds another ledger", what, location)
	case err != nil:
		return fmt.Errorf("the %s %s cannot be read, and may hold another ledger: %w", what, location, err)
	}
	return nil
}

// retireEarlierStore records in a new ledger that the configured store holds an
// earlier one. So its certificates name those backups, whatever is configured later.
func (s *Set) retireEarlierStore(t *Tenant) error {
	if t.config.Snapshots.Store == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(t.ctx, storeWait)
	defer cancel()
	// A store that cannot be read is not known to be another's. Each erasure asks it again.
	ledgers, _ := t.config.Snapshots.Options(s.access()).Ledgers(ctx)
	if len(ledgers) == 0 {
		return nil
	}
	return t.Snapshots.RetireAll(t.ctx, chain.Daemon, "it holds the backups of an earlier ledger")
}
