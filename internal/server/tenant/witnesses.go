package tenant

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/witness"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Witnesses returns a panel that asks the tenant's witnesses only from the original
// folder. One that had cosigned a copy's history would refuse the original's for ever.
func (t *Tenant) Witnesses() *witness.Panel {
	if t.folder.mayWrite() == nil {
		return t.witnesses
	}
	return t.noWitnesses
}

func (t *Tenant) startWitnesses() error {
	var all []witness.Witness
	for _, configured := range t.config.Witnesses {
		w, err := witness.New(configured.URL, configured.Key)
		if err != nil {
			return err
		}
		all = append(all, w)
	}
	t.witnesses = witness.NewPanel(t.Ledger, all, t.log)
	t.noWitnesses = witness.NewPanel(t.Ledger, nil, t.log)
	t.run(func(ctx context.Context) {
		if t.folder.doubt() != nil {
			select {
			case <-t.folder.adopted:
			case <-ctx.Done():
			}
		}
		t.Witnesses().Run(ctx)
	})
	return nil
}

func (t *Tenant) witnessStatus() (all []*lacunav1.WitnessStatus) {
	for _, s := range t.witnesses.Status() {
		status := &lacunav1.WitnessStatus{Name: s.Name, Size: uint64(s.Size), Error: refusal.ValidText(s.Failure)}
		if s.Size > 0 {
			status.CosignedAt = timestamppb.New(s.Time)
		}
		all = append(all, status)
	}
	return all
}
