// Package records appends every record but uploads and their expiries, which package
// ingest does. It also destroys the blobs that an erasure or an expiry lists. It works
// on a full disk for as long as the reserve lasts.
package records

import (
	"cmp"
	"context"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Writer is safe for concurrent use.
type Writer struct {
	// ReclaimFailure has the outcome of the last Reclaim.
	ReclaimFailure fault.Last

	state     *state.State
	blobs     *blobstore.Store
	sequencer *sequencer.Sequencer
	reserve   *durable.Reserve
}

// New returns the writer of a tenant's records.
func New(s *state.State, blobs *blobstore.Store, seq *sequencer.Sequencer, reserve *durable.Reserve) *Writer {
	return &Writer{state: s, blobs: blobs, sequencer: seq, reserve: reserve}
}

// Draft is a record whose erasable parts are not sealed yet.
type Draft struct {
	Record *entryv1.Record
	// Reason, if set, is sealed as the record's reason.
	Reason string
	// Check, if set, runs in the sequencer's turn, when every earlier record is applied. Its error fails the draft.
	Check func() error
}

// Record appends a record that is neither an erasure nor a hold on names, and returns it once it is applied.
func (w *Writer) Record(ctx context.Context, who chain.Principal, d Draft) (*chain.Entry, error) {
	invalid := CheckReason(d.Reason)
	if d.Record.GetRequest().GetErasure() {
		invalid = nil // these words are a whole request, which its caller has bounded
	}
	if err := cmp.Or(ctx.Err(), invalid); err != nil {
		return nil, err
	}
	reason, err := w.seal(d.Reason)
	if err != nil {
		return nil, err
	}
	defer w.discardUnused(reason)

	e := &chain.Entry{Principal: who, Record: d.Record}
	e.Record.Reason = reason.Ref.Proto()
	submission := &sequencer.Submission{Alone: true, Size: e.MaxSize() + len(reason.sealed)}
	submission.Link = func(o *sequencer.Overlay) error {
		if d.Check != nil {
			if err := d.Check(); err != nil {
				return err
			}
		}
		o.Carry(reason.sealed)
		return add(o, e)
	}
	w.sequencer.Submit(submission)
	reason.used = submission.Linked
	return e, submission.Err
}

// add links a record that has not been validated yet.
func add(o *sequencer.Overlay, e *chain.Entry) error {
	if err := e.Validate(); err != nil {
		return err
	}
	_, err := o.Add(e)
	return err
}

// Upgrade appends the entry after which a ledger of format 1 goes on in format 2, unless it has that format.
func (w *Writer) Upgrade(ctx context.Context) error {
	if w.state.Standing().Format() == chain.Format {
		return nil
	}
	_, err := w.Record(ctx, chain.Daemon, Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Upgrade{Upgrade: new(entryv1.Upgrade)}}})
	return err
}

// Repeat appends a record from a history that a restore lost, if the rules allow
// it. Its blobs are in the store already. An erasure may be of any length.
func (w *Writer) Repeat(who chain.Principal, record *entryv1.Record) (chain.Seq, error) {
	e := &chain.Entry{Principal: who, Record: record}
	submission := &sequencer.Submission{Alone: true, Size: 2*proto.Size(record) + chain.MaxEntrySize}
	submission.Link = func(o *sequencer.Overlay) error {
		// On a machine whose clock is behind, a keep_for rule must not refuse what it once allowed.
		o.RecordNoEarlier(record.GetRepeats().GetRecordedAt())
		if erasure := record.GetErasure(); erasure != nil {
			erasure.FromTypes = w.state.Standing().KeepsFromTypes()
		}
		broken := o.Check(e)
		if err := cmp.Or(e.Validate(), broken); err != nil {
			return err
		}
		if record.GetErasure() != nil {
			return linkErasure(o, who, record, splitErased(record.GetErasure()))
		}
		_, err := o.AddChecked(e)
		return err
	}
	w.sequencer.Submit(submission)
	return e.Seq, submission.Err
}

// CheckReason returns why a text cannot be the reason of a record.
func CheckReason(reason string) error {
	if len(reason) > lacunav1.MaxReasonSize {
		return chain.OverLimit("reason", int64(len(reason)), lacunav1.MaxReasonSize, "bytes")
	}
	if !utf8.ValidString(reason) {
		return fault.Invalid("reason", "is not valid UTF-8")
	}
	return nil
}

// A sealedText is a reason on its way into a record. An empty text has no blob.
type sealedText struct {
	blobstore.Sealed
	sealed []byte
	used   bool
}

func (w *Writer) seal(text string) (*sealedText, error) {
	t := new(sealedText)
	if text == "" {
		return t, nil
	}
	content := []byte(text)
	err := w.reserve.Retry(func() (err error) {
		t.sealed, t.Sealed, err = w.blobs.Seal(nil, content, chain.DigestOf(content), chain.Own)
		return err
	})
	return t, fault.OfDisk(err)
}

func (w *Writer) discardUnused(t *sealedText) {
	if !t.used && !t.Ref.IsZero() {
		w.blobs.Discard(t.Ref.Number)
	}
}
