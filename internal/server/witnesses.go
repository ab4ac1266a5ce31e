package server

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/witness"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// witnesses asks a tenant's witnesses only from the original folder. One that had
// cosigned a copy's history would refuse the original's for ever.
type witnesses struct {
	folder           *folder
	configured, none *witness.Panel
}

func (w witnesses) panel() *witness.Panel {
	if w.folder.isOriginal() {
		return w.configured
	}
	return w.none
}

func (w witnesses) Checkpoint(ctx context.Context, size chain.Seq) ([]byte, error) {
	return w.panel().Checkpoint(ctx, size)
}

func (w witnesses) Prove(ctx context.Context, seqs ...chain.Seq) (*chain.Proof, error) {
	return w.panel().Prove(ctx, seqs...)
}

func (w witnesses) run(ctx context.Context) {
	if w.folder.doubt() != nil {
		select {
		case <-w.folder.adopted:
		case <-ctx.Done():
		}
	}
	w.panel().Run(ctx)
}

func (t *tenant) startWitnesses() error {
	var all []witness.Witness
	for _, configured := range t.config.Witnesses {
		w, err := witness.New(configured.URL, configured.Key)
		if err != nil {
			return err
		}
		all = append(all, w)
	}
	t.witnesses = witnesses{folder: &t.folder, configured: witness.NewPanel(t.ledger, all, t.log), none: witness.NewPanel(t.ledger, nil, t.log)}
	t.run(t.witnesses.run)
	return nil
}

func (w witnesses) describe() (all []*lacunav1.WitnessStatus) {
	for _, s := range w.configured.Status() {
		status := &lacunav1.WitnessStatus{Name: s.Name, Size: uint64(s.Size), Error: validText(s.Failure)}
		if s.Size > 0 {
			status.CosignedAt = timestamppb.New(s.Time)
		}
		all = append(all, status)
	}
	return all
}
