package tenant

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/witness"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Witnesses asks a tenant's witnesses only from the original folder. One that had
// cosigned a copy's history would refuse the original's for ever.
type Witnesses struct {
	folder           *folder
	configured, none *witness.Panel
}

func (w Witnesses) panel() *witness.Panel {
	if w.folder.isOriginal() {
		return w.configured
	}
	return w.none
}

// Checkpoint is [witness.Panel.Checkpoint].
func (w Witnesses) Checkpoint(ctx context.Context, size chain.Seq) ([]byte, error) {
	return w.panel().Checkpoint(ctx, size)
}

// Prove is [witness.Panel.Prove].
func (w Witnesses) Prove(ctx context.Context, seqs ...chain.Seq) (*chain.Proof, error) {
	return w.panel().Prove(ctx, seqs...)
}

func (w Witnesses) run(ctx context.Context) {
	if w.folder.doubt() != nil {
		select {
		case <-w.folder.adopted:
		case <-ctx.Done():
		}
	}
	w.panel().Run(ctx)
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
	t.Witnesses = Witnesses{&t.folder, witness.NewPanel(t.Ledger, all, t.log), witness.NewPanel(t.Ledger, nil, t.log)}
	t.run(t.Witnesses.run)
	return nil
}

func (w Witnesses) describe() (all []*lacunav1.WitnessStatus) {
	for _, s := range w.configured.Status() {
		status := &lacunav1.WitnessStatus{Name: s.Name, Size: uint64(s.Size), Error: refusal.ValidText(s.Failure)}
		if s.Size > 0 {
			status.CosignedAt = timestamppb.New(s.Time)
		}
		all = append(all, status)
	}
	return all
}
