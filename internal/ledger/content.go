package ledger

import (
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keytable"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var errExpired = fmt.Errorf("the upload expired before a fact cited it: %w", ErrNotFound)

// Content opens a blob that e cites. It fails with an [*ErasedError] from the
// moment that an erasure is ordered, and with ErrDamaged if no erasure explains a loss.
func (l *Ledger) Content(e *chain.Entry, ref chain.BlobRef) (blobstore.Blob, error) {
	blob, err := l.blobs.Get(ref)
	// An erasure is durable before its first secret goes, so asking afterwards misses none.
	if err := l.explain(e, ref, err); err != nil {
		return blobstore.Blob{}, err
	}
	return blob, nil
}

// explain returns why a blob must not be read, or why reading it failed.
func (l *Ledger) explain(e *chain.Entry, ref chain.BlobRef, failure error) error {
	marker, err := l.blobMarker(e, ref)
	switch {
	case err != nil:
		return err
	case marker != nil:
		return &ErasedError{chain.Seq(marker.GetErasure())}
	case isBlobDamage(failure):
		return fmt.Errorf("blob %d of entry %d is %w: %w", ref.Number, e.Seq, ErrDamaged, failure)
	}
	return failure
}

func isBlobDamage(err error) bool {
	return err != nil && (errors.Is(err, blobstore.ErrDamaged) || errors.Is(err, blobstore.ErrMissing) || errors.Is(err, blobstore.ErrNoSecret))
}

// Reader streams a blob from Content. It stops if the blob is erased meanwhile.
func (l *Ledger) Reader(e *chain.Entry, ref chain.BlobRef, blob blobstore.Blob) (io.ReadCloser, error) {
	r, err := l.blobs.Reader(blob)
	if err != nil {
		return nil, l.explain(e, ref, err)
	}
	return &contentReader{r, l, e, ref}, nil
}

type contentReader struct {
	io.ReadCloser
	l   *Ledger
	e   *chain.Entry
	ref chain.BlobRef
}

func (r *contentReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err := r.l.explain(r.e, r.ref, err); err != nil {
		return 0, err
	}
	return n, nil
}

// ReadAll returns the whole of a blob from Content, which must be small enough for memory.
func (l *Ledger) ReadAll(e *chain.Entry, ref chain.BlobRef, blob blobstore.Blob) ([]byte, error) {
	if !blob.Large {
		return blob.Data, nil
	}
	r, err := l.Reader(e, ref, blob)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, blob.Size+1) // reading past the end checks the claim
	if n, err := io.ReadFull(r, data); !errors.Is(err, io.ErrUnexpectedEOF) || int64(n) != blob.Size {
		return nil, firstError(err, ErrDamaged)
	}
	return data[:blob.Size], nil
}

// Download streams the payload, view, projection or upload that has a claim.
func (l *Ledger) Download(claim chain.Claim) (blobstore.Blob, io.ReadCloser, error) {
	past := l.Past()
	ref, owner, ok := past.Claimed(claim)
	if !ok {
		return blobstore.Blob{}, nil, firstError(past.Err(), fmt.Errorf("no content has this claim: %w", ErrNotFound))
	}
	if past.expired(ref, l.Now()) {
		return blobstore.Blob{}, nil, firstError(past.Err(), errExpired)
	}
	blob, err := l.Content(owner, ref)
	if err != nil {
		return blob, nil, err
	}
	r, err := l.Reader(owner, ref, blob)
	return blob, r, err
}

// Marker returns what stands in for an entry's content, or nil if that is retained.
func (l *Ledger) Marker(seq chain.Seq) (*lacunav1.Marker, error) {
	past := Past{l: l}
	past.span.To = l.Size()
	if by, ok := past.ErasedBy(seq); ok {
		return l.markerOf(by)
	}
	return nil, nil
}

// blobMarker is Marker for one blob of an entry.
func (l *Ledger) blobMarker(e *chain.Entry, ref chain.BlobRef) (*lacunav1.Marker, error) {
	if marker, err := l.Marker(e.Seq); marker != nil || err != nil {
		return marker, err
	}
	past := Past{l: l}
	past.span.To = l.Size()
	if by, ok := past.ShreddedBy(ref.Number); ok {
		return l.markerOf(by)
	}
	if e.Record.GetUpload() != nil && ref.Sharing == chain.Own { // a fact may have taken it over since
		owner, _ := past.last(claimTerm(ref.Claim))
		return l.Marker(owner)
	}
	return nil, nil
}

const maxMarkers = 4096

// markerOf has a cache, to spare each erased fact the decoding of a long erasure entry.
func (l *Ledger) markerOf(by chain.Seq) (*lacunav1.Marker, error) {
	key := keytable.Numbers(uint64(by), 0)
	marker, ok, generation := l.markers.get(key)
	if ok {
		return marker, nil
	}
	e, err := l.Entry(by)
	if err != nil {
		return nil, err
	}
	if e.Kind() == chain.KindExpiry {
		return nil, errExpired
	}
	marker = &lacunav1.Marker{Erasure: uint64(e.ErasureSeq()), ErasedAt: timestamppb.New(e.FirstTime()), Policy: e.Record.GetErasure().GetPolicy()}
	l.markers.put(key, marker, generation)
	return marker, nil
}
