// Package query answers the reads of a tenant: single entries, filtered reads,
// subscriptions and downloads. It changes nothing.
package query

import (
	"cmp"
	"fmt"
	"io"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Queries is safe for concurrent use.
type Queries struct {
	state *state.State
}

// New returns the queries of a state.
func New(s *state.State) *Queries { return &Queries{s} }

// Include says which content comes with an entry.
type Include struct {
	Payload bool
	// Context is view, projection and signature.
	Context bool
}

// Get returns an entry as readers see it: with names and content, or with markers.
func (q *Queries) Get(seq chain.Seq, include Include) (*lacunav1.Entry, error) {
	r := renderer{state: q.state, include: include}
	return r.render(q.state.Stored(seq))
}

// Download streams the payload, view, projection or upload that has a claim.
func (q *Queries) Download(claim chain.Claim) (blobstore.Blob, io.ReadCloser, error) {
	past := q.state.Past()
	ref, owner, ok := past.Claimed(claim)
	if !ok {
		return blobstore.Blob{}, nil, cmp.Or(past.Err(), fmt.Errorf("no content has this claim: %w", fault.ErrNotFound))
	}
	if past.Expired(ref) {
		return blobstore.Blob{}, nil, state.ErrExpired
	}
	blob, err := q.state.Content(owner, ref)
	if err != nil {
		return blob, nil, err
	}
	r, err := q.state.Reader(owner, ref, blob)
	return blob, r, err
}

// A lookup is what the ledger has now under the texts of a filter.
type lookup struct {
	// Selection is of everything that is committed now.
	state.Selection
	otherSpellings []string
	// doubt says why the selection may miss facts of the filter's subject or stream.
	doubt error
}

func (q *Queries) lookUp(filter *lacunav1.Filter) (l lookup) {
	l.Selection = SelectionOf(filter)
	l.To = q.state.Size()
	if filter.GetStream() != "" {
		var stream state.FoundStream
		stream, l.doubt = q.state.FindStream(filter.GetStream())
		l.Streams = stream.IDs()
	}
	if filter.GetSubject() != "" {
		name := q.state.FindName(filter.GetSubject())
		l.Subjects = name.Numbers()
		l.otherSpellings = name.OtherSpellings()
		l.doubt = cmp.Or(l.doubt, name.Doubt())
	}
	return l
}
