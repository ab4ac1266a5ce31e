package server

import (
	"time"

	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
)

// startEraser gives a tenant its eraser, and the deletion ledger that the configuration names.
func (s *Server) startEraser(t *tenant, copies erasure.Copies) {
	o := erasure.Options{Copies: copies, Log: t.log, LargePlans: s.largePlans}
	if c := t.config.DeletionLedger; c.Path != "" {
		deletions := deletionledger.New(deletionledger.Options{
			Tenant: t.name, Dir: c.Path, Retention: time.Duration(c.Retention), Storage: c.Storage.Declared(),
			Disk: s.options.Disk, Now: s.options.Now, Log: t.log, Eras: erasOf(t.ledger.Lineage()),
		})
		t.run(deletions.Run)
		o.DeletionLedger = deletions
	}
	t.eraser = erasure.Start(t.ledger, o)
	t.onClose(func() error { t.eraser.Close(); return nil })
}

func erasOf(lineage ledger.Lineage) (eras []deletionledger.Era) {
	for _, era := range lineage {
		eras = append(eras, deletionledger.Era{Origin: era.Origin(), First: era.First})
	}
	return eras
}
