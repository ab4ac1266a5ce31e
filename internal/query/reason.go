package query

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Reason opens the reason or the name that a record cites. It returns nil if there is none.
func Reason(ledger *state.State, record *chain.Entry, ref *entryv1.BlobRef) (*lacunav1.Reason, error) {
	if ref == nil {
		return nil, nil
	}
	blob, err := ledger.Content(record, chain.RefFromProto(ref))
	if fault.IsErased(err) {
		marker, err := ledger.Marker(record.Seq)
		return &lacunav1.Reason{Erased: Marker(marker)}, err
	}
	if errors.Is(err, fault.ErrDamaged) {
		return &lacunav1.Reason{Damaged: true}, nil
	}
	return &lacunav1.Reason{Text: string(blob.Data)}, err
}
