package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Prove returns a proof of the entries at seqs under a checkpoint of this
// ledger, which may carry cosignatures. Nil stands for the newest.
func (l *Ledger) Prove(signed []byte, seqs ...chain.Seq) (_ *chain.Proof, err error) {
	if signed == nil {
		if signed, _, err = l.Checkpoint(); err != nil {
			return nil, err
		}
	}
	checkpoint, err := chain.ReadCheckpoint(signed)
	if err != nil {
		return nil, err
	}
	proof := chain.NewProof()
	for _, seq := range seqs {
		if seq >= checkpoint.Size {
			return nil, fmt.Errorf("entry %d: %w: the ledger ends at %d", seq, ErrNotFound, checkpoint.Size-1)
		}
		stored, err := l.Stored(seq)
		if err != nil {
			return nil, err
		}
		if err := proof.Add(seq, stored.Encoded, signed, checkpoint.Size, l); err != nil {
			return nil, err
		}
	}
	return proof, nil
}

// MaxDisclosed is the most bytes of one blob that a disclosure holds. A larger
// one is disclosed by its salt and digest, against which a download can be checked.
const MaxDisclosed = 16 << 20

// Disclose opens what is retained of a fact, and returns it once an entry
// records that it was handed out, with the seq of that entry.
func (l *Ledger) Disclose(ctx context.Context, who chain.Principal, seq chain.Seq) (*chain.Disclosure, chain.Seq, error) {
	e, err := l.Entry(seq)
	if err != nil {
		return nil, 0, err
	}
	if !e.IsFact() {
		return nil, 0, invalid("seq", fmt.Sprintf("entry %d is not a fact, so it has nothing to disclose", seq))
	}
	var failure error
	open := func(ref chain.BlobRef) *chain.Opened {
		opened, err := l.open(e, ref)
		failure = firstError(failure, err)
		return opened
	}
	f := &e.Fact
	d := &chain.Disclosure{
		Payload: open(f.Payload), View: open(f.View), Projection: open(f.Projection),
		Actor: open(f.Actor), Signature: open(f.Signature),
	}
	for _, subject := range f.Subjects {
		d.Subjects = append(d.Subjects, open(subject))
	}
	marker, err := l.Marker(seq)
	if err := firstError(failure, err); err != nil {
		return nil, 0, err
	}
	if marker != nil {
		return nil, 0, &ErasedError{chain.Seq(marker.GetErasure())}
	}
	export := &entryv1.Record_Export{Export: &entryv1.Export{Disclosed: uint64(seq)}}
	record, err := l.Record(ctx, who, Draft{Record: &entryv1.Record{Kind: export}})
	if err != nil {
		return nil, 0, err
	}
	return d, record.Seq, nil
}

// open returns nil for a blob that is absent or erased.
func (l *Ledger) open(e *chain.Entry, ref chain.BlobRef) (*chain.Opened, error) {
	if ref.IsZero() {
		return nil, nil
	}
	blob, err := l.Content(e, ref)
	opened := &chain.Opened{Salt: blob.Salt[:]}
	if err == nil && blob.Size > MaxDisclosed {
		opened.Digest = blob.Digest[:]
	} else if err == nil {
		opened.Content, err = l.ReadAll(e, ref, blob)
	}
	if _, erased := errors.AsType[*ErasedError](err); erased {
		return nil, nil
	}
	return opened, err
}
