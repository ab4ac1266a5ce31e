package ingest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A part is a fact's payload, view or projection.
type part struct {
	blobstore.Sealed // until it is sealed, at most the digest is set
	present          bool
	content          []byte
	digestOnly       bool
	upload           *chain.Claim
}

// The parts are in this order wherever there are three.
const (
	payloadPart = iota
	viewPart
	projectionPart
)

var partNames = [3]string{"payload", "view", "projection"}

func partRefs(f *chain.Fact) [3]*chain.BlobRef {
	return [3]*chain.BlobRef{&f.Payload, &f.View, &f.Projection}
}

func (d *draft) describeParts() error {
	fact := d.fact
	if size := len(fact.GetPayload()) + len(fact.GetView()) + len(fact.GetProjection()); size > lacunav1.MaxInline {
		return fault.Invalid("payload", fmt.Sprintf("the fact has %d bytes of content, and the limit is %d; upload it, and cite its claim",
			size, lacunav1.MaxInline))
	}
	refs := [3]string{fact.GetPayloadRef(), fact.GetViewRef(), fact.GetProjectionRef()}
	for i, content := range [3][]byte{fact.GetPayload(), fact.GetView(), fact.GetProjection()} {
		p := &d.parts[i]
		p.present = i == payloadPart || content != nil || refs[i] != ""
		p.content = content
		if err := p.parseRef(refs[i]); err != nil {
			return fault.Invalid(partNames[i]+"_ref", err.Error())
		}
	}
	return nil
}

func (p *part) parseRef(ref string) error {
	if ref == "" {
		return nil
	}
	if len(p.content) > 0 {
		return errors.New("stands in place of the content, which is given too")
	}
	if digits, ok := strings.CutPrefix(ref, lacunav1.ClaimPrefix); ok {
		claim, err := chain.ParseClaim(digits)
		p.upload = &claim
		return err
	}
	fingerprint, err := chain.ParseFingerprint(ref)
	p.content = []byte(fingerprint)
	p.digestOnly = true
	return err
}

// digest hashes the content the first time that it is asked.
func (p *part) digest() chain.Digest {
	if p.Digest == (chain.Digest{}) {
		p.Digest = chain.DigestOf(p.content)
	}
	return p.Digest
}

func (p *part) fingerprint() chain.Fingerprint {
	if !p.present || p.digestOnly {
		return chain.Fingerprint(p.content)
	}
	return p.digest().Fingerprint()
}

// openUpload gives a part the blob that it cites, and returns the last entry that has that blob.
func (b *batch) openUpload(p *part) (*chain.Entry, error) {
	ref, owner, ok := b.past.Claimed(*p.upload)
	if !ok {
		return nil, fmt.Errorf("no upload has this claim: %w", fault.ErrNotFound)
	}
	blob, err := b.State.Content(owner, ref)
	if err != nil {
		return nil, err
	}
	p.Sealed = blobstore.Sealed{Ref: ref, Salt: blob.Salt, Digest: blob.Digest}
	return owner, nil
}

// citeUpload checks that a new fact may cite the upload that a part names, if it names one.
func (b *batch) citeUpload(p *part) error {
	if p.upload == nil {
		return nil
	}
	owner, err := b.openUpload(p)
	if err != nil {
		return err
	}
	if p.Ref.Sharing == chain.Own && (owner.IsFact() || b.cited[p.Ref.Claim]) {
		return &chain.RuleError{Rule: chain.RuleLink, Problem: "another fact owns this content; only a shared upload can be cited twice"}
	}
	if b.past.Expired(p.Ref) {
		return state.ErrExpired
	}
	if b.cited == nil {
		b.cited = map[chain.Claim]bool{}
	}
	b.cited[p.Ref.Claim] = true
	return nil
}
