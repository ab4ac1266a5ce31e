package tenant

import (
	"context"
	"errors"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

const (
	// deletionExpiryPause is the time between two looks for segments that have passed their retention.
	deletionExpiryPause = time.Hour
	// A member looks more often, since it also notes who the other members are.
	memberExpiryPause = time.Minute
)

var errDeletionLedgerOfOriginal = errors.New("this folder is a copy, and leaves the original's deletion ledger alone; " +
	"restart the daemon, and its erasures complete without one")

// startDeletionLedger keeps up the one that the configuration names. Every member of a cluster has segments of its own there.
func (s *Set) startDeletionLedger(t *Tenant) {
	c := t.config.DeletionLedger
	if c.Path == "" || t.folder.isCopy() {
		return
	}
	o := deletionledger.Options{
		Tenant: t.Name, Dir: c.Path, Retention: time.Duration(c.Retention), Storage: c.Storage.Declared(),
		Disk: s.Disk, Now: s.Now, Log: t.log, Eras: erasOf(t.Ledger.State),
	}
	pause := deletionExpiryPause
	if s.cluster != nil {
		o.Member = cluster.Row(s.cluster.Self()).GetId()
		o.Voters = s.cluster.VoterIDs
		pause = memberExpiryPause
	}
	t.deletions = deletionledger.New(o)
	t.repeatWrite(deletionLedgerFailed, pause, func(context.Context) error { return t.deletions.Expire() })
}

// startEraser gives a tenant its eraser.
func (s *Set) startEraser(t *Tenant) {
	o := erasure.Options{Copies: t.Snapshots, Unreached: t.unreached, Log: t.log, LargePlans: s.largePlans}
	if t.lead != nil {
		o.Copies = membersAndStores{t}
	}
	if t.deletions != nil {
		o.DeletionLedger = guardedDeletions{t.deletions, &t.folder}
	}
	t.Eraser = erasure.Start(t.Ledger.State, t.Ledger.Writer, o)
	t.onClose(func() error {
		t.Eraser.Close()
		return nil
	})
}

// guardedDeletions is a deletion ledger that only the original folder writes to.
type guardedDeletions struct {
	*deletionledger.Ledger
	folder *folder
}

func (g guardedDeletions) Record(decidedBy chain.Principal, removals []deletionledger.Removal) error {
	if g.folder.isCopy() {
		return errDeletionLedgerOfOriginal
	}
	if err := g.folder.mayWrite(); err != nil {
		return err
	}
	return g.Ledger.Record(decidedBy, removals)
}

func erasOf(s *state.State) (eras []deletionledger.Era) {
	for _, era := range s.Lineage() {
		stated := deletionledger.Era{Origin: era.Origin(), First: era.First}
		// Without the time, a reader of the deletion ledger says which lines it cannot place.
		if first, err := s.Entry(era.First); err == nil {
			stated.Began = first.Time()
		}
		eras = append(eras, stated)
	}
	return eras
}
