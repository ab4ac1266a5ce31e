package ledger

import (
	"context"
	"unicode/utf8"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Draft is a record whose erasable parts are not sealed yet.
type Draft struct {
	Record *entryv1.Record
	// Reason, if set, is sealed as the record's reason.
	Reason string
	// Subject, if set, becomes the subject of the record, which is a hold.
	Subject string
}

// Record appends an entry that is neither a fact nor an erasure, and returns it
// once it is durable. It works on a full disk for as long as the reserve lasts.
func (l *Ledger) Record(ctx context.Context, who chain.Principal, d Draft) (*chain.Entry, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	e := &chain.Entry{Principal: who, Record: d.Record}
	reason, err := l.sealReason(d.Reason)
	if err != nil {
		return nil, err
	}
	defer reason.discardUnused()
	name := sealedText{l: l}
	defer name.discardUnused()
	if d.Subject != "" {
		if err := chain.ValidateText("subject", d.Subject); err != nil {
			return nil, err
		}
		if err := name.seal(d.Subject, chain.SharedName); err != nil {
			return nil, err
		}
	}
	e.Record.Reason = reason.Ref.Proto()

	sub := &submission{essential: true, size: e.MaxSize() + 128 + len(reason.record) + len(name.record)}
	var subject chain.BlobRef
	sub.link = func(k *linker) error {
		if d.Subject != "" {
			subject = k.share(name.Sealed, name.record).Ref
			e.Record.GetHold().Subject = subject.Proto()
		}
		if err := e.Validate(); err != nil {
			return err
		}
		k.carry(reason.record)
		_, err := k.add(e)
		return err
	}
	l.sequencer.submit(sub)
	reason.used, name.used = sub.linked, sub.linked && subject == name.Ref
	return e, sub.err
}

// A sealedText is a reason or a name on its way into a record.
type sealedText struct {
	blobstore.Sealed
	l      *Ledger
	record []byte
	used   bool
}

// CheckReason returns why a text cannot be the reason of a record.
func CheckReason(reason string) error {
	if len(reason) > lacunav1.MaxReasonSize {
		return chain.OverLimit("reason", int64(len(reason)), lacunav1.MaxReasonSize, "bytes")
	}
	if !utf8.ValidString(reason) {
		return invalid("reason", "is not valid UTF-8")
	}
	return nil
}

func (l *Ledger) sealReason(reason string) (*sealedText, error) {
	t := &sealedText{l: l}
	if err := CheckReason(reason); err != nil || reason == "" {
		return t, err
	}
	return t, t.seal(reason, chain.Own)
}

func (t *sealedText) seal(text string, sharing chain.Sharing) (err error) {
	content := []byte(text)
	t.record, t.Sealed, err = t.l.blobs.Seal(nil, content, chain.DigestOf(content), sharing)
	if t.l.options.Reserve.Spend(err) {
		t.record, t.Sealed, err = t.l.blobs.Seal(nil, content, chain.DigestOf(content), sharing)
	}
	return writeError(err)
}

func (t *sealedText) discardUnused() {
	if !t.used && !t.Ref.IsZero() {
		t.l.blobs.Discard(t.Ref.Number)
	}
}
