package state

import (
	"context"
	"sort"

	"github.com/lacuna-ledger/lacuna/chain"
)

// CitedBlob is a blob with an entry that cites it.
type CitedBlob struct {
	chain.BlobRef
	Seq chain.Seq
}

// FindBlobs returns an entry for each of some neighbouring blob numbers, given
// in ascending order. It leaves out those that no readable entry cites.
//
// No index leads from a number to an entry. But blobs are cited in nearly the
// order of their numbers, so it reads outwards from where the first should be.
func (s *State) FindBlobs(ctx context.Context, numbers []chain.BlobNumber) (map[chain.BlobNumber]CitedBlob, error) {
	found := make(map[chain.BlobNumber]CitedBlob, len(numbers))
	if len(numbers) == 0 {
		return found, nil
	}
	wanted := make(map[chain.BlobNumber]struct{}, len(numbers))
	for _, number := range numbers {
		wanted[number] = struct{}{}
	}
	search := func(from, to chain.Seq) error {
		if len(wanted) == 0 {
			return nil
		}
		return s.eachBlob(ctx, from, to, func(blob CitedBlob) bool {
			if _, ok := wanted[blob.Number]; ok {
				delete(wanted, blob.Number)
				found[blob.Number] = blob
			}
			return len(wanted) > 0
		})
	}
	from := s.nearBlob(ctx, numbers[0])
	to := from
	for width := chain.Seq(256); len(wanted) > 0 && (from > 0 || to < s.Size()); width *= 2 {
		earlier := from - min(from, width/4)
		if err := search(earlier, from); err != nil {
			return nil, err
		}
		later := min(to+width, s.Size())
		if err := search(to, later); err != nil {
			return nil, err
		}
		from, to = earlier, later
	}
	return found, nil
}

// nearBlob guesses where a blob is first cited. A wrong guess costs only time.
func (s *State) nearBlob(ctx context.Context, number chain.BlobNumber) chain.Seq {
	const lookAhead = 64
	size := s.Size()
	return chain.Seq(sort.Search(int(size), func(i int) bool {
		reached := true
		_ = s.eachBlob(ctx, chain.Seq(i), min(chain.Seq(i)+lookAhead, size), func(blob CitedBlob) bool {
			if blob.Sharing == chain.Own {
				reached = blob.Number >= number
			}
			return blob.Sharing != chain.Own
		})
		return reached
	}))
}

// eachBlob yields what the entries in a span cite, until yield returns false. It passes over entries that do not decode.
func (s *State) eachBlob(ctx context.Context, from, to chain.Seq, yield func(CitedBlob) bool) error {
	var e chain.Entry
	for entries, err := range s.Encoded(ctx, from, to) {
		if err != nil {
			return err
		}
		for _, encoded := range entries {
			if e.DecodeAliased(encoded) != nil {
				continue
			}
			for ref := range e.Blobs() {
				if !yield(CitedBlob{ref, e.Seq}) {
					return nil
				}
			}
		}
	}
	return nil
}
