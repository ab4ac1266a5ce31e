package state

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/textkey"
)

// textStreams knows, beside the index, which streams an entry of format 1 has named. Those stay text.
type textStreams struct {
	// possible is set for a ledger that began in format 1.
	possible atomic.Bool
	// held has the streams that a hold has named, which may have no facts.
	held sync.Map
}

func (t *textStreams) apply(record *chain.Entry) {
	if record.Format == 1 {
		t.possible.Store(true)
	}
	for _, stream := range chain.HeldStreams(record.Record) {
		t.held.Store(stream, true)
	}
}

func (s *State) isTextStream(text string) (bool, error) {
	if !s.textStreams.possible.Load() {
		return false, nil
	}
	if _, held := s.textStreams.held.Load(text); held {
		return true, nil
	}
	past := s.Past()
	// The index has only hashes of texts, but an entry that cannot be read is taken at its word.
	begun := past.Revision(chain.StreamID{Text: text}) > 0
	if _, damaged := fault.DamagedSeq(past.Err()); damaged {
		return true, nil
	}
	return begun, past.Err()
}

// FoundStream is what the ledger has under the text of a stream.
type FoundStream struct {
	// Text is set if an entry of format 1 has named the stream.
	Text string
	// Names are its blobs. Only a restore that joins two histories can leave it with more than one.
	Names []chain.BlobRef
}

// IDs returns the streams that the text selects, and is never nil.
func (f FoundStream) IDs() []chain.StreamID {
	ids := []chain.StreamID{}
	if f.Text != "" {
		ids = append(ids, chain.StreamID{Text: f.Text})
	}
	for _, name := range f.Names {
		ids = append(ids, chain.StreamID{Name: name.Number})
	}
	return ids
}

// FindStream looks a stream up by its exact text. It recognises a name whose sealed bytes are lost by its claim.
// It fails with [fault.ErrDamaged] if it finds nothing, and a name whose secret is damaged may be this one.
func (s *State) FindStream(text string) (found FoundStream, _ error) {
	isText, err := s.isTextStream(text)
	if err != nil {
		return found, err
	}
	if isText {
		found.Text = text
	}
	digest := chain.DigestOf([]byte(text))
	for _, blob := range s.blobs.LookupAll(chain.SharedStream, digest) {
		found.Names = append(found.Names, blob.Ref)
	}
	var doubt error
	for _, ref := range s.names.unreadStreams {
		holds, known := s.blobs.Holds(ref, digest)
		if known && !holds || s.Past().Shredded(ref.Number) {
			continue
		}
		if known {
			found.Names = append(found.Names, ref)
		} else if doubt == nil {
			doubt = s.streamDoubt(ref)
		}
	}
	if isText || len(found.Names) > 0 {
		return found, nil
	}
	return found, doubt
}

// streamDoubt returns nil if no retained fact is in the stream whose name cannot be read.
func (s *State) streamDoubt(name chain.BlobRef) error {
	past := s.Past()
	for seq := range past.Retained(past.Citing(name)) {
		return fmt.Errorf("this may be the stream of fact %d, whose name is %w; "+
			"`lacuna verify --deep` lists its facts, which can be restored, or erased with --fact", seq, fault.ErrDamaged)
	}
	return nil
}

// ErrNewStream reports a text that no stream has.
var ErrNewStream = fmt.Errorf("no stream has this name: %w", fault.ErrNotFound)

// StreamName returns the blob for a new fact to cite for a stream, or none if the stream stays text.
// It fails with ErrNewStream, or as FindStream does.
func (s *State) StreamName(text string) (chain.BlobRef, error) {
	return s.names.streams.Get(textkey.Of(text), func() (chain.BlobRef, error) {
		found, err := s.FindStream(text)
		if err != nil || found.Text != "" {
			return chain.BlobRef{}, err
		}
		if len(found.Names) == 0 {
			return chain.BlobRef{}, ErrNewStream
		}
		return found.Names[0], nil
	})
}

// StreamText returns the name of a fact's stream, erased fact or not. It fails as Content does.
func (s *State) StreamText(e *chain.Entry) (string, error) {
	if e.Fact.StreamName.IsZero() {
		return strings.Clone(e.Fact.Stream), nil
	}
	return s.NameText(e, e.Fact.StreamName)
}

// MayBeInStream reports whether a fact is in the stream that has a text. It may be if its stream's name is shredded.
func (s *State) MayBeInStream(e *chain.Entry, text string) (bool, error) {
	name := e.Fact.StreamName
	if name.IsZero() {
		return e.Fact.Stream == text, nil
	}
	holds, known := s.blobs.Holds(name, chain.DigestOf([]byte(text)))
	if s.Past().Shredded(name.Number) {
		return true, nil
	}
	if !known {
		return false, fmt.Errorf("the name of the stream of fact %d is %w", e.Seq, fault.ErrDamaged)
	}
	return holds, nil
}

// StreamNames yields every live name of a stream that began in format 2, oldest first. One that
// does not open comes without its text, and with an error that matches [fault.ErrDamaged] or is the disk's.
func (s *State) StreamNames() iter.Seq2[OpenedName, error] {
	return s.openNames(chain.SharedStream, s.names.unreadStreams, s.blobs.StreamNames())
}

// PeopleNames is StreamNames for subjects and actors, in shares that can be read side by side.
// It leaves out those whose sketch is not wanted. A name that did not open at start has no sketch, and always comes.
func (s *State) PeopleNames(wanted func(names.Sketch) bool) []iter.Seq2[OpenedName, error] {
	const shareSize = 1024
	shares := []iter.Seq2[OpenedName, error]{s.openNames(chain.SharedName, s.names.unread, nil)}
	for live := range slices.Chunk(s.blobs.PeopleNames(wanted), shareSize) {
		shares = append(shares, s.openNames(chain.SharedName, nil, live))
	}
	return shares
}

func (s *State) openNames(sharing chain.Sharing, unread []chain.BlobRef, live []chain.BlobNumber) iter.Seq2[OpenedName, error] {
	return func(yield func(OpenedName, error) bool) {
		for _, ref := range unread {
			if !s.Past().Shredded(ref.Number) && !yield(OpenedName{BlobRef: ref}, s.explain(new(chain.Entry), ref, blobstore.ErrDamaged)) {
				return
			}
		}
		for _, number := range live {
			ref, text, err := s.blobs.OpenName(number)
			if err != nil {
				ref = s.citedRef(chain.BlobRef{BlobID: chain.BlobID{Number: number}, Sharing: sharing})
			}
			err = s.explain(new(chain.Entry), ref, err)
			if !fault.IsErased(err) && !yield(OpenedName{ref, text}, err) {
				return
			}
		}
	}
}
