package state

import (
	"fmt"
	"io"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// ErrExpired reports an upload that is shredded, or about to be.
var ErrExpired = fmt.Errorf("the upload expired before a fact cited it: %w", fault.ErrNotFound)

// Content opens a blob that e cites. It fails with a [*fault.ErasedError] from the moment
// that an erasure is ordered, and with [fault.ErrDamaged] if no erasure explains a loss.
// A payload with personal fields comes whole, or not at all.
func (s *State) Content(e *chain.Entry, ref chain.BlobRef) (blob blobstore.Blob, err error) {
	if e.Fact.HasParts() && ref == e.Fact.Payload {
		blob, err = OpenWhole(s.blobs, &e.Fact)
	} else {
		blob, err = s.blobs.Get(ref)
	}
	// An erasure is committed before its first secret goes, so asking afterwards misses none.
	if err := s.explain(e, ref, err); err != nil {
		return blobstore.Blob{}, err
	}
	return blob, nil
}

// CheckRetained fails with a [*fault.ErasedError] if e, or a blob that it cites, is erased.
func (s *State) CheckRetained(e *chain.Entry, ref chain.BlobRef) error { return s.explain(e, ref, nil) }

// explain returns why a blob must not be read, or else what the failure to read it means.
func (s *State) explain(e *chain.Entry, ref chain.BlobRef, failure error) error {
	marker, err := s.BlobMarker(e, ref)
	switch {
	case err != nil:
		return err
	case marker != nil:
		return &fault.ErasedError{Erasure: marker.Erasure}
	case failure != nil && blobstore.IsLoss(failure):
		return fmt.Errorf("blob %d of entry %d is %w: %w", ref.Number, e.Seq, fault.ErrDamaged, failure)
	}
	return failure
}

// Reader streams a blob from Content. It stops if the blob is erased meanwhile.
func (s *State) Reader(e *chain.Entry, ref chain.BlobRef, blob blobstore.Blob) (io.ReadCloser, error) {
	r, err := s.blobs.Reader(blob)
	if err != nil {
		return nil, s.explain(e, ref, err)
	}
	return &contentReader{r, s, e, ref}, nil
}

type contentReader struct {
	io.ReadCloser
	s   *State
	e   *chain.Entry
	ref chain.BlobRef
}

func (r *contentReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err := r.s.explain(r.e, r.ref, err); err != nil {
		return 0, err
	}
	return n, nil
}

// ReadAll returns the whole of a blob from Content, which must be small enough for memory.
func (s *State) ReadAll(e *chain.Entry, ref chain.BlobRef, blob blobstore.Blob) ([]byte, error) {
	if !blob.Large {
		return blob.Data, nil
	}
	r, err := s.Reader(e, ref, blob)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, blob.Size+1) // reading past the end checks the claim
	n, err := io.ReadFull(r, data)
	// Compared as they are: an error that wraps one of these is the disk's, and not the end.
	if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF { //nolint:errorlint // see above
		return nil, err
	}
	if int64(n) != blob.Size {
		return nil, fmt.Errorf("blob %d of entry %d is %w: it has another size", ref.Number, e.Seq, fault.ErrDamaged)
	}
	return data[:n], nil
}

// Marker says which erasure took some content.
type Marker struct {
	Erasure  chain.Seq
	ErasedAt time.Time
	Policy   string
}

// Marker returns what stands in for an entry's content, or nil unless all of that is erased.
func (s *State) Marker(seq chain.Seq) (*Marker, error) {
	if by, ok := s.Past().ErasedBy(seq); ok {
		return s.MarkerOf(by)
	}
	return nil, nil
}

// AnyMarker is Marker for an entry that is erased wholly or partly.
func (s *State) AnyMarker(e *chain.Entry) (marker *Marker, partly bool, err error) {
	marker, err = s.Marker(e.Seq)
	if marker != nil || err != nil || !e.Fact.HasParts() {
		return marker, false, err
	}
	if by, trimmed := s.Past().FirstTrim(e.Seq); trimmed {
		marker, err = s.MarkerOf(by)
	}
	return marker, marker != nil, err
}

// BlobMarker is Marker for one blob of an entry. A stream's name outlives its facts.
func (s *State) BlobMarker(e *chain.Entry, ref chain.BlobRef) (*Marker, error) {
	past := s.Past()
	var by chain.Seq
	var erased bool
	if ref.Sharing != chain.SharedStream {
		by, erased = past.ErasedBy(e.Seq)
	}
	if !erased && e.Fact.HasParts() && !ref.IsZero() {
		by, erased = past.trimmedBy(e, ref)
	}
	if !erased {
		by, erased = past.ShreddedBy(ref.Number)
	}
	if !erased && e.Record.GetUpload() != nil && ref.Sharing == chain.Own {
		owner, _ := past.last(terms.Claim(ref.Claim)) // a fact may have taken the upload over
		by, erased = past.ErasedBy(owner)
	}
	if !erased {
		return nil, nil
	}
	return s.MarkerOf(by)
}

const maxMarkers = 4096

// MarkerOf returns the marker of what an erasure entry lists. It has a cache, or
// each erased fact would cost the decoding of an erasure entry of up to 64 KiB.
func (s *State) MarkerOf(by chain.Seq) (*Marker, error) {
	return s.markers.Get(by, func() (*Marker, error) {
		e, err := s.Entry(by)
		if err != nil {
			return nil, err
		}
		if e.Kind() == chain.KindExpiry {
			return nil, ErrExpired
		}
		return &Marker{Erasure: e.ErasureSeq(), ErasedAt: e.FirstTime(), Policy: e.Record.GetErasure().GetPolicy()}, nil
	})
}
