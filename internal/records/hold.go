package records

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// namesPerEntry is how many names a hold or an extension lists, which keeps it well within an entry.
const namesPerEntry = 512

// heldNameSize is at least what a name takes in a hold.
const heldNameSize = 64 + chain.MaxTextSize

// Hold is a hold on subjects or on streams, whose names are not sealed yet.
type Hold struct {
	Subjects, Streams []string
	Reason            string
}

// Hold appends a hold on names, and returns it once it is applied. It lists every spelling
// and letter case that the ledger has of a subject, and seals the names that it lacks.
func (w *Writer) Hold(ctx context.Context, who chain.Principal, h Hold) (*chain.Entry, error) {
	if err := cmp.Or(ctx.Err(), CheckReason(h.Reason)); err != nil {
		return nil, err
	}
	reason, err := w.seal(h.Reason)
	if err != nil {
		return nil, err
	}
	defer w.discardUnused(reason)

	hold := &holdDraft{state: w.state, cited: map[chain.BlobNumber]bool{}}
	submission := &sequencer.Submission{Alone: true, Size: chain.MaxEntrySize}
	defer func() {
		for _, name := range hold.fresh {
			if !submission.Linked || !hold.cited[name.Ref.Number] {
				w.blobs.Discard(name.Ref.Number)
			}
		}
	}()
	if err := cmp.Or(w.sealNames(hold, h.Subjects, chain.SharedName), w.sealNames(hold, h.Streams, chain.SharedStream)); err != nil {
		return nil, err
	}
	for _, name := range hold.fresh {
		submission.Size += name.Size(w.state) + heldNameSize*len(w.blobs.Namesakes(name.Text))
	}

	e := &chain.Entry{Principal: who, Record: &entryv1.Record{Reason: reason.Ref.Proto()}}
	submission.Link = func(o *sequencer.Overlay) error {
		o.Carry(reason.sealed)
		return hold.link(o, e)
	}
	w.sequencer.Submit(submission)
	reason.used = submission.Linked
	return e, submission.Err
}

// A holdDraft gathers what a hold lists.
type holdDraft struct {
	state *state.State
	// fresh has a blob for each name that was given, in case the ledger has none in the sequencer's turn.
	fresh []*sequencer.Name

	names       []chain.BlobRef
	cited       map[chain.BlobNumber]bool
	textStreams []string
}

func (w *Writer) sealNames(hold *holdDraft, texts []string, sharing chain.Sharing) error {
	for i, text := range texts {
		if slices.Contains(texts[:i], text) {
			continue
		}
		err := w.reserve.Retry(func() error {
			name, err := sequencer.SealName(w.blobs, text, sharing)
			if err == nil {
				hold.fresh = append(hold.fresh, name)
			}
			return err
		})
		if err != nil {
			return fault.OfDisk(err)
		}
	}
	return nil
}

func (h *holdDraft) link(o *sequencer.Overlay, e *chain.Entry) error {
	for _, name := range h.fresh {
		if err := h.resolve(o, name); err != nil {
			return err
		}
	}
	listed := min(len(h.names), namesPerEntry)
	e.Record.Kind = &entryv1.Record_Hold{Hold: newHold(h.names[:listed], h.textStreams)}
	if err := add(o, e); err != nil {
		return err
	}
	// The rules know only of committed holds, and these extend the one just linked.
	for more := range slices.Chunk(h.names[listed:], namesPerEntry) {
		if _, err := o.AddChecked(sequencer.Extension(e.Seq, more...)); err != nil {
			return err
		}
	}
	return nil
}

// resolve adds all that the ledger has of a name, or else its fresh blob.
func (h *holdDraft) resolve(o *sequencer.Overlay, name *sequencer.Name) error {
	if name.Ref.Sharing == chain.SharedStream {
		found, err := h.state.FindStream(name.Text)
		if err != nil {
			return err
		}
		if found.Text != "" {
			h.textStreams = append(h.textStreams, found.Text)
		}
		if len(found.IDs()) > 0 {
			h.cite(found.Names...)
			return nil
		}
	}
	live, err := o.ShareName(name)
	h.cite(live)
	if live.Sharing == chain.SharedName {
		h.cite(h.state.FindName(name.Text).InAnyCase()...)
	}
	return err
}

func (h *holdDraft) cite(names ...chain.BlobRef) {
	for _, name := range names {
		if !h.cited[name.Number] {
			h.cited[name.Number] = true
			h.names = append(h.names, name)
		}
	}
}

// newHold puts the first subject and the first stream of format 1 where a hold on one has it.
func newHold(names []chain.BlobRef, textStreams []string) *entryv1.Hold {
	hold := new(entryv1.Hold)
	for i, name := range names {
		if i == 0 && name.Sharing == chain.SharedName {
			hold.Subject = name.Proto()
		} else {
			hold.Names = append(hold.Names, name.Proto())
		}
	}
	if len(textStreams) > 0 {
		hold.Stream = textStreams[0]
		hold.Streams = textStreams[1:]
	}
	return hold
}

// ExtendHolds makes each hold list every blob of its names. A hold of format 1 lacks
// the other spellings, and any may lack a name that did not open when it was placed.
func (w *Writer) ExtendHolds(ctx context.Context) error {
	for _, hold := range w.state.Standing().Holds() {
		missing, err := w.unlistedNames(hold)
		if err != nil {
			return err
		}
		for names := range slices.Chunk(missing, namesPerEntry) {
			if _, err := w.Record(ctx, chain.Daemon, Draft{Record: sequencer.Extension(hold.Seq, names...).Record}); err != nil {
				return fmt.Errorf("extend hold %d to other spellings: %w", hold.Seq, err)
			}
		}
	}
	return nil
}

func (w *Writer) unlistedNames(hold *chain.Entry) ([]chain.BlobRef, error) {
	all := &holdDraft{cited: map[chain.BlobNumber]bool{}}
	listed := w.state.Standing().NamesOf(hold.Seq)
	all.cite(listed...)
	for _, name := range listed {
		blob, err := w.blobs.Get(name)
		if blobstore.IsLoss(err) {
			continue // plans take a held name that does not open for anybody's
		}
		if err != nil {
			return nil, err
		}
		if name.Sharing == chain.SharedName {
			all.cite(w.state.FindName(string(blob.Data)).InAnyCase()...)
			continue
		}
		found, err := w.state.FindStream(string(blob.Data))
		if err != nil {
			return nil, err
		}
		all.cite(found.Names...)
	}
	return all.names[len(listed):], nil
}
