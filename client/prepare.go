package client

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/personal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// automaticTTL is how long the client's own uploads wait for their fact. It is
// short because an append whose outcome stays unknown leaves them behind.
const automaticTTL = time.Hour

// noUpload is a claim that nothing has.
var noUpload = lacunav1.ClaimPrefix + chain.Claim{}.String()

// A draft is the copy of a caller's fact that is sent.
type draft struct {
	fact  *Fact
	slots [3]slot
	// uploads are those that were made for the slots.
	uploads []*Blob
}

// A slot is a draft's payload, view or projection.
type slot struct {
	field string
	data  *[]byte
	ref   *string
	// large is content that is to be uploaded.
	large       io.Reader
	fingerprint chain.Fingerprint // once it is uploaded
}

// prepare replaces the request's facts by copies with their sources read, their large
// content uploaded and their signatures made. It returns its uploads even if it fails. An
// upload leaves an entry for ever, so whatever can be refused without the ledger is refused first.
func (c *Client) prepare(ctx context.Context, request *lacunav1.AppendRequest, o *appendOptions) (uploads []*Blob, _ error) {
	facts := request.GetFacts()
	if o.key != nil && len(o.key) != ed25519.PrivateKeySize {
		return nil, invalid(-1, &chain.FieldError{Field: "signature", Problem: "needs an Ed25519 private key of 64 bytes"})
	}
	if err := validate(facts); err != nil {
		return nil, err
	}
	drafts := make([]*draft, len(facts))
	copies := make([]*Fact, len(facts))
	for i, fact := range facts {
		drafts[i] = newDraft(fact)
		if err := drafts[i].divide(i, o.sources); err != nil {
			return nil, err
		}
		copies[i] = drafts[i].fact
	}
	if err := checkSize(copies); err != nil {
		return nil, err
	}
	request.Facts = copies
	for _, d := range drafts {
		stored, err := c.uploadLarge(ctx, d, request.GetOrigin())
		uploads = append(uploads, d.uploads...)
		if err == nil && stored && o.key != nil {
			err = c.sign(ctx, d, o.key)
		}
		if err != nil {
			return uploads, err
		}
	}
	return uploads, nil
}

func newDraft(fact *Fact) *draft {
	f := new(Fact)
	fact.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		f.ProtoReflect().Set(field, value) // unlike proto.Clone, this shares the content
		return true
	})
	return &draft{fact: f, slots: [3]slot{
		{field: "payload", data: &f.Payload, ref: &f.PayloadRef},
		{field: "view", data: &f.View, ref: &f.ViewRef},
		{field: "projection", data: &f.Projection, ref: &f.ProjectionRef},
	}}
}

// divide decides which slots go inside the fact: each that still fits.
func (d *draft) divide(index int, sources Sources) error {
	room := lacunav1.MaxInline
	for i, source := range [...]io.Reader{sources.Payload, sources.View, sources.Projection} {
		s := &d.slots[i]
		if *s.ref != "" && (source != nil || len(*s.data) > 0) || source != nil && len(*s.data) > 0 {
			return invalid(index, &chain.FieldError{Field: s.field, Problem: "is given in more than one way"})
		}
		if source != nil {
			if err := s.read(source, room); err != nil {
				return fmt.Errorf("read the %s: %w", s.field, err)
			}
		} else if len(*s.data) > room {
			s.large = bytes.NewReader(*s.data)
		}
		if s.large != nil {
			*s.data = nil
			*s.ref = noUpload
		}
		room -= len(*s.data)
	}
	if err := d.checkPersonal(); err != nil {
		return invalid(index, err)
	}
	return nil
}

// checkPersonal cuts the payload as the daemon will.
func (d *draft) checkPersonal() error {
	if len(d.fact.GetPersonal()) == 0 {
		return nil
	}
	if payload := d.slots[0]; payload.large != nil {
		return &chain.FieldError{Field: "payload", Problem: fmt.Sprintf("is over %d MiB, so it would be uploaded, and "+
			"personal fields cannot be cut out of an upload; split the fact, or give only subjects", lacunav1.MaxInline>>20)}
	}
	var fields []personal.Field
	for _, given := range d.fact.GetPersonal() {
		fields = append(fields, personal.Field{Pointer: given.GetPointer()})
	}
	_, _, err := personal.Cut(d.fact.GetPayload(), fields)
	return err
}

