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

// A content is a fact's payload, view or projection.
type content struct {
	blobstore.Sealed // until it is sealed, at most the digest is set
	present          bool
	data             []byte
	digestOnly       bool
	upload           *chain.Claim
}

// The contents are in this order wherever there are three.
const (
	payloadContent = iota
	viewContent
	projectionContent
)

var contentNames = [3]string{"payload", "view", "projection"}

func contentRefs(f *chain.Fact) [3]*chain.BlobRef {
	return [3]*chain.BlobRef{&f.Payload, &f.View, &f.Projection}
}

func (d *draft) describeContents() error {
	fact := d.fact
	if size := len(fact.GetPayload()) + len(fact.GetView()) + len(fact.GetProjection()); size > lacunav1.MaxInline {
		return fault.Invalid("payload", fmt.Sprintf("the fact has %d bytes of content, and the limit is %d; upload it, and cite its claim",
			size, lacunav1.MaxInline))
	}
	refs := [3]string{fact.GetPayloadRef(), fact.GetViewRef(), fact.GetProjectionRef()}
	for i, data := range [3][]byte{fact.GetPayload(), fact.GetView(), fact.GetProjection()} {
		p := &d.contents[i]
		p.present = i == payloadContent || data != nil || refs[i] != ""
		p.data = data
		if err := p.parseRef(refs[i]); err != nil {
			return fault.Invalid(contentNames[i]+"_ref", err.Error())
		}
	}
	return nil
}

func (p *content) parseRef(ref string) error {
	if ref == "" {
		return nil
	}
	if len(p.data) > 0 {
		return errors.New("stands in place of the content, which is given too")
	}
	if digits, ok := strings.CutPrefix(ref, lacunav1.ClaimPrefix); ok {
		claim, err := chain.ParseClaim(digits)
		p.upload = &claim
		return err
	}
	fingerprint, err := chain.ParseFingerprint(ref)
	p.data = []byte(fingerprint)
	p.digestOnly = true
	return err
}

// digest hashes the content the first time that it is asked.
func (p *content) digest() chain.Digest {
	if p.Digest == (chain.Digest{}) {
		p.Digest = chain.DigestOf(p.data)
	}
	return p.Digest
}

func (p *content) fingerprint() chain.Fingerprint {
	if !p.present || p.digestOnly {
		return chain.Fingerprint(p.data)
	}
	return p.digest().Fingerprint()
}

// openUpload gives a content the blob that it cites, and returns the last entry that has that blob.
func (b *batch) openUpload(p *content) (*chain.Entry, error) {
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

// citeUpload checks that a new fact may cite the upload that a content names, if it names one.
func (b *batch) citeUpload(p *content) error {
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
