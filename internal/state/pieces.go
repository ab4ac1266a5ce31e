package state

import (
	"fmt"
	"iter"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// Pieces are the remainder and the parts of a payload with personal fields.
type Pieces struct {
	Remainder blobstore.Blob
	// Parts has a place for each part of the fact. One that is erased has no Data.
	Parts []blobstore.Blob
}

// Pieces opens what is retained of a payload with personal fields. It fails as Content does, but not for a part that is erased.
func (s *State) Pieces(e *chain.Entry) (pieces Pieces, err error) {
	pieces.Parts = make([]blobstore.Blob, len(e.Fact.Parts))
	for i, part := range e.Fact.Parts {
		pieces.Parts[i], err = s.Content(e, part.Blob)
		if err != nil && !fault.IsErased(err) {
			return Pieces{}, err
		}
	}
	// The remainder comes last, so that it tells of an erasure that took the whole fact meanwhile.
	pieces.Remainder, err = s.Content(e, e.Fact.StoredPayload())
	return pieces, err
}

// Join returns the payload, with `null` for each value of a part that has no Data.
func (p Pieces) Join() ([]byte, []chain.Gap, error) {
	parts := make([][]byte, len(p.Parts))
	for i, part := range p.Parts {
		parts[i] = part.Data
	}
	payload, gaps, err := chain.Join(p.Remainder.Data, parts)
	if err != nil {
		return nil, nil, fmt.Errorf("the payload is %w: %w", fault.ErrDamaged, err)
	}
	return payload, gaps, nil
}

// BlobGetter is a blob store, or copies of blobs.
type BlobGetter interface {
	Get(chain.BlobRef) (blobstore.Blob, error)
}

// OpenWhole puts a payload together from all its pieces, and checks it against the claim of the whole.
// It knows nothing of erasures, and fails as the blob store's Get does.
func OpenWhole(blobs BlobGetter, f *chain.Fact) (blobstore.Blob, error) {
	remainder, err := blobs.Get(f.StoredPayload())
	if err != nil {
		return blobstore.Blob{}, err
	}
	salts := append(make([]chain.Salt, 0, 1+len(f.Parts)), remainder.Salt)
	parts := make([][]byte, len(f.Parts))
	for i, part := range f.Parts {
		blob, err := blobs.Get(part.Blob)
		if err != nil {
			return blobstore.Blob{}, err
		}
		salts = append(salts, blob.Salt)
		parts[i] = blob.Data
	}
	payload, _, err := chain.Join(remainder.Data, parts)
	whole := blobstore.Blob{Salt: chain.WholeSalt(salts), Digest: chain.DigestOf(payload), Size: int64(len(payload)), Data: payload}
	if err != nil || whole.Salt.Claim(whole.Digest) != f.Payload.Claim {
		return blobstore.Blob{}, fmt.Errorf("its pieces do not give the payload that the entry claims: %w", blobstore.ErrDamaged)
	}
	return whole, nil
}

// trimmedBy returns the erasure that took, with a part, something else that the fact cites: the whole of its payload,
// its view, its projection, its signature, or the name of that part's subject.
func (p *Past) trimmedBy(e *chain.Entry, ref chain.BlobRef) (chain.Seq, bool) {
	f := &e.Fact
	if ref == f.Payload || ref == f.View || ref == f.Projection || ref == f.Signature {
		return p.FirstTrim(e.Seq)
	}
	for _, part := range f.Parts {
		if f.Subjects[part.Subject] == ref && ref != f.Actor {
			return p.ShreddedBy(part.Blob.Number)
		}
	}
	return 0, false
}

// FirstTrim returns the first erasure entry that took part of a fact.
func (p *Past) FirstTrim(seq chain.Seq) (chain.Seq, bool) {
	if !p.s.ShreddedSince(seq) {
		return 0, false
	}
	for by := range p.s.index.Each(terms.Of(terms.Trims, seq), index.Span{From: seq, To: p.size}, false) {
		return by, true
	}
	return 0, false
}

// Needing yields those of some facts that are retained, and have not let go of a blob with one of their parts.
// One that cannot be read counts as needing it.
func (p *Past) Needing(citing iter.Seq[chain.Seq], blob chain.BlobNumber) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := range p.Retained(citing) {
			if _, trimmed := p.FirstTrim(seq); trimmed && !p.needs(seq, blob) {
				continue
			}
			if !yield(seq) {
				return
			}
		}
	}
}

func (p *Past) needs(seq chain.Seq, blob chain.BlobNumber) bool {
	e, err := p.s.Entry(seq)
	if err != nil {
		return true
	}
	footprint := e.Footprint()
	return footprint.Needs(blob, p.Shredded)
}

// ErasedSince reports whether an erasure has taken all or part of an entry since the ledger had a size.
func (s *State) ErasedSince(e *chain.Entry, size chain.Seq) bool {
	if !s.ShreddedSince(size) {
		return false
	}
	past := s.Past()
	return past.HasSince(size, terms.Of(terms.Erases, e.Seq)) || past.HasSince(size, terms.Of(terms.Trims, e.Seq))
}
