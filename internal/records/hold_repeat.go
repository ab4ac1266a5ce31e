package records

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// HeldNames is what a hold on subjects or on streams covers.
type HeldNames struct {
	Names []chain.BlobRef
	// TextStreams are streams that format 1 named.
	TextStreams []string
}

// IsEmpty reports whether nothing is left to hold.
func (h HeldNames) IsEmpty() bool { return len(h.Names)+len(h.TextStreams) == 0 }

// RepeatHold is Repeat for a hold on any number of names. It sets the record's kind.
func (w *Writer) RepeatHold(who chain.Principal, record *entryv1.Record, on HeldNames) (chain.Seq, error) {
	listed := min(len(on.Names), namesPerEntry)
	record.Kind = &entryv1.Record_Hold{Hold: newHold(on.Names[:listed], on.TextStreams)}
	seq, err := w.Repeat(who, record)
	if err != nil {
		return 0, err
	}
	for more := range slices.Chunk(on.Names[listed:], namesPerEntry) {
		if _, err := w.Repeat(chain.Daemon, sequencer.Extension(seq, more...).Record); err != nil {
			return 0, err
		}
	}
	return seq, nil
}