func (s *slot) read(source io.Reader, room int) (err error) {
	rewind := rewinder(source)
	*s.data, err = io.ReadAll(io.LimitReader(source, int64(room)+1))
	if err != nil || len(*s.data) <= room {
		return err
	}
	if rewind == nil {
		s.large = io.MultiReader(bytes.NewReader(*s.data), source)
		return nil
	}
	s.large = source
	return rewind()
}

// uploadLarge reports false, and stores nothing, for a fact that was appended
// before and has been erased: a late retry must not bring its content back.
func (c *Client) uploadLarge(ctx context.Context, d *draft, origin string) (stored bool, _ error) {
	if !slices.ContainsFunc(d.slots[:], func(s slot) bool { return s.large != nil }) {
		return true, nil
	}
	// A fact that cites noUpload cannot land, and has a receipt only if its content is gone.
	_, err := c.send(ctx, c.ledger, &lacunav1.AppendRequest{Tenant: c.tenant, Facts: []*Fact{d.fact}, Origin: origin})
	if errors.Is(err, ErrConflict) || errors.As(err, new(*RestoredError)) {
		return false, nil // the whole batch gets the same refusal, with the right index
	}
	if !errors.Is(err, ErrNotFound) {
		return false, err
	}
	for i := range d.slots {
		if s := &d.slots[i]; s.large != nil {
			blob, digest, err := c.upload(ctx, s.large, UploadOptions{TTL: automaticTTL}, cleanUpTime)
			if blob != nil {
				d.uploads = append(d.uploads, blob)
			}
			if err != nil {
				return false, err
			}
			*s.ref = blob.GetRef()
			s.fingerprint = digest.Fingerprint()
		}
	}
	return true, nil
}

func (c *Client) sign(ctx context.Context, d *draft, key ed25519.PrivateKey) (err error) {
	statement := chain.Statement{Fact: new(chain.Fact)}
	if err := d.fact.Permanent(statement.Fact); err != nil {
		return err
	}
	statement.Ledger, err = c.identify(ctx)
	if err != nil {
		return err
	}
	if d.fact.Payload == nil && d.fact.GetPayloadRef() == "" {
		d.fact.Payload = []byte{} // every fact has one
	}
	for i, fingerprint := range [...]*chain.Fingerprint{&statement.Payload, &statement.View, &statement.Projection} {
		*fingerprint, err = c.fingerprint(ctx, &d.slots[i])
		if err != nil {
			return fmt.Errorf("sign the %s: %w", d.slots[i].field, err)
		}
	}
	d.fact.Signature = &lacunav1.Signature{PublicKey: key[ed25519.SeedSize:], Signature: ed25519.Sign(key, statement.Bytes())}
	return nil
}

func (c *Client) fingerprint(ctx context.Context, s *slot) (chain.Fingerprint, error) {
	digits, cited := strings.CutPrefix(*s.ref, lacunav1.ClaimPrefix)
	switch {
	case s.fingerprint != "" || *s.data == nil && *s.ref == "":
		return s.fingerprint, nil
	case *s.ref == "":
		return chain.DigestOf(*s.data).Fingerprint(), nil
	case !cited:
		return chain.ParseFingerprint(*s.ref)
	}
	claim, err := chain.ParseClaim(digits)
	if err != nil {
		return "", err
	}
	digest, err := c.download(ctx, claim[:], io.Discard)
	return digest.Fingerprint(), err
}

// identify returns the ledger's id, which keeps a signature from being replayed in another ledger.
func (c *Client) identify(ctx context.Context) (chain.LedgerID, error) {
	if id := c.ledgerID.Load(); id != nil {
		return *id, nil
	}
	var id chain.LedgerID
	s, err := retry(ctx, c.retrier, lacunav1.NewAdminServiceClient(c.conn).GetStatus, &lacunav1.GetStatusRequest{Tenant: c.tenant})
	if err != nil {
		return id, err
	}
	copy(id[:], s.GetLedgerId())
	c.noteOrigin(s.GetOrigin())
	c.ledgerID.Store(&id)
	return id, nil
}
