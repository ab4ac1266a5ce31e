package ledger

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A part is a fact's payload, view or projection, in that order wherever there are three.
type part struct {
	blobstore.Sealed // until it is sealed, at most the digest is set
	present          bool
	content          []byte
	digestOnly       bool
	upload           *chain.Claim
	known            bool // in a retry, the upload needs no comparing
}

var partNames = [3]string{"payload", "view", "projection"}

func contentRefs(f *chain.Fact) [3]*chain.BlobRef {
	return [3]*chain.BlobRef{&f.Payload, &f.View, &f.Projection}
}

// describe reads a fact's three parts.
func (d *draft) describe(fact *lacunav1.NewFact) error {
	contents := [3][]byte{fact.GetPayload(), fact.GetView(), fact.GetProjection()}
	if size := len(contents[0]) + len(contents[1]) + len(contents[2]); size > lacunav1.MaxInline {
		return invalid("payload", fmt.Sprintf("the fact has %d bytes of content, and the limit is %d; upload it, and cite its claim",
			size, lacunav1.MaxInline))
	}
	for i, ref := range [3]string{fact.GetPayloadRef(), fact.GetViewRef(), fact.GetProjectionRef()} {
		p := &d.parts[i]
		*p = part{present: i == 0 || contents[i] != nil || ref != "", content: contents[i]}
		if ref != "" {
			if err := p.parseRef(ref); err != nil {
				return invalid(partNames[i]+"_ref", err.Error())
			}
		}
	}
	return nil
}

func (d *draft) contentSize() int {
	return len(d.parts[0].content) + len(d.parts[1].content) + len(d.parts[2].content)
}

// digest is put off, so that it can be part of the sealing that several cores share.
func (p *part) digest() chain.Digest {
	if p.Digest == (chain.Digest{}) {
		p.Digest = chain.DigestOf(p.content)
	}
	return p.Digest
}

// digestBoth gives two parts their digests if both lack them, which is faster than one at a time.
func digestBoth(p, q *part) {
	if p.present && q.present && p.Digest == (chain.Digest{}) && q.Digest == (chain.Digest{}) {
		p.Digest, q.Digest = chain.DigestsOf(p.content, q.content)
	}
}

func (p *part) parseRef(ref string) error {
	if len(p.content) > 0 {
		return errors.New("stands in place of the content, which is given too")
	}
	if digits, ok := strings.CutPrefix(ref, lacunav1.ClaimPrefix); ok {
		claim, err := chain.ParseClaim(digits)
		p.upload = &claim
		return err
	}
	fingerprint, err := chain.ParseFingerprint(ref)
	p.content, p.digestOnly = []byte(fingerprint), true
	return err
}

// resolve finds the blob that a part cites, and the last entry that has it.
func (p *part) resolve(past *Past) (*chain.Entry, error) {
	ref, owner, ok := past.Claimed(*p.upload)
	if !ok {
		return nil, fmt.Errorf("no upload has this claim: %w", ErrNotFound)
	}
	blob, err := past.l.Content(owner, ref)
	if err != nil {
		return nil, err
	}
	p.Sealed = blobstore.Sealed{Ref: ref, Salt: blob.Salt, Digest: blob.Digest}
	return owner, nil
}

func (b *batch) citeUploads(past *Past, d *draft) error {
	for i := range d.parts {
		if p := &d.parts[i]; p.upload != nil {
			if err := b.citeUpload(past, d, p); err != nil {
				return fmt.Errorf("%s_ref: %w", partNames[i], err)
			}
		}
	}
	return nil
}

func (b *batch) citeUpload(past *Past, d *draft, p *part) error {
	owner, err := p.resolve(past)
	if err != nil {
		return err
	}
	if p.Ref.Sharing == chain.Own {
		if owner.IsFact() || b.uploaded[p.Ref.Claim] {
			return &chain.RuleError{Rule: chain.RuleLink, Problem: "another fact owns this content; only a shared upload can be cited twice"}
		}
		if b.uploaded == nil {
			b.uploaded = map[chain.Claim]bool{}
		}
		b.uploaded[p.Ref.Claim], d.uploads = true, append(d.uploads, p.Ref.Claim)
	}
	if past.expired(p.Ref, b.l.Now()) {
		return errExpired
	}
	return nil
}

// checkContext checks that a fact has the context that its type requires, and
// that its signature covers that context.
func (l *Ledger) checkContext(d *draft, fact *lacunav1.NewFact) error {
	f := &d.entry.Fact
	if slices.Contains(l.options.RequireContext, f.Type) {
		given := [...]bool{d.parts[1].present, d.parts[2].present, f.EngineCommit != ""}
		for i, field := range [...]string{"view", "projection", "engine_commit"} {
			if !given[i] {
				return invalid(field, fmt.Sprintf("is required: require_context lists the type %q, "+
					"so its facts need a view, a projection and an engine commit", f.Type))
			}
		}
	}
	if signature := signatureBlob(fact); signature != nil {
		statement := chain.Statement{
			Ledger: l.ID(), Fact: f,
			Payload: d.parts[0].fingerprint(), View: d.parts[1].fingerprint(), Projection: d.parts[2].fingerprint(),
		}
		if _, err := statement.Verify(signature); err != nil {
			return invalid("signature", err.Error())
		}
	}
	return nil
}

func (p *part) fingerprint() chain.Fingerprint {
	if !p.present || p.digestOnly {
		return chain.Fingerprint(p.content)
	}
	return p.digest().Fingerprint()
}

// signatureBlob returns nil for a fact that is not signed.
func signatureBlob(fact *lacunav1.NewFact) []byte {
	if s := fact.GetSignature(); s != nil {
		return append(append([]byte{}, s.GetPublicKey()...), s.GetSignature()...)
	}
	return nil
}
