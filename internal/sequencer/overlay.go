package sequencer

import (
	"cmp"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/state"
	"github.com/lacuna-ledger/lacuna/internal/terms"
	"github.com/lacuna-ledger/lacuna/internal/textkey"
)

// maxRevisions bounds the overlay's memory of streams, at about 36 MiB.
const maxRevisions = 1_500_000

// roomSize is the memory that is taken at a time for encoded entries.
const roomSize = 32 << 10

// Overlay is the committed state, and on top of it the group that is being linked.
// It changes nothing else, so it can be thrown away at any time.
type Overlay struct {
	// Past is the committed state.
	*state.Past
	state *state.State
	terms terms.Seed
	basis chain.Seq // of the submission being linked

	tip   tip
	group state.Group
	now   int64
	// room is where the next entries are encoded.
	room []byte
	// revisions has those of the group's streams, and still those of earlier groups' streams.
	revisions textkey.Counts
	// Of the group's earlier submissions: the ids and claims, and the new shared blobs.
	taken  map[index.Term]bool
	shared map[sharedKey]*blobstore.Sealed
	// added is of the last submission.
	added added
}

// added is what one submission brings beside its entries.
type added struct {
	taken   []index.Term
	shared  []*blobstore.Sealed
	streams []chain.StreamID
}

// A tip is where the next entry goes.
type tip struct {
	seq      chain.Seq
	previous chain.Hash
}

type sharedKey struct {
	sharing chain.Sharing
	digest  chain.Digest
}

func newOverlay(s *state.State) *Overlay {
	head := s.Head()
	return &Overlay{state: s, terms: terms.SeedOf(s.ID()), tip: tip{head.Size, head.Last}}
}

// endsAt reports whether all that the overlay has linked, and nothing else, has been applied.
func (o *Overlay) endsAt(head *committed.Head) bool { return o.tip == tip{head.Size, head.Last} }

func (o *Overlay) begin() {
	o.now = o.state.Now().UnixNano()
	o.taken = map[index.Term]bool{}
	o.shared = map[sharedKey]*blobstore.Sealed{}
	if o.revisions.Len() > maxRevisions {
		o.revisions = textkey.Counts{}
	}
}

// end returns the group, or nil if it is empty.
func (o *Overlay) end() *state.Group {
	group := o.group
	o.group = state.Group{}
	o.added = added{}
	o.shared = nil
	if len(group.Entries) == 0 {
		return nil
	}
	return &group
}

// try links a submission whole, or leaves no trace of it.
func (o *Overlay) try(submission *Submission) error {
	o.keepAdded()
	o.Past = o.state.Past()
	o.basis = submission.Basis
	tip, group := o.tip, o.group

	err := submission.Link(o)
	err = cmp.Or(o.Err(), err)
	if err == nil {
		return nil
	}
	for _, stream := range o.added.streams {
		o.setRevision(stream, o.Revision(stream)-1)
	}
	o.tip, o.group = tip, group
	o.added = added{}
	return err
}

// keepAdded lets the next submission see what the last one added. A group's last submission, often its only one, never pays for that.
func (o *Overlay) keepAdded() {
	for _, term := range o.added.taken {
		o.taken[term] = true
	}
	for _, blob := range o.added.shared {
		o.shared[sharedKey{blob.Ref.Sharing, blob.Digest}] = blob
	}
	o.added = added{}
}

// Next returns the seq that the next entry gets.
func (o *Overlay) Next() chain.Seq { return o.tip.seq }

// RecordNoEarlier keeps the recorded time of the next entries from being before a time.
func (o *Overlay) RecordNoEarlier(nanoseconds int64) { o.now = max(o.now, nanoseconds) }

// Check gives e the next seq and the time, and returns the rule that it would break there.
func (o *Overlay) Check(e *chain.Entry) error {
	e.Seq, e.RecordedAt = o.tip.seq, o.now
	return chain.Rules{History: o, Standing: o.state.Standing()}.Check(e)
}

// Add links e, if the rules allow it, and returns its hash.
func (o *Overlay) Add(e *chain.Entry) (chain.Hash, error) {
	if err := o.Check(e); err != nil {
		return chain.Hash{}, err
	}
	return o.AddChecked(e)
}

