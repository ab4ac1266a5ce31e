package sequencer

import (
	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Name is the name of a subject, an actor or a stream, freshly sealed.
type Name struct {
	blobstore.Sealed
	Text     string
	Envelope []byte
}

// SealName seals a name. Its blob must go to [Overlay.ShareName], or be discarded.
func SealName(blobs *blobstore.Store, text string, sharing chain.Sharing) (_ *Name, err error) {
	name := &Name{Text: text}
	content := []byte(text)
	name.Envelope, name.Sealed, err = blobs.Seal(nil, content, chain.DigestOf(content), sharing)
	return name, err
}

// Size returns what sharing the name takes in the log, with the holds and consumers that are in force now.
func (n *Name) Size(s *state.State) int {
	const extensionSize = 256
	if n.Ref.Sharing != chain.SharedName {
		return len(n.Envelope)
	}
	return len(n.Envelope) + extensionSize*(len(s.HoldsOnNamesakes(n.Text))+len(s.ConsumersOfSpelling(n.Text)))
}

// Extension returns the entry that makes a hold cover more names.
func Extension(hold chain.Seq, names ...chain.BlobRef) *chain.Entry {
	extension := &entryv1.Extension{Hold: uint64(hold)}
	for _, name := range names {
		extension.Names = append(extension.Names, name.Proto())
	}
	return &chain.Entry{Principal: chain.Daemon, Record: &entryv1.Record{Kind: &entryv1.Record_Extension{Extension: extension}}}
}

// amendment returns the entry that makes a consumer cite one more name.
func amendment(consumer chain.Seq, name chain.BlobRef) *chain.Entry {
	record := &entryv1.Consumer{Amends: uint64(consumer), Filter: &entryv1.ConsumerFilter{Names: []*entryv1.BlobRef{name.Proto()}}}
	return &chain.Entry{Principal: chain.Daemon, Record: &entryv1.Record{Kind: &entryv1.Record_Consumer{Consumer: record}}}
}
