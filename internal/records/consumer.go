package records

import (
	"cmp"
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Consumer appends the record that creates a consumer, and returns its seq. It adds to the filter
// all that the ledger has of a subject and of a stream, unless they are empty, and seals a name that it lacks.
func (w *Writer) Consumer(ctx context.Context, who chain.Principal, consumer *entryv1.Consumer, subject, stream string) (chain.Seq, error) {
	// A new consumer can wait for room, and the reserve is for erasures.
	if err := cmp.Or(ctx.Err(), fault.OfDisk(w.reserve.Hold())); err != nil {
		return 0, err
	}
	submission := &sequencer.Submission{Alone: true, Size: chain.MaxEntrySize}
	var fresh []*sequencer.Name
	cited := map[chain.BlobNumber]bool{}
	defer func() {
		for _, name := range fresh {
			if !submission.Linked || !cited[name.Ref.Number] {
				w.blobs.Discard(name.Ref.Number)
			}
		}
	}()
	seal := func(text string, sharing chain.Sharing) error {
		if text == "" {
			return nil
		}
		return fault.OfDisk(w.reserve.Retry(func() error {
			name, err := sequencer.SealName(w.blobs, text, sharing)
			if err == nil {
				fresh = append(fresh, name)
				submission.Size += name.Size(w.state)
			}
			return err
		}))
	}
	if err := seal(names.Spelling(subject), chain.SharedName); err != nil {
		return 0, err
	}
	if err := seal(stream, chain.SharedStream); err != nil {
		return 0, err
	}

	e := &chain.Entry{Principal: who, Record: &entryv1.Record{Kind: &entryv1.Record_Consumer{Consumer: consumer}}}
	submission.Link = func(o *sequencer.Overlay) error {
		for _, name := range fresh {
			refs, err := w.filterNames(o, name, consumer.GetFilter())
			if err != nil {
				return err
			}
			for _, ref := range refs {
				cited[ref.Number] = true
				consumer.Filter.Names = append(consumer.Filter.Names, ref.Proto())
			}
		}
		return add(o, e)
	}
	w.sequencer.Submit(submission)
	return e.Seq, submission.Err
}

// filterNames returns all that the ledger has of a name, or else its fresh blob. A stream of format 1 goes into the filter as text.
func (w *Writer) filterNames(o *sequencer.Overlay, name *sequencer.Name, filter *entryv1.ConsumerFilter) ([]chain.BlobRef, error) {
	if name.Ref.Sharing == chain.SharedStream {
		found, err := w.state.FindStream(name.Text)
		filter.Stream = found.Text
		if err != nil || len(found.IDs()) > 0 {
			return found.Names, err
		}
	} else if found := w.state.FindName(name.Text); len(found.Blobs) > 0 || found.Doubt() != nil {
		return found.Blobs, found.Doubt()
	}
	live, err := o.ShareName(name)
	return []chain.BlobRef{live}, err
}
