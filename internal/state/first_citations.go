package state

import (
	"cmp"
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
)

// maxMet bounds the shared blobs that a FirstCitations remembers, at about 4 MiB.
const maxMet = 200_000

// FirstCitations finds the entry that is first to cite each blob, so that a copy of the
// ledger can hold every blob once. It belongs to one goroutine.
type FirstCitations struct {
	s       *State
	uploads bool                           // without any, no two entries cite a blob that is not shared
	held    map[chain.BlobNumber]chain.Seq // the first record that cites each name, which the index does not know
	met     map[chain.BlobNumber]struct{}
}

// FirstCitations answers for the entries that are committed now.
func (s *State) FirstCitations(ctx context.Context) (*FirstCitations, error) {
	f := &FirstCitations{s: s, held: map[chain.BlobNumber]chain.Seq{}, met: map[chain.BlobNumber]struct{}{}}
	_, f.uploads = s.Past().last(s.terms.Kind(chain.KindUpload))
	for e, err := range s.RecordsOf(ctx, namingKinds, 0, s.Size()) {
		if err != nil {
			return nil, err
		}
		for _, name := range chain.CitedNames(e.Record) {
			f.held[name.Number] = cmp.Or(f.held[name.Number], e.Seq)
		}
	}
	return f, nil
}

// Rewind lets Append begin again at any entry.
func (f *FirstCitations) Rewind() { clear(f.met) }

// Append appends the blobs that e is first to cite. Entries are given in order.
func (f *FirstCitations) Append(refs []chain.BlobRef, e *chain.Entry) []chain.BlobRef {
	if len(f.met) > maxMet {
		clear(f.met)
	}
	for ref := range e.Blobs() {
		if ref.Sharing != chain.Own {
			if _, met := f.met[ref.Number]; met {
				continue
			}
			f.met[ref.Number] = struct{}{}
		}
		if !f.Before(ref, e.Seq) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Before reports whether an entry before seq cites a blob.
func (f *FirstCitations) Before(ref chain.BlobRef, seq chain.Seq) bool {
	past := f.s.PastAt(seq)
	if ref.Sharing != chain.Own && past.IsCited(ref) {
		return true
	}
	if ref.Sharing == chain.SharedName || ref.Sharing == chain.SharedStream {
		return f.held[ref.Number] != 0 && f.held[ref.Number] < seq
	}
	if !f.uploads {
		return false
	}
	_, _, claimed := past.Claimed(ref.Claim)
	return claimed
}
