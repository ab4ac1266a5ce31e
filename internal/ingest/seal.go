package ingest

import (
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
)

// A nameKey is what a batch knows its fresh names by.
type nameKey struct {
	text    string
	sharing chain.Sharing
}

// seal gives the drafts their blobs, and the batch its size.
func (b *batch) seal() error {
	fresh := map[nameKey]chain.BlobRef{}
	for _, d := range b.drafts {
		if err := b.sealContent(d); err != nil {
			return err
		}
		if err := b.sealNames(d, fresh); err != nil {
			return err
		}
		b.Size += d.entry.MaxSize() + len(d.sealed)
	}
	return nil
}

func (b *batch) sealContent(d *draft) (err error) {
	for i, ref := range contentRefs(&d.entry.Fact) {
		p := &d.contents[i]
		if i == payloadContent && d.pieces != nil {
			p.Sealed, err = b.sealPieces(d)
		} else if p.present && p.upload == nil {
			p.Sealed, err = b.sealOwn(d, p.data, p.digest())
			p.Ref.DigestOnly = p.digestOnly
		}
		if err != nil {
			return err
		}
		*ref = p.Ref
	}
	signature := signatureOf(d.fact)
	if signature == nil {
		return nil
	}
	blob, err := b.sealOwn(d, signature, chain.DigestOf(signature))
	d.entry.Fact.Signature = blob.Ref
	return err
}

func (b *batch) sealOwn(d *draft, content []byte, digest chain.Digest) (blob blobstore.Sealed, err error) {
	d.sealed, blob, err = b.Blobs.Seal(d.sealed, content, digest, chain.Own)
	if err == nil {
		d.numbers = append(d.numbers, blob.Ref.Number)
	}
	return blob, err
}

func (b *batch) sealNames(d *draft, fresh map[nameKey]chain.BlobRef) (err error) {
	f := &d.entry.Fact
	if d.newStream {
		f.StreamName, err = b.freshName(nameKey{d.fact.GetStream(), chain.SharedStream}, fresh)
		if err != nil {
			return err
		}
	}
	f.Subjects = slices.Grow(f.Subjects[:0], len(d.subjects))[:len(d.subjects)]
	for i, subject := range d.subjects {
		f.Subjects[i], err = b.name(subject, fresh)
		if err != nil {
			return err
		}
	}
	if d.fact.GetActor() != "" {
		f.Actor, err = b.name(d.fact.GetActor(), fresh)
	}
	return err
}

// name returns the blob of a subject or an actor.
func (b *batch) name(text string, fresh map[nameKey]chain.BlobRef) (chain.BlobRef, error) {
	if ref, ok := b.State.Name(text); ok {
		return ref, nil
	}
	return b.freshName(nameKey{text, chain.SharedName}, fresh)
}

// freshName returns the blob of a name that the ledger lacks, and seals one unless the batch has.
func (b *batch) freshName(key nameKey, fresh map[nameKey]chain.BlobRef) (chain.BlobRef, error) {
	if ref, ok := fresh[key]; ok {
		return ref, nil
	}
	name, err := sequencer.SealName(b.Blobs, key.text, key.sharing)
	if err != nil {
		return chain.BlobRef{}, fmt.Errorf("seal a name: %w", err)
	}
	fresh[key] = name.Ref
	b.names = append(b.names, name)
	b.nameNumbers = append(b.nameNumbers, name.Ref.Number)
	b.Size += name.Size(b.State)
	return name.Ref, nil
}

// discardUnused gives up the blobs that went into no entry.
func (b *batch) discardUnused() {
	if b.Linked {
		for number := range b.replacedNames {
			b.Blobs.Discard(number)
		}
		return
	}
	for _, d := range b.drafts {
		b.Blobs.Discard(d.numbers...)
	}
	b.Blobs.Discard(b.nameNumbers...)
}
