package ingest

import (
	"fmt"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
)

// A freshName was not in the ledger when its batch was drafted.
type freshName struct {
	blobstore.Sealed
	sealed []byte
}

// seal gives the drafts their blobs, and the batch its size.
func (b *batch) seal() error {
	fresh := map[string]*freshName{}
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
	for i, ref := range partRefs(&d.entry.Fact) {
		p := &d.parts[i]
		if p.present && p.upload == nil {
			p.Sealed, err = b.sealOwn(d, p.content, p.digest())
			if err != nil {
				return err
			}
			p.Ref.DigestOnly = p.digestOnly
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

func (b *batch) sealNames(d *draft, fresh map[string]*freshName) (err error) {
	f := &d.entry.Fact
	subjects := subjectsOf(d.fact)
	f.Subjects = make([]chain.BlobRef, len(subjects))
	for i, subject := range subjects {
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

// name returns the blob of a name, and seals one if neither the ledger nor the batch has it.
func (b *batch) name(text string, fresh map[string]*freshName) (chain.BlobRef, error) {
	if ref, ok := b.State.Name(text); ok {
		return ref, nil
	}
	if name, ok := fresh[text]; ok {
		return name.Ref, nil
	}
	content := []byte(text)
	sealed, blob, err := b.Blobs.Seal(nil, content, chain.DigestOf(content), chain.SharedName)
	if err != nil {
		return chain.BlobRef{}, fmt.Errorf("seal a name: %w", err)
	}
	name := &freshName{blob, sealed}
	fresh[text] = name
	b.names = append(b.names, name)
	b.nameNumbers = append(b.nameNumbers, blob.Ref.Number)
	b.Size += len(sealed)
	return blob.Ref, nil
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
