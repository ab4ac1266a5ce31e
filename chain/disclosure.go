package chain

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/zeebo/blake3"
)

// Disclosure opens the blobs of a fact. What is nil was erased, or is not in the fact.
type Disclosure struct {
	Payload    *Opened `json:"payload,omitempty"`
	View       *Opened `json:"view,omitempty"`
	Projection *Opened `json:"projection,omitempty"`
	// Subjects has a place for each subject of the fact.
	Subjects  []*Opened `json:"subjects,omitempty"`
	Actor     *Opened   `json:"actor,omitempty"`
	Signature *Opened   `json:"signature,omitempty"`
	// These two are the pieces of a payload with personal fields. PersonalParts has a place for each part of the fact.
	Remainder     *Opened   `json:"remainder,omitempty"`
	PersonalParts []*Opened `json:"parts,omitempty"`
}

// Opened is a blob's salt and content. Content too large for the file is given by its Digest.
type Opened struct {
	Salt    []byte `json:"salt"`
	Content []byte `json:"content,omitempty"`
	Digest  []byte `json:"digest,omitempty"`
}

func (o *Opened) digest() Digest {
	if len(o.Digest) == len(Digest{}) {
		return Digest(o.Digest)
	}
	return DigestOf(o.Content)
}

// Part is a claim in a fact, with what is disclosed of it. A subject's personal values are a [PersonalPart].
type Part struct {
	// Name is "payload", "view", "projection", "subject-1" and so on, "actor", "signature", "remainder", or "part-1" and so on.
	Name   string
	Ref    BlobRef
	Opened *Opened
}

// Parts pairs the blobs of f with what d, which may be nil, opens of each.
func (d *Disclosure) Parts(f *Fact) []Part {
	return slices.DeleteFunc(d.places(f), func(p Part) bool { return p.Ref.IsZero() })
}

func (d *Disclosure) places(f *Fact) []Part {
	if d == nil {
		d = new(Disclosure)
	}
	parts := []Part{{"payload", f.Payload, d.Payload}, {"view", f.View, d.View}, {"projection", f.Projection, d.Projection}}
	for i := range max(len(f.Subjects), len(d.Subjects)) {
		parts = append(parts, Part{fmt.Sprint("subject-", i+1), at(f.Subjects, i), at(d.Subjects, i)})
	}
	remainder := Part{Name: "remainder", Opened: d.Remainder}
	if f.HasParts() {
		remainder.Ref = f.StoredPayload()
	}
	parts = append(parts, Part{"actor", f.Actor, d.Actor}, Part{"signature", f.Signature, d.Signature}, remainder)
	for i := range max(len(f.Parts), len(d.PersonalParts)) {
		parts = append(parts, Part{fmt.Sprint("part-", i+1), at(f.Parts, i).Blob, at(d.PersonalParts, i)})
	}
	return parts
}

// Check verifies everything that d opens against the first proved entry. If it
// opens the actor's signature and all that was signed, Check verifies that too
// and returns the key. That takes entry 0, which has the ledger's id. The name of the stream
// was signed too, so without it the signature is neither good nor bad, and the key is nil.
func (d *Disclosure) Check(proved *Proved) (signer ed25519.PublicKey, _ error) {
	f := &proved.Entries[0].Fact
	parts := d.places(f)
	for _, p := range parts {
		if o := p.Opened; o != nil && !o.opens(p.Ref) {
			return nil, fmt.Errorf("the disclosed %s is not what the entry claims", p.Name)
		}
	}
	if err := d.checkPieces(f); err != nil {
		return nil, err
	}
	undisclosed := func(p Part) bool { return !p.Ref.IsZero() && p.Opened == nil }
	signed := *f
	signed.Stream = cmp.Or(f.Stream, proved.Stream)
	if d.Signature == nil || signed.Stream == "" || slices.ContainsFunc(parts[:3], undisclosed) {
		return nil, nil
	}
	first := slices.IndexFunc(proved.Entries, func(e *Entry) bool { return e.Seq == 0 && e.Record.GetOpening() != nil })
	if first < 0 {
		return nil, errors.New("the actor's signature comes without entry 0, which names the ledger")
	}
	signer, err := Statement{
		Ledger: LedgerID(proved.Entries[first].Record.GetOpening().GetLedgerId()), Fact: &signed,
		Payload: parts[0].fingerprint(), View: parts[1].fingerprint(), Projection: parts[2].fingerprint(),
	}.Verify(d.Signature.Content)
	if err != nil {
		return nil, fmt.Errorf("the actor's signature %w", err)
	}
	return signer, nil
}

func (o *Opened) opens(ref BlobRef) bool {
	byDigest := len(o.Digest) == len(Digest{}) && len(o.Content) == 0 && !ref.DigestOnly && ref.Sharing <= SharedContent
	return !ref.IsZero() && len(o.Salt) == len(Salt{}) && (len(o.Digest) == 0 || byDigest) &&
		Salt(o.Salt).Claim(o.digest()) == ref.Claim
}

func (p Part) fingerprint() Fingerprint {
	switch {
	case p.Opened == nil:
		return ""
	case p.Ref.DigestOnly:
		return Fingerprint(p.Opened.Content)
	}
	return p.Opened.digest().Fingerprint()
}

// Matches reports whether content is what r stands for, given the blob's salt.
// It needs no ledger, so it works after an erasure. If a digest was given in
// place of the content, it must be the digest of this content.
func (r BlobRef) Matches(salt Salt, content io.Reader) (bool, error) {
	b3, s256 := blake3.New(), sha256.New()
	to := io.Writer(b3)
	if r.DigestOnly {
		to = io.MultiWriter(b3, s256)
	}
	if _, err := io.Copy(to, content); err != nil {
		return false, err
	}
	digest := Digest(b3.Sum(nil))
	if !r.DigestOnly {
		return salt.Claim(digest) == r.Claim, nil
	}
	return r.MatchesFingerprint(salt, digest.Fingerprint()) ||
		r.MatchesFingerprint(salt, Fingerprint(fmt.Sprintf("sha256:%x", s256.Sum(nil)))), nil
}

// MatchesFingerprint reports whether f is the digest that was given in place of r's content.
func (r BlobRef) MatchesFingerprint(salt Salt, f Fingerprint) bool {
	return r.DigestOnly && salt.Claim(DigestOf([]byte(f))) == r.Claim
}