// AddChecked is Add for an entry that is known to pass the rules.
func (o *Overlay) AddChecked(e *chain.Entry) (chain.Hash, error) {
	// A revision that rests on an entry which could not be read must not be remembered.
	if err := o.Err(); err != nil {
		return chain.Hash{}, err
	}
	e.Seq, e.RecordedAt, e.Previous = o.tip.seq, o.now, o.tip.previous
	if size := e.MaxSize(); size > cap(o.room) {
		o.room = make([]byte, 0, max(size, roomSize))
	}
	encoded, err := e.Append(o.room)
	if err != nil {
		return chain.Hash{}, err
	}
	o.room = encoded[len(encoded):]
	encoded = slices.Clip(encoded)
	o.group.Entries = append(o.group.Entries, encoded)
	o.tip = tip{e.Seq + 1, chain.HashEntry(encoded)}
	if e.IsFact() {
		stream := e.Fact.StreamID()
		o.setRevision(stream, e.Fact.Revision)
		o.added.streams = append(o.added.streams, stream)
	}
	return o.tip.previous, nil
}

// Carry puts sealed blobs into the group.
func (o *Overlay) Carry(sealed []byte) { o.group.Blobs = append(o.group.Blobs, sealed) }

// Share returns the live shared blob that has the content of a freshly sealed one. That is the
// fresh one, which it then carries, unless another caller was first. A submission shares each content once.
func (o *Overlay) Share(fresh *blobstore.Sealed, sealed []byte) blobstore.Sealed {
	if first, ok := o.shared[sharedKey{fresh.Ref.Sharing, fresh.Digest}]; ok {
		return *first
	}
	if first, ok := o.state.Shared(fresh.Ref.Sharing, fresh.Digest); ok {
		return first
	}
	o.added.shared = append(o.added.shared, fresh)
	o.Carry(sealed)
	return *fresh
}

// ShareName is Share for the name of a subject, an actor or a stream. A hold covers every spelling and
// letter case of its subjects, and a verifier sees only blobs, so a new one extends those holds in this group.
// It amends the consumers of its spelling likewise.
func (o *Overlay) ShareName(name *Name) (chain.BlobRef, error) {
	live := o.Share(&name.Sealed, name.Envelope).Ref
	if live != name.Ref {
		return live, nil
	}
	if live.Sharing == chain.SharedStream {
		o.setRevision(chain.StreamID{Name: live.Number}, 0) // no fact has cited it, so the index need not be asked
		return live, nil
	}
	for _, hold := range o.state.HoldsOnNamesakes(name.Text) {
		if _, err := o.Add(Extension(hold, live)); err != nil {
			return live, err
		}
	}
	for _, consumer := range o.state.ConsumersOfSpelling(name.Text) {
		if _, err := o.Add(amendment(consumer, live)); err != nil {
			return live, err
		}
	}
	return live, nil
}

// TakeID reserves an id. It fails if another submission has taken that id since this one's basis.
func (o *Overlay) TakeID(id string) bool { return o.take(o.terms.ID(id)) }

// TakeClaim is TakeID for the claim of an upload.
func (o *Overlay) TakeClaim(claim chain.Claim) bool { return o.take(terms.Claim(claim)) }

func (o *Overlay) take(term index.Term) bool {
	o.added.taken = append(o.added.taken, term)
	return !o.taken[term] && !o.HasSince(o.basis, term)
}

func (o *Overlay) setRevision(stream chain.StreamID, revision uint64) {
	o.revisions.Set(stream.Text, uint64(stream.Name), revision)
}

// Revision implements [chain.History], and knows of the entries being linked.
func (o *Overlay) Revision(stream chain.StreamID) uint64 {
	revision, ok := o.revisions.Get(stream.Text, uint64(stream.Name))
	if ok {
		return revision
	}
	revision = o.Past.Revision(stream)
	if o.Err() == nil {
		o.setRevision(stream, revision)
	}
	return revision
}

// Shredded implements [chain.History]. It looks only from the submission's basis on, since the blob was alive then.
func (o *Overlay) Shredded(blob chain.BlobNumber) bool { return o.ShreddedFrom(o.basis, blob) }
