package state

import (
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
)

// maxDebuts bounds the shared blobs that a Debuts remembers, at about 4 MiB.
const maxDebuts = 200_000

// Debuts finds the entry that is first to cite each blob, so that a copy of the
// ledger can hold every blob once. It belongs to one goroutine.
type Debuts struct {
	s       *State
	uploads bool                           // without any, no two entries cite a blob that is not shared
	held    map[chain.BlobNumber]chain.Seq // the first hold on each name, which the index does not know
	met     map[chain.BlobNumber]struct{}
}

// Debuts answers for the entries that are durable now.
func (s *State) Debuts(ctx context.Context) (*Debuts, error) {
	d := &Debuts{s: s, held: map[chain.BlobNumber]chain.Seq{}, met: map[chain.BlobNumber]struct{}{}}
	_, d.uploads = s.Past().last(s.terms.Kind(chain.KindUpload))
	for e, err := range s.Records(ctx, chain.KindHold, 0) {
		if err != nil {
			return nil, err
		}
		if name := chain.BlobNumber(e.Record.GetHold().GetSubject().GetNumber()); d.held[name] == 0 {
			d.held[name] = e.Seq
		}
	}
	return d, nil
}

// Rewind lets Append begin again at any entry.
func (d *Debuts) Rewind() { clear(d.met) }

// Append appends the blobs that e is first to cite. Entries are given in order.
func (d *Debuts) Append(refs []chain.BlobRef, e *chain.Entry) []chain.BlobRef {
	if len(d.met) > maxDebuts {
		clear(d.met)
	}
	for ref := range e.Blobs() {
		if ref.Sharing != chain.Own {
			if _, met := d.met[ref.Number]; met {
				continue
			}
			d.met[ref.Number] = struct{}{}
		}
		if !d.Before(ref, e.Seq) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Before reports whether an entry before seq cites a blob.
func (d *Debuts) Before(ref chain.BlobRef, seq chain.Seq) bool {
	past := d.s.PastAt(seq)
	if ref.Sharing != chain.Own {
		for range past.Citing(ref) {
			return true
		}
	}
	if ref.Sharing == chain.SharedName {
		return d.held[ref.Number] != 0 && d.held[ref.Number] < seq
	}
	if !d.uploads {
		return false
	}
	_, _, claimed := past.Claimed(ref.Claim)
	return claimed
}
